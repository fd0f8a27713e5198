/* Helpers that stop the optimiser from removing a test's allocations. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _MSC_VER
#define NOINLINE __declspec(noinline)
#define __attribute__(attributes)
#else
#define NOINLINE __attribute__((noinline))
#endif
#define CHECK(ok)                                        \
  do {                                                   \
    if (!(ok)) {                                         \
      fprintf(stderr, "line %d: %s\n", __LINE__, #ok);   \
      abort();                                           \
    }                                                    \
  } while (0)

#ifdef _MSC_VER
static void *volatile kept;
static __forceinline void *keep(void *pointer) { return kept = pointer, kept = NULL, pointer; }
#else
static inline __attribute__((always_inline)) void *keep(void *pointer) {
  __asm__ volatile("" : "+r"(pointer) : : "memory");
  return pointer;
}
#endif

/* Overwrites dead stack, where valgrind and unbury would judge leftovers differently. */
static NOINLINE __attribute__((unused)) void clear_stack(void) {
  char junk[4096];
  keep(memset(junk, 0, sizeof junk));
}

/* The leak that a trap's test must find: 3 blocks of 111 bytes. */
static NOINLINE __attribute__((unused)) void planted_leak(void) {
  for (volatile int i = 0; i < 3; i++) keep(malloc(111));
}
