/* Restricts itself as its argument says, and then does what still fits.
 *   addresses     1 GiB of address space, of which it needs little
 *   locked        locks all of its memory, now and later
 *   descriptors   has one descriptor to spare, and runs another program
 *   clock         may not read the processor's clock */
#include "../keep.h"
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  CHECK(argc == 2);
  free(keep(malloc(1)));
  if (!strcmp(argv[1], "addresses")) CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30}));
  if (!strcmp(argv[1], "locked")) CHECK(!mlockall(MCL_CURRENT | MCL_FUTURE));
  /* Only x86 has this. */
  if (!strcmp(argv[1], "clock")) prctl(PR_SET_TSC, PR_TSC_SIGSEGV);
  if (!strcmp(argv[1], "descriptors")) {
    int status;
    CHECK(!setrlimit(RLIMIT_NOFILE, &(struct rlimit){4, 4}));
    /* As another user, it must get the agent through descriptors. */
    if (!getuid()) CHECK(!setuid(65534));
    if (!fork()) _exit(execl("/bin/echo", "echo", "child", NULL));
    CHECK(wait(&status) > 0 && status == 0);
  }
  CHECK(keep(malloc(1 << 20)));
  planted_leak();
  clear_stack();
  puts("fits");
}
