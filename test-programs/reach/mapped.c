/* Pointers in memory that the program mapped itself, some of which it then unmaps. */
#define _GNU_SOURCE
#include "../keep.h"
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE getpagesize()
#define WORDS (PAGE / 8)
enum { RW = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS };

static NOINLINE void fill(void) {
  void **pages = mmap(NULL, 3 * PAGE, RW, PRIVATE, -1, 0);
  for (int i = 0; i < 3; i++) pages[i * WORDS] = calloc(1, 100 + i);
  munmap(pages + WORDS, PAGE);
  void **moved = mmap(NULL, PAGE, RW, PRIVATE, -1, 0);
  moved[1] = calloc(1, 200);
  CHECK(mremap(moved, PAGE, 900 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
  *(void **)mmap(NULL, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1, 0) = calloc(1, 300);
  *(void **)syscall(SYS_mmap, NULL, PAGE, RW, PRIVATE, -1, 0) = calloc(1, 400);
  *(void **)sbrk(PAGE) = calloc(1, 500);
}

int main(void) { fill(); }
