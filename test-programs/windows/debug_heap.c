/* An allocator with the block layout of Microsoft's debug runtime, for where that is not at hand. All
 * of its blocks are in one list, and the program has only pointers into their middles. */
#include "../keep.h"
#include <windows.h>

struct header {
  struct header *next, *previous;
  const char *file;
  int line, use;
  size_t size;
  long request;
  unsigned char fence[4];
};

struct header *first_block;
void **held;

static NOINLINE void *debug_malloc(size_t size) {
  struct header *block = HeapAlloc(GetProcessHeap(), HEAP_ZERO_MEMORY, sizeof *block + size + 4);
  block->next = first_block, block->size = size, block->use = 1;
  if (first_block) first_block->previous = block;
  first_block = block;
  memset(block->fence, 0xfd, 4), memset((char *)(block + 1) + size, 0xfd, 4);
  return block + 1;
}

int main(void) {
  held = debug_malloc(20000);
  held[2000] = debug_malloc(30);
  for (volatile int i = 0; i < 10; i++) keep(debug_malloc(4));
  clear_stack();
}
