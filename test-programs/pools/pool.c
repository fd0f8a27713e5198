/* Two pools that are carved from malloc's blocks: one frees singly, and one only in bulk. The callers
   keep values in the registers that these functions leave alone, as the compiler lets them. */
#include "../keep.h"
#include <setjmp.h>

#define KEPT __attribute__((noinline, noclone))

struct pool { char *next, *end; void *free, *chunks; };
static struct pool nodes;
static jmp_buf too_large;
static void *volatile held;

static __attribute__((noinline)) void refill(struct pool *pool) {
  void **chunk = malloc(1 << 16);
  *chunk = pool->chunks, pool->chunks = chunk;
  pool->next = (char *)(chunk + 1), pool->end = (char *)chunk + (1 << 16);
}

KEPT void *pool_get(struct pool *pool, size_t size) {
  void **block = pool->free;
  if (size > 1000) longjmp(too_large, 1);
  if (block) return pool->free = *block, block;
  if (pool->end - pool->next < (long)size) refill(pool);
  return (pool->next += size) - size;
}

KEPT void pool_put(struct pool *pool, void **block) { *block = pool->free, pool->free = block; }

KEPT void pool_clear(struct pool *pool) {
  for (void **chunk = pool->chunks, **next; chunk; chunk = next) next = *chunk, free(chunk);
  memset(pool, 0, sizeof *pool);
}

static NOINLINE void lose_node(void) { keep(pool_get(&nodes, 48)); }

static NOINLINE void request(int forgets) {
  struct pool *scratch = calloc(1, sizeof *scratch);
  for (int i = 0; i < 5; i++) keep(pool_get(scratch, 200));
  if (!forgets) pool_clear(scratch);
  free(scratch);
}

int main(int argc, char **argv) {
  long sum = 0;
  double mean = 0;
  held = pool_get(&nodes, 48);
  *(void **)held = malloc(30);
  if (!setjmp(too_large)) pool_get(&nodes, 5000);
  for (long i = 0; i < 1000; i++) {
    void *block = pool_get(&nodes, 48);
    sum += i * argc, mean += i;
    pool_put(&nodes, block);
    sum ^= i, mean /= 2;
    if (i % 100 == 50) lose_node();
    if (argc > 1) request(i % 250 == 0);
  }
  clear_stack();
  printf("%ld %f\n", sum, mean);
}
