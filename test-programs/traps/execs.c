/* Becomes itself through every kind of exec, and prints the environment that each one finds. */
#define _GNU_SOURCE
#include "../keep.h"
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int step = argc > 1 ? atoi(argv[1]) : 0;
  for (char **variable = environ; *variable; variable++) printf("%d %s\n", step, *variable);
  fflush(stdout);
  char next[12], *self = argv[0], *arguments[] = {self, next, NULL};
  char *own[] = {"B=2", "LD_PRELOAD=libm.so.6", "A=1", NULL};
  sprintf(next, "%d", step + 1);
  CHECK(execl("/no/such/program", "x", NULL) == -1 && errno == ENOENT);
  switch (step) {
    case 0: execv(self, arguments); break;
    case 1: execvp(self, arguments); break;
    case 2: execl(self, self, next, "3", "4", "5", "6", "7", NULL); break;
    case 3: CHECK(argc == 7 && *argv[6] == '7'); execlp(self, self, next, NULL); break;
    case 4: execle(self, self, next, "3", "4", "5", NULL, own); break;
    case 5: fexecve(open(self, O_RDONLY | O_CLOEXEC), arguments, environ); break;
    case 6: execveat(AT_FDCWD, self, arguments, environ, 0); break;
    case 7: execve(self, arguments, own + 3); break;
    default:
      while (access("hold", F_OK) == 0) usleep(10000);
      planted_leak();
      _exit(3);
  }
  abort();
}
