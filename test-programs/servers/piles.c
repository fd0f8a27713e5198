/* Piles up what its argument says until its input closes: "memory" on the heap (the default),
 * "mappings", "descriptors", or "nothing".
 * As a "service" it piles up memory until it is killed. */
#include "../keep.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

void *settings, **pile;

static NOINLINE void load_settings(void) { settings = keep(calloc(1, 77777)); }

static NOINLINE void remember(void) {
  void **link = memset(malloc(20000), 1, 20000);
  *link = pile;
  pile = link;
}

int main(int argc, char **argv) {
  const char *what = argc > 1 ? argv[1] : "memory";
  char byte, job = what[0] == 'm' ? what[1] : what[0];
  load_settings();
  fcntl(0, F_SETFL, O_NONBLOCK);
  puts("ready"), fflush(stdout);
  for (int round = 0; job == 's' || read(0, &byte, 1) != 0; round++, usleep(10000)) {
    if (job == 'e' || job == 's') remember();
    if (job == 'a') memset((void *)syscall(SYS_mmap, NULL, 1 << 17, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 1 << 17);
    if (job == 'd' && round % 4 == 0) dup(1);
    free(keep(malloc(100)));
  }
  puts("closed");
}
