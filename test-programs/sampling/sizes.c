/* Keeps known numbers of blocks of three sizes and loses 4,096 more, among many that it frees. */
#include "../keep.h"

static void *volatile held[3 << 16];

static NOINLINE void *keep_tiny(void) { return keep(malloc(8)); }
static NOINLINE void *keep_medium(void) { return keep(realloc(calloc(1, 100), 1000)); }
static NOINLINE void *keep_large(void) { return keep(malloc(100000)); }
static NOINLINE void lose_some(void) { keep(malloc(500)); }

int main(void) {
  for (int i = 0, count = 0; i < 1 << 16; i++) {
    held[count++] = keep_tiny(), free(keep(malloc(i % 3000)));
    if (i % 4 == 0) held[count++] = keep_medium();
    if (i % 16 == 0) lose_some();
    if (i % 256 == 0) held[count++] = keep_large();
  }
}
