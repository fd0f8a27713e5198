/* Allocates from 131,072 distinct stacks, and from the bottom of 20,000 frames. */
#include "../keep.h"

static long leaves;

static NOINLINE void branch(int depth) {
  if (!depth) return free(keep(malloc(++leaves % 64)));
  branch(depth - 1), keep(NULL);
  branch(depth - 1), keep(NULL);
}

static NOINLINE void deep(int depth) {
  depth ? deep(depth - 1) : planted_leak();
  keep(NULL);
}

int main(void) {
  branch(17), deep(20000);
  printf("%ld\n", leaves);
}
