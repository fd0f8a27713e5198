/* Keeps so many MiB in blocks of one size, and says how many MiB of addresses are left. With a third
 * argument it first takes all addresses below 2 GiB. It also loses the usual three blocks. */
#include "../keep.h"
#include <windows.h>

void **chain;

static unsigned free_mebibytes(void) {
  MEMORY_BASIC_INFORMATION pages;
  size_t total = 0;
  for (char *at = NULL; VirtualQuery(at, &pages, sizeof pages); at += pages.RegionSize)
    if (pages.State == MEM_FREE) total += pages.RegionSize;
  return total >> 20;
}

static void *low[1 << 15];

int main(int argc, char **argv) {
  size_t size = atoi(argv[2]);
  for (size_t granule = 1; argc > 3 && granule < 1 << 15; granule++)
    low[granule] = VirtualAlloc((void *)(granule << 16), 1 << 16, MEM_RESERVE, PAGE_NOACCESS);
  keep(low);
  for (size_t count = ((size_t)atoi(argv[1]) << 20) / size; count > 0; count--) {
    void **block = calloc(1, size);
    CHECK(block);
    *block = chain, chain = block;
  }
  CHECK(argc == 3 || (uintptr_t)chain >> 31);
  planted_leak(), clear_stack();
  printf("%u\n", free_mebibytes());
}
