/* Loses 100, 200, ... 1200 bytes in twelve functions, and keeps 5000. Then it waits until its input
 * closes. With an argument, it loses nothing. */
#include "../keep.h"
#include <unistd.h>

#define EACH(DO) DO(1) DO(2) DO(3) DO(4) DO(5) DO(6) DO(7) DO(8) DO(9) DO(10) DO(11) DO(12)
#define DEFINE(n) static NOINLINE void lose_##n(void) { keep(malloc(100 * n)); }
#define CALL(n) lose_##n();

EACH(DEFINE)

void *settings;

static NOINLINE void load_settings(void) { settings = keep(calloc(1, 5000)); }

int main(int argc, char **argv) {
  char byte;
  if (argc == 1) { EACH(CALL) }
  load_settings();
  clear_stack();
  puts("ready"), fflush(stdout);
  while (read(0, &byte, 1) > 0) {}
  puts("closed");
}
