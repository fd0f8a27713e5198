// Leaks whose stacks change with optimisation, and one block of each of valgrind's other classes.
#include "../keep.h"

struct Node {
  Node *next;
  char name[24];
};

char *volatile middle;
void *volatile held;

namespace shop {
// Inlined at -O2, where it loses its namespace.
static inline void label(int size) { keep(malloc(size)); }

NOINLINE void open_till() {
  label(11);
  keep(nullptr);
}

NOINLINE void list_goods() {
  Node *head = nullptr;
  for (volatile int i = 0; i < 3; i = i + 1) head = static_cast<Node *>(keep(new Node{head, {}}));
}

NOINLINE void greet(const char *name) {
#ifdef NEW_LEAK
  keep(malloc(77));
#endif
  keep(strdup(name));  // the copy
}
}  // namespace shop

// At -O2 this jumps to malloc, and is in no stack.
NOINLINE void *reserve(size_t size) { return malloc(size); }
NOINLINE void order() { keep(reserve(300)); }
NOINLINE void refund() { keep(reserve(500)); }

int main(int count, char **) {
  shop::open_till();
  shop::list_goods();
  shop::greet("hello");
  order();
  refund();
  middle = static_cast<char *>(malloc(2000)) + 100;
  held = calloc(1, 64);
  puts("closed");
  clear_stack();
  return count - 1;
}
