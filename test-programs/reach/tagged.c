/* aarch64 ignores the top byte of a pointer. This program keeps a tag there, unless its allocator does. */
#include "../keep.h"

static char *volatile held;

static NOINLINE void hold(void) {
  uintptr_t block = (uintptr_t)calloc(1, 500);
  held = (char *)(block >> 56 ? block : block | (uintptr_t)0x5a << 56);
  held[3] = 1;
}

int main(void) { hold(), planted_leak(), clear_stack(); }
