/* Built twice, with another NAME and FRAME, so that the same addresses have different rules. */
#include "../keep.h"

NOINLINE void NAME(void) {
  char frame[FRAME];
  keep(frame), keep(malloc(FRAME));
}

void work(void) { NAME(), keep(NULL); }
