/* Leaks from a line that claims to be in the file SOURCE. With an argument, it first tells the ledger
 * that its own code is in that other file. */
#define _GNU_SOURCE
#include "../keep.h"
#include <unistd.h>

static NOINLINE void rename_module(const char *path) {
  char line[512], own[512] = "";
  char *start = NULL, *end = NULL;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (!start && fgets(line, sizeof line, maps))
    if (strstr(line, "unbury-ledger")) sscanf(line, "%p-%p", &start, &end);
  fclose(maps);
  CHECK(start && readlink("/proc/self/exe", own, sizeof own - 1) == (ssize_t)strlen(path));
  CHECK(start = memmem(start, end - start, own, strlen(own)));
  memcpy(start, path, strlen(path));
}

static NOINLINE void leak(void);

int main(int argc, char **argv) {
  free(keep(malloc(1)));
  if (argc > 1) rename_module(argv[1]);
  leak(), clear_stack();
}

#line 1 SOURCE
static NOINLINE void leak(void) { keep(malloc(500)); }
