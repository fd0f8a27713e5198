/* Holds a list of blocks from ever new stacks, and prints its peak of resident KiB. The arguments are
 * the power of two of the stacks, and the blocks' size. */
#include "../keep.h"
#include <sys/prctl.h>

static void *newest;
static size_t size;

static NOINLINE void branch(int depth) {
  for (int i = 0; !depth && i < 2; i++) {
    void **block = malloc(size);
    *block = newest, newest = block;
  }
  if (!depth) return;
  branch(depth - 1), keep(NULL);
  branch(depth - 1), keep(NULL);
}

int main(int argc, char **argv) {
  char line[200];
  CHECK(argc == 3);
  /* The kernel would fill in the heap at a time of its own choice. */
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  size = atoi(argv[2]), branch(atoi(argv[1]));
  FILE *status = fopen("/proc/self/status", "r");
  while (fgets(line, sizeof line, status))
    if (!strncmp(line, "VmHWM:", 6)) printf("%d\n", atoi(line + 6));
}
