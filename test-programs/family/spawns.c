/* Starts itself in every way that there is. Each child prints its environment and descriptors, and leaks. */
#define _GNU_SOURCE
#include "../keep.h"
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static void reap(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char **argv) {
  if (argc > 1) {
    for (char **variable = environ; *variable; variable++)
      if (strncmp(*variable, "_=", 2)) puts(*variable);
    for (int file = 0; file < 64; file++) putchar(fcntl(file, F_GETFD) < 0 ? '.' : 'x');
    puts(argv[1]);
    planted_leak();
    clear_stack();
    return 0;
  }
  pid_t child;
  char *spawned[] = {"./program", "spawn", NULL}, *bare[] = {"ONLY=this", NULL}, line[4096];
  CHECK(posix_spawn(&child, "./missing", NULL, NULL, spawned, environ) == ENOENT);
  CHECK(posix_spawnp(&child, "true", NULL, NULL, spawned, bare) == 0);
  reap(child);
  CHECK(posix_spawn(&child, "/", NULL, NULL, spawned, environ) == EACCES);
  CHECK(posix_spawn(&child, "./program", NULL, NULL, spawned, bare) == 0);
  reap(child);
  if ((child = vfork()) == 0) execl("./program", "program", "vfork", NULL), _exit(1);
  reap(child);
  if ((child = fork()) == 0) {
    if (getuid() == 0) CHECK(setgid(65534) == 0 && setuid(65534) == 0);
    execl("./program", "program", "fork", NULL), _exit(1);
  }
  reap(child);
  CHECK(system("./program system") == 0);
  FILE *pipe = popen("./program popen", "r");
  while (fgets(line, sizeof line, pipe)) fputs(line, stdout);
  CHECK(pclose(pipe) == 0);
}
