/* Piles up blocks that only a table in the mapped file of its first argument holds, until its input closes. */
#include "../keep.h"
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SLOTS = 1 << 16 };

static NOINLINE void remember(void **slot) { *slot = keep(malloc(3000)); }

int main(int argc, char **argv) {
  char byte;
  int file = open(argv[1], O_RDWR | O_CREAT, 0600);
  CHECK(ftruncate(file, SLOTS * sizeof(void *)) == 0);
  void **table = mmap(NULL, SLOTS * sizeof(void *), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  fcntl(0, F_SETFL, O_NONBLOCK);
  puts("ready"), fflush(stdout);
  for (int slot = 0; slot < SLOTS && read(0, &byte, 1) != 0; slot++, usleep(2000)) remember(table + slot);
  puts("closed");
}
