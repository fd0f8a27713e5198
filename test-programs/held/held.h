/* A program that keeps blocks in the way that its first argument names. With a second argument it drops what
 * holds them, and they are lost. Either way it has the planted leak, and ends with its input. */
#define _GNU_SOURCE
#include "../keep.h"
#include <unistd.h>

#define COUNT 20
#define SIZE 1000

struct way {
  const char *name;
  void (*hold)(int drops);
};

static NOINLINE void *make(size_t size) { return keep(calloc(1, size)); }

static int hold_and_wait(const struct way *ways, int argc, char **argv) {
  while (strcmp(ways->name, argv[1])) CHECK((++ways)->name);
  ways->hold(argc > 2);
  planted_leak(), clear_stack();
  puts("ready"), fflush(stdout);
  while (getchar() != EOF) continue;
  return 0;
}
