/* One culprit behind two wrappers that healthy callers use too, and a helper that only leaks. */
#include "../keep.h"

static NOINLINE void *try_take(size_t size) { return keep(malloc(size)); }
static NOINLINE void *take(size_t size) { return keep(try_take(size)); }
static NOINLINE void parse(void) { free(take(10)), keep(NULL); }
static NOINLINE void sort(void) { free(take(20)), keep(NULL); }
static NOINLINE void print(void) { free(take(30)), keep(NULL); }
static NOINLINE void reply(void) { keep(take(400)); }

static NOINLINE void *label(void) { return keep(malloc(8)); }
static NOINLINE void left(void) { keep(label()), keep((void *)1); }
static NOINLINE void right(void) { keep(label()), keep((void *)2); }

int main(void) {
  for (volatile int i = 0; i < 20; i++) parse(), sort(), reply(), print(), left(), right();
}
