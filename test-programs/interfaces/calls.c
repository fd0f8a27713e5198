/* Loses one block of 1000 bytes through each of an allocator's own functions, and frees another. It prints how
 * many that are. Define MIMALLOC, JEMALLOC, TCMALLOC or TBB. With ENTRY, it is a library with that function. */
#include "../keep.h"

#ifndef ENTRY
#define ENTRY main
#endif
#define SIZE 1000

static int count;
static char text[SIZE];
#define BOTH(block, release) (release(keep(block)), keep(block), count++)

#if defined MIMALLOC
#include <mimalloc.h>

static void *aligned_into(void *block) { return mi_posix_memalign(&block, 64, SIZE), block; }

static NOINLINE void lose(void) {
  static mi_heap_t *heap;
  heap = mi_heap_new();
  BOTH(mi_zalloc(SIZE), mi_free), BOTH(mi_mallocn(10, SIZE / 10), mi_free), BOTH(mi_strdup(text), mi_free);
  BOTH(mi_malloc_aligned_at(SIZE, 64, 16), mi_free), BOTH(aligned_into(NULL), mi_free), BOTH(mi_new(SIZE), mi_free);
  BOTH(mi_recalloc(mi_zalloc(8), 10, SIZE / 10), mi_free), BOTH(mi_heap_malloc(heap, SIZE), mi_free);
  BOTH(mi_heap_calloc_aligned(heap, 10, SIZE / 10, 64), mi_free), BOTH(mi_heap_strdup(heap, text), mi_free);
  BOTH(mi_heap_realloc(heap, mi_heap_malloc(heap, 8), SIZE), mi_free);
  mi_free_size_aligned(keep(mi_malloc_aligned(SIZE, 64)), SIZE, 64);
  /* Its end frees these. */
  mi_heap_t *brief = mi_heap_new();
  for (int i = 0; i < 500; i++) keep(mi_heap_malloc(brief, 8 * i + 1)), keep(mi_heap_malloc_aligned(brief, 24, 256));
  mi_heap_destroy(brief);
}
#elif defined JEMALLOC
#include <jemalloc/jemalloc.h>

static void release(void *block) { sdallocx(block, SIZE, 0); }
static void free_aligned(void *block) { dallocx(block, 0); }

static NOINLINE void lose(void) {
  unsigned arena;
  char reset[40];
  BOTH(mallocx(SIZE, 0), release), BOTH(rallocx(mallocx(8, 0), SIZE, 0), release);
  /* The records that its constructor mapped have the address of every large block. */
  BOTH(mallocx(SIZE, MALLOCX_ALIGN(1 << 16)), free_aligned);
  CHECK(!mallctl("arenas.create", &arena, &(size_t){sizeof arena}, NULL, 0));
  for (int i = 0; i < 500; i++) keep(mallocx(8 * i + 1, MALLOCX_ARENA(arena) | MALLOCX_TCACHE_NONE));
  sprintf(reset, "arena.%u.reset", arena);
  CHECK(!mallctl(reset, NULL, NULL, NULL, 0));
}
#elif defined TCMALLOC
#include <gperftools/tcmalloc.h>

static void release(void *block) { tc_free_sized(block, SIZE); }

static NOINLINE void lose(void) {
  BOTH(tc_malloc(SIZE), release), BOTH(tc_calloc(10, SIZE / 10), tc_cfree), BOTH(tc_memalign(64, SIZE), tc_free);
  BOTH(tc_malloc_skip_new_handler(SIZE), tc_free), BOTH(tc_realloc(tc_malloc(8), SIZE), tc_free);
}
#elif defined TBB
void *scalable_malloc(size_t), *scalable_calloc(size_t, size_t), *scalable_realloc(void *, size_t);
void *scalable_aligned_malloc(size_t, size_t), scalable_free(void *), scalable_aligned_free(void *);

static NOINLINE void lose(void) {
  BOTH(scalable_malloc(SIZE), scalable_free), BOTH(scalable_calloc(10, SIZE / 10), scalable_free);
  BOTH(scalable_realloc(scalable_malloc(8), SIZE), scalable_free);
  BOTH(scalable_aligned_malloc(SIZE, 64), scalable_aligned_free);
}
#else
static NOINLINE void lose(void) { BOTH(malloc(SIZE), free), BOTH(strdup(text), free); }
#endif

int ENTRY(void) {
  memset(text, 'x', SIZE - 1);
  lose(), clear_stack();
  printf("%d\n", count), fflush(stdout);
  return 0;
}
