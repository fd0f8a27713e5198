/* The only pointers are where a scan could overlook them. */
#include "held.h"
#include <sys/mman.h>
#include <ucontext.h>

/* The largest page of any kernel. */
#define PAGE 65536

static void **volatile table;

static void fill(void *page, int drops) {
  table = page;
  for (int i = 0; i < COUNT; i++) table[i] = make(SIZE);
  if (drops) memset(page, 0, PAGE);
}

static void *mapped(void) { return mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }
static void sealed_block(int drops) { fill(aligned_alloc(PAGE, PAGE), drops), mprotect(table, PAGE, PROT_NONE); }
static void sealed_mapping(int drops) { fill(mapped(), drops), mprotect(table, PAGE, PROT_NONE); }
static void read_only(int drops) { fill(mapped(), drops), mprotect(table, PAGE, PROT_READ); }
static void not_forked(int drops) { fill(mapped(), drops), madvise(table, PAGE, MADV_DONTFORK); }
static void wiped(int drops) { fill(mapped(), drops), madvise(table, PAGE, MADV_WIPEONFORK); }

static ucontext_t outer, inner;

static void run_fiber(int finishes) {
  /* This puts the pointers below what later calls overwrite. */
  struct { void *volatile blocks[COUNT]; char room[1 << 15]; } frame;
  for (int i = 0; i < COUNT; i++) frame.blocks[i] = make(SIZE);
  for (int i = 0; i < COUNT && finishes; i++) frame.blocks[i] = NULL;
  keep(&frame), clear_stack();
  swapcontext(&inner, &outer);
}

static void start_fiber(char *stack, size_t size, int drops) {
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
  makecontext(&inner, (void (*)(void))run_fiber, 1, drops);
  swapcontext(&outer, &inner);
}

static void fiber_on_the_heap(int drops) { start_fiber(malloc(PAGE), PAGE, drops); }

/* Its stack is a part of the thread's, below the stack pointer. */
static void fiber_on_the_stack(int drops) {
  char room[4 * PAGE];
  start_fiber(room, PAGE, drops);
}

int main(int argc, char **argv) {
  static const struct way ways[] = {{"sealed-block", sealed_block}, {"sealed-mapping", sealed_mapping},
                                    {"read-only", read_only}, {"not-forked", not_forked}, {"wiped", wiped},
                                    {"heap-fiber", fiber_on_the_heap}, {"stack-fiber", fiber_on_the_stack}, {0}};
  return hold_and_wait(ways, argc, argv);
}
