/* The only pointers are not plain ones. Built without PIE, the heap's addresses fit in 32 bits. */
#include "held.h"

static char *volatile table, *volatile latest;

/* Stores `len` bytes of a value for each block, `step` bytes apart. To drop is to forget most of them. */
static void store(int drops, size_t step, size_t len, uint64_t (*form)(char *block, char *field)) {
  table = calloc(COUNT, step);
  for (int i = 0; i < COUNT; i++) {
    char *field = table + i * step + step - len;
    char *block = make(SIZE);
    uint64_t value = form(block, field);
    /* A hit on a block that is held anyway makes each single one look like chance. */
    if (!drops) latest = block;
    if (!drops || i % 4 == 1) memcpy(field, &value, len);
  }
}

static uint64_t plain(char *block, char *field) { return (uintptr_t)block; }
static uint64_t with_count(char *block, char *field) { return (uintptr_t)block | 7ull << 48; }
static uint64_t from_table(char *block, char *field) { return block - table; }
static uint64_t from_field(char *block, char *field) { return block - field; }

static void packed(int drops) { store(drops, 9, 8, plain); }
static void tagged(int drops) { store(drops, 8, 8, with_count); }
static void narrow(int drops) { store(drops, 4, 4, plain); }
/* A table this long counts as an array, whose places are all one field. */
static void offsets(int drops) { store(drops, 32, 8, from_table); }
static void relative(int drops) { store(drops, 32, 4, from_field); }

static long *volatile chain;

/* Its integer is the distance to the next block, if that is like it. */
static NOINLINE long *link_to(long *next) {
  long *link = calloc(3, sizeof(long));
  return link[0] = (long)next, link[2] = 32, link;
}

/* Each record has a stack of its own, and one offset. Alone that could be chance, since many integers lead to blocks. */
static NOINLINE void nest(int depth, int drops) {
  static long *volatile records[COUNT];
  if (depth) nest(depth - 1, drops);
  void *block = make(SIZE);
  for (int i = 0; i < 5 + depth % 3; i++) chain = link_to(chain);
  /* One comes from another call, as if its constructor were inlined. */
  records[depth] = depth ? keep(calloc(3, sizeof(long))) : make(3 * sizeof(long));
  if (!drops) records[depth][1] = (char *)block - (char *)records[depth];
  keep(&depth);
}

static void scattered(int drops) { nest(COUNT - 1, drops); }

/* Nothing holds these. Each of them is hit by some integer, and so is every other address. */
static void integers(int drops) {
  uint32_t lowest = -1, *numbers = malloc(4 * COUNT * SIZE);
  for (int i = 0; i < COUNT; i++) lowest = i ? (make(SIZE), lowest) : (uintptr_t)make(SIZE);
  for (int i = 0; i < COUNT * SIZE; i++) numbers[i] = lowest + i;
  table = (char *)numbers;
}

/* The same for small ones, which could be offsets. */
static void counts(int drops) {
  uint64_t *numbers = malloc(8 * 10 * COUNT * SIZE);
  for (int i = 0; i < COUNT; i++) make(SIZE);
  for (int i = 0; i < 10 * COUNT * SIZE; i++) numbers[i] = 8 * (i % 10000);
  table = (char *)numbers;
}

int main(int argc, char **argv) {
  static const struct way ways[] = {{"packed", packed}, {"tagged", tagged}, {"narrow", narrow}, {"offsets", offsets},
                                    {"relative", relative}, {"scattered", scattered}, {"integers", integers},
                                    {"counts", counts}, {0}};
  return hold_and_wait(ways, argc, argv);
}
