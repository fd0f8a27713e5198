/* threads COUNT MILLIONS: the threads share so many million allocations, each with a few live blocks. */
#include <pthread.h>
#include <stdlib.h>

static long each;

static void *churn(void *unused) {
  void *volatile slots[64] = {0};
  for (long i = 0; i < each; i++) {
    free(slots[i % 64]);
    slots[i % 64] = malloc(16 + i % 7 * 32);
  }
  for (int i = 0; i < 64; i++) free(slots[i]);
  return unused;
}

int main(int argc, char **argv) {
  int count = atoi(argv[1]);
  pthread_t threads[count];
  each = atol(argv[2]) * 1000000 / count;
  for (int i = 0; i < count; i++) pthread_create(&threads[i], NULL, churn, NULL);
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}
