/* Loses mappings in several ways, and keeps others in ways that only look like that. */
#define _GNU_SOURCE
#include "../keep.h"
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE getpagesize()
static char *volatile kept[4];

static inline __attribute__((always_inline)) char *map(size_t pages, int access) {
  char *start = mmap(NULL, pages * PAGE, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(start != MAP_FAILED);
  return keep(start);
}

static NOINLINE void lose_tail(void) { CHECK(munmap(map(10, PROT_READ | PROT_WRITE), 3 * PAGE) == 0); }

static NOINLINE void lose_moved(void) { keep(mremap(map(1, PROT_READ), PAGE, 5 * PAGE, MREMAP_MAYMOVE)); }

static NOINLINE void lose_reserved(void) { CHECK(mprotect(map(100, PROT_NONE), 2 * PAGE, PROT_READ | PROT_WRITE) == 0); }

static NOINLINE void hold(void) {
  kept[0] = map(2, PROT_READ | PROT_WRITE) + 5000;
  *(char **)(kept[0] - 5000) = map(1, PROT_READ);
  *(char **)(kept[1] = malloc(8)) = map(1, PROT_READ);
  stack_t alternate = {.ss_sp = map(16, PROT_READ | PROT_WRITE), .ss_size = 16 * PAGE};
  CHECK(sigaltstack(&alternate, NULL) == 0);
  char *split = map(3, PROT_READ);
  CHECK(munmap(split + PAGE, PAGE) == 0 && munmap(split, PAGE) == 0 && munmap(split + 2 * PAGE, PAGE) == 0);
}

int main(void) {
  for (volatile int i = 0; i < 4; i++) lose_reserved(), lose_tail(), lose_moved();
  hold();
  clear_stack();
  puts("done");
}
