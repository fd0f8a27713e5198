/* Keeps the same few live blocks throughout, and leaves holes that each round's blocks are too large for. */
#include "../keep.h"
#include <unistd.h>

enum { COUNT = 4000, ROUNDS = 12 };
static void *volatile pins[ROUNDS][COUNT], *volatile buffers[COUNT];

static NOINLINE void renew(void *volatile *pin, size_t size) {
  void *old = *pin;
  *pin = realloc(malloc(size), 100);
  free(old);
}

int main(void) {
  for (volatile int pass = 0; pass < 2; pass++)
    for (int round = 0; round < ROUNDS; round++) {
      size_t size = pass ? 1200 + 300 * round : 100;
      for (int i = 0; i < COUNT; i++) {
        buffers[i] = memset(malloc(size), 1, size);
        renew(&pins[round][i], size);
      }
      for (int i = 0; i < COUNT; i++) free(buffers[i]);
      usleep(pass * 250000);
    }
}
