/* A pre-forking server. The parent loses a block of its own, which every worker inherits. Each worker
   drops privileges if it can, and only adds to what it inherited, except for the planted leak. */
#include "../keep.h"
#include <sys/wait.h>
#include <unistd.h>

static void **table;

static NOINLINE void parents_leak(void) { keep(malloc(5000)); }

static void work(void) {
  if (getuid() == 0) CHECK(setgid(65534) == 0 && setuid(65534) == 0);
  table[0] = malloc(77);
  free(table[1]);
  planted_leak();
  clear_stack();
  exit(0);
}

int main(int argc, char **argv) {
  table = calloc(2, sizeof *table);
  table[1] = malloc(99);
  parents_leak();
  clear_stack();
  for (int left = atoi(argv[1]); left > 0; left--)
    if (fork() == 0) work();
  int status, ended = 0;
  while (wait(&status) > 0) ended += status == 0;
  printf("%d\n", ended);
}
