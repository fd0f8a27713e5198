/* Holds half a million blocks from 262,144 stacks, and prints its peak of resident KiB. */
#include "../keep.h"

static void *newest;

static NOINLINE void branch(int depth) {
  for (int i = 0; !depth && i < 2; i++) {
    void **block = malloc(24);
    *block = newest, newest = block;
  }
  if (!depth) return;
  branch(depth - 1), keep(NULL);
  branch(depth - 1), keep(NULL);
}

int main(void) {
  char line[200];
  branch(18);
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status))
    if (!strncmp(line, "VmHWM:", 6)) printf("%d\n", atoi(line + 6));
}
