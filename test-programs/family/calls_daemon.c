/* Becomes a daemon through the C library, whose parent ends by no function of the program's, and then leaks. */
#include "../keep.h"
#include <unistd.h>

int main(void) {
  free(keep(malloc(1)));
  CHECK(!daemon(1, 0));
  usleep(50000);
  planted_leak(), clear_stack();
}
