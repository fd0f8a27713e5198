/* Holds as many MiB as its argument says, in small blocks, which cost unbury the most. */
#include "../keep.h"
#include <unistd.h>

/* With the allocator's header, a block takes 48 bytes. */
enum { SIZE = 40, FOOTPRINT = 48 };

void **newest;

int main(int argc, char **argv) {
  CHECK(argc == 2);
  long count = (atol(argv[1]) << 20) / FOOTPRINT;
  planted_leak();
  clear_stack();
  for (long index = 0; index < count; index++) {
    void **block = malloc(SIZE);
    *block = newest;
    newest = block;
    if (index % 20000 == 0) usleep(5000);
  }
  puts("held");
}
