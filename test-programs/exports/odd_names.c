/* Loses 3 blocks of 111 bytes, in a file whose name means something in every format. Then it waits
 * until its input closes. The test gives the program such a name too. */
#include "../keep.h"
#include <unistd.h>

#line 1 "@SUM(1,2) <b>&\"\\ ]]> \033[2J \357\277\277.c"
static NOINLINE void lose(void) {
  for (volatile int i = 0; i < 3; i++) keep(malloc(111));
}

int main(void) {
  char byte;
  lose();
  clear_stack();
  puts("ready"), fflush(stdout);
  while (read(0, &byte, 1) > 0) {}
  puts("closed");
}
