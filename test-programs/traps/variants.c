/* The allocator's odd cases and the ways to change a mapping, of which none is a leak. */
#define _GNU_SOURCE
#include "../keep.h"
#include <errno.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE getpagesize()

static char *map(void *place, size_t pages, int flags) {
  char *start = mmap(place, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  CHECK(start != MAP_FAILED);
  return start;
}

static void *late;
static void **root;

static __attribute__((destructor)) void after_exit(void) { free(late), puts("destroyed"); }

int main(void) {
  void *block = NULL;
  errno = EDOM;
  free(keep(malloc(0))), free(keep(realloc(keep(NULL), 0))), free(keep(calloc(0, 5)));
  printf("%d\n", keep(realloc(keep(malloc(9)), 0)) == NULL);
  free(keep(reallocarray(reallocarray(NULL, 3, 5), 70000, 9)));
  void *aligned[] = {memalign(256, 9), aligned_alloc(256, 512), valloc(9), pvalloc(9)};
  for (int i = 0; i < 4; i++) printf("%d\n", (int)((uintptr_t)keep(aligned[i]) % 256)), free(aligned[i]);
  printf("%d ", posix_memalign(&block, 3, 9));
  CHECK(!block && posix_memalign(&block, 64, 9) == 0);
  printf("%d\n", errno), free(block);
  for (int round = 0; round < 100; round++) {
    char *start = map(NULL, 8, 0);
    munmap(start + PAGE, PAGE), map(start + 3 * PAGE, 2, MAP_FIXED);
    char *moved = mremap(start + 6 * PAGE, 2 * PAGE, 50 * PAGE, MREMAP_MAYMOVE);
    CHECK(munmap(start, PAGE) == 0 && munmap(start + 2 * PAGE, 4 * PAGE) == 0 && munmap(moved, 50 * PAGE) == 0);
  }
  CHECK(munmap((void *)1, 1) == -1 && errno == EINVAL);
  /* Only a mapping that has moved holds this block. */
  *(root = (void **)map(NULL, 1, 0)) = malloc(50);
  keep(&root), root = mremap(root, PAGE, 1 << 20, MREMAP_MAYMOVE);
  late = keep(malloc(60));
  planted_leak();
}
