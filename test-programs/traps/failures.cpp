// Allocations that fail: errno, the old block, the new handler and the exception are all as usual.
#include "../keep.h"
#include <cerrno>
#include <new>

static volatile size_t huge = size_t(1) << 62;
static void *reserve;
static int handled;

static void handler() {
  free(reserve);
  reserve = nullptr;
  if (++handled % 3 == 0) throw std::bad_alloc();
}

int main() {
  void *block = malloc(40);
  errno = 0;
  CHECK(!keep(malloc(huge)) && errno == ENOMEM);
  CHECK(!keep(calloc(huge, 8)) && !keep(realloc(keep(block), huge)) && !keep(reallocarray(keep(block), huge, huge)));
  errno = EDOM;
  free(keep(malloc(5)));
  CHECK(errno == EDOM);
  free(block);
  reserve = malloc(1000);
  std::set_new_handler(handler);
  try {
    keep(operator new(huge));
  } catch (const std::bad_alloc &) {
    printf("caught after %d\n", handled);
  }
  CHECK(!keep(operator new[](huge, std::nothrow)));
  printf("null after %d\n", handled);
  planted_leak();
}
