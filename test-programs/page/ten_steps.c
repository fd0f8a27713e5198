/* Loses ten ints, with a pause before each, and allocates nothing else. */
#include "../keep.h"
#include <unistd.h>

NOINLINE int *AllocSmallAmount(int value) {
  int *block = keep(malloc(sizeof(int)));
  *block = value;
  return block;
}

NOINLINE void RunForLoop(void) {
  for (int i = 0; i < 10; i++) usleep(30000), keep(AllocSmallAmount(i));
}

int main(void) {
  RunForLoop();
  usleep(30000);
}
