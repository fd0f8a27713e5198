// Pointers into the middle of blocks: those that valgrind allows for, and one that it does not.
#include "../keep.h"

struct Counted { ~Counted() { keep(this); } long value = 1; };
struct First { virtual void a() {} virtual ~First() {} long x = 0; };
struct Second { virtual void b() {} virtual ~Second() {} long y = 0; };
struct Both : First, Second {};

Counted *array;
Second *second_base;
char *after_length, *old_string, *middle;

static NOINLINE void fill() {
  array = new Counted[7];
  second_base = new Both;
  auto *prefixed = static_cast<uint64_t *>(calloc(1, 108));
  prefixed[0] = 100;
  after_length = reinterpret_cast<char *>(prefixed + 1);
  auto *text = static_cast<uint64_t *>(calloc(1, 24 + 30 + 1));
  text[0] = 5, text[1] = 30;
  old_string = reinterpret_cast<char *>(text + 3);
  auto **doubtful = static_cast<void **>(calloc(1, 300));
  doubtful[0] = calloc(1, 70);
  middle = reinterpret_cast<char *>(doubtful) + 101;
  // Even a pointer into the middle makes a block indirectly lost.
  *static_cast<char **>(keep(calloc(1, 16))) = static_cast<char *>(calloc(1, 90)) + 5;
}

int main() { fill(); }
