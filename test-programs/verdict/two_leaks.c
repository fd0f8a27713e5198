/* Two leaks of one size in one function, of which a build can mend the first. */
#include "../keep.h"

static NOINLINE void handle(void) {
  char *name = keep(malloc(64));
  char *reply = keep(malloc(64));
#ifdef MENDED
  free(name);
#endif
  CHECK(name && reply);
}

int main(void) {
  for (volatile int i = 0; i < 5; i++) handle();
  clear_stack();
}
