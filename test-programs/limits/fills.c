/* Sets a limit on itself, as its first argument says, and then takes all that the limit leaves, in
 * blocks of the size of its second argument. It prints how many MiB it got.
 *   addresses, data   that limit, of 256 MiB
 *   inherited         none of its own */
#include "../keep.h"
#include <sys/resource.h>

enum { LIMIT = 256 << 20 };

void **newest;

int main(int argc, char **argv) {
  CHECK(argc == 3);
  struct rlimit limit = {LIMIT, LIMIT};
  size_t size = atol(argv[2]), total = 0;
  /* Printing must need no memory at the end. */
  setvbuf(stdout, NULL, _IONBF, 0);
  planted_leak();
  clear_stack();
  if (!strcmp(argv[1], "addresses")) CHECK(!setrlimit(RLIMIT_AS, &limit));
  if (!strcmp(argv[1], "data")) CHECK(!setrlimit(RLIMIT_DATA, &limit));
  for (void **block; (block = malloc(size)); total += size) {
    *block = newest;
    newest = block;
  }
  printf("%zu\n", total >> 20);
}
