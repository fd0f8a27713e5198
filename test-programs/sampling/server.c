/* A busy server with a cache, until its input closes. With "leak" it loses a tiny block now and then. */
#include "../keep.h"
#include <poll.h>

static void *volatile cache[4096];

static NOINLINE void forget_tag(void) { keep(malloc(8)); }

int main(int argc, char **argv) {
  unsigned random = 1;
  puts("ready"), fflush(stdout);
  for (struct pollfd input = {0, POLLIN}; poll(&input, 1, 2) <= 0;)
    for (int i = 0; i < 200; i++) {
      random = random * 1664525 + 1013904223;
      free(cache[random >> 20]);
      cache[random >> 20] = malloc(random % 512);
      if (argv[1][0] == 'l' && i % 10 == 0) forget_tag();
    }
  puts("closed");
}
