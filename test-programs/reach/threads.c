/* Blocks held by thread-local storage and by the stacks of parked threads, and lost by ended ones. */
#include "../keep.h"
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

static __thread void *volatile local;
static pthread_key_t key;
static sem_t ready;

static void *parked(void *unused) {
  void *volatile on_stack = calloc(1, 1000);
  local = calloc(1, 2000);
  pthread_setspecific(key, calloc(1, 3000));
  planted_leak();
  clear_stack();
  sem_post(&ready);
  while (on_stack) sleep(1000);
  return unused;
}

static void *ended(void *unused) {
  void *volatile deep[600];
  deep[0] = calloc(1, 77);
  keep((void *)deep);
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_key_create(&key, NULL);
  sem_init(&ready, 0, 0);
  local = calloc(1, 4000);
  for (int i = 0; i < 3; i++) pthread_create(&thread, NULL, parked, NULL), sem_wait(&ready);
  pthread_create(&thread, NULL, ended, NULL);
  pthread_join(thread, NULL);
}
