/* Does what daemons do: closes every descriptor, changes folder, clears the environment. It also
 * checks that optional allocator functions have not appeared. */
#define _GNU_SOURCE
#include "../keep.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

extern void sdallocx(void *, size_t, int) __attribute__((weak));

int main(void) {
  printf("%d %d %d\n", sdallocx != NULL, dlerror() != NULL, open("/dev/null", O_RDONLY));
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    sigset_t blocked;
    sigaction(number, NULL, &action), sigprocmask(SIG_BLOCK, NULL, &blocked);
    printf("%d%d ", action.sa_handler != SIG_DFL, sigismember(&blocked, number));
  }
  fflush(stdout);
  CHECK(close_range(0, ~0u, 0) == 0 && chdir("/") == 0 && clearenv() == 0);
  planted_leak();
}
