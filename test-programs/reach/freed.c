/* Blocks whose only pointers are left in freed memory, in reused memory, and in dead stack. */
#include "../keep.h"

void *reused[2];

static NOINLINE void free_the_holder(size_t size) {
  void **holder = malloc(size);
  holder[size / 16] = calloc(1, 24);
  free(keep(holder));
}

static NOINLINE void leave_on_stack(void) {
  void *volatile everywhere[256];
  void *block = calloc(1, 40);
  for (int i = 0; i < 256; i++) everywhere[i] = block;
  keep((void *)everywhere);
}

int main(void) {
  for (size_t size = 64; size <= 1 << 20; size *= 4) free_the_holder(size);
  reused[0] = malloc(256);
  reused[1] = malloc(4096);
  leave_on_stack();
  /* The top of glibc's heap now starts inside this block's last word. */
  keep(calloc(1, 100008));
}
