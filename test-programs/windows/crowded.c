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

static NOINLINE void take_low_addresses(void) {
  static char *volatile taken[1000];
  MEMORY_BASIC_INFORMATION pages;
  int count = 0;
  for (uintptr_t at = 1 << 16; at < 1u << 31 && VirtualQuery((void *)at, &pages, sizeof pages); at += pages.RegionSize)
    if (pages.State == MEM_FREE && at + pages.RegionSize > (at + 0xffff & ~0xffff)) {
      uintptr_t start = at + 0xffff & ~0xffff, end = min(at + pages.RegionSize, 1u << 31);
      taken[count++] = VirtualAlloc((void *)start, end - start, MEM_RESERVE, PAGE_NOACCESS);
    }
}

int main(int argc, char **argv) {
  size_t size = atoi(argv[2]);
  if (argc > 3) take_low_addresses();
  for (size_t count = ((size_t)atoi(argv[1]) << 20) / size; count > 0; count--) {
    void **block = calloc(1, size);
    CHECK(block);
    *block = chain, chain = block;
  }
  CHECK(argc == 3 || (uintptr_t)chain >> 31);
  planted_leak(), clear_stack();
  printf("%u\n", free_mebibytes());
}
