/* Becomes a daemon in the classic way, and leaks once its first process has long gone. */
#include "../keep.h"
#include <fcntl.h>
#include <unistd.h>

int main(void) {
  if (fork()) _exit(0);
  CHECK(setsid() > 0);
  if (fork()) _exit(0);
  for (int file = 0; file < 1024; file++) close(file);
  CHECK(chdir("/") == 0 && open("/dev/null", O_RDWR) == 0);
  clearenv();
  sleep(3);
  planted_leak();
  clear_stack();
}
