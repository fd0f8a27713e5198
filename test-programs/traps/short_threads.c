/* 5,000 threads come and go, and each still frees and allocates in the last round of its destructors. */
#include "../keep.h"
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

static pthread_key_t key;
static atomic_int destroyed;

static void destroy(void *block) {
  int round = *(int *)block;
  free(block), destroyed++;
  if (round == PTHREAD_DESTRUCTOR_ITERATIONS) return;
  int *next = malloc(sizeof *next);
  *next = round + 1;
  pthread_setspecific(key, next);
}

static void *brief(void *leaks) {
  int *first = malloc(sizeof *first);
  *first = 1;
  pthread_setspecific(key, first);
  if (leaks) planted_leak();
  return NULL;
}

int main(void) {
  pthread_t threads[10];
  CHECK(pthread_key_create(&key, destroy) == 0);
  for (long batch = 0; batch < 500; batch++) {
    for (int i = 0; i < 10; i++) CHECK(pthread_create(&threads[i], NULL, brief, (void *)(long)(batch == 250 && !i)) == 0);
    for (int i = 0; i < 10; i++) CHECK(pthread_join(threads[i], NULL) == 0);
  }
  printf("%d\n", destroyed);
}
