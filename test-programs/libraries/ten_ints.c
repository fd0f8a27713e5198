/* The example in C, for a C library that has no C++ library here. With an argument it frees the ints. */
#include "../keep.h"

char *cache[50000];

NOINLINE int *AllocSmallAmount(int val) {
  int *value = malloc(sizeof *value); /* lost */
  *value = val;
  return value;
}

NOINLINE int RunForLoop(int tidy) {
  int sum = 0;
  for (int i = 0; i < 10; i++) {
    int *volatile value = AllocSmallAmount(i);
    sum += *value;
    if (tidy) free(value);
  }
  return sum;
}

int main(int argc, char **argv) {
  for (int i = 0; i < 50000; i++) {
    char *scratch = memset(malloc(100 + i % 900), 'x', 100);
    cache[i] = strndup(scratch, 80);
    free(scratch);
  }
  printf("sum %d\n", RunForLoop(argc > 1));
}
