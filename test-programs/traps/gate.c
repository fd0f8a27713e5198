/* Linked into a trap's program, which then waits for its input to close, so that unbury can attach. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

static __attribute__((constructor)) void wait_at_gate(void) {
  char byte;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  if (write(1, "ready\n", 6) != 6 || read(0, &byte, 1) != 0) abort();
}
