/* Lost rings whose blocks differ in size, so that it matters which one counts as the holder. */
#include "../keep.h"

static NOINLINE void **ring(int length, int size, int step) {
  void **first = calloc(1, size), **last = first;
  for (int i = 1; i < length; i++) last = *last = calloc(1, size + i * step);
  *last = first;
  return keep(first);
}

int main(void) {
  ring(1, 8, 0);
  ring(2, 200, -150);
  ring(7, 16, 40);
  /* A younger block that points into the side of a ring. */
  void *second = *ring(3, 32, 8);
  *(void **)keep(calloc(1, 500)) = second;
  keep(NULL);
}
