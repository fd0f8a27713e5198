/* Writes fresh memory steadily until its input ends. The argument says where that memory is from. */
#include "../keep.h"
#include <poll.h>
#include <sys/mman.h>

/* About 10 MB a second, for longer than a test waits. */
#define STEP 100000
#define ROOM (1 << 30)

static char global[ROOM];
static char *volatile arena;

static NOINLINE void make_arena(const char *from) {
  if (!strcmp(from, "global")) arena = global;
  if (!strcmp(from, "block")) arena = malloc(ROOM);
  if (!strcmp(from, "mapping")) arena = mmap(NULL, ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

int main(int argc, char **argv) {
  make_arena(argv[1]);
  puts("ready"), fflush(stdout);
  for (size_t used = 0; poll(&(struct pollfd){.events = POLLIN}, 1, 10) <= 0; used += STEP) {
    if (arena && used + STEP <= ROOM) memset(arena + used, 1, STEP);
    free(keep(malloc(50)));
  }
  puts("closed");
}
