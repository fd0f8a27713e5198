/* Eight threads each lose a block, whose last pointer stays in dead stack. The first argument says where, and
 * a second one leaves out the guard pages, so that the stacks merge into one mapping. */
#define _GNU_SOURCE
#include "../keep.h"
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <unistd.h>

#define THREADS 8

static sem_t done;
static const char *where;
static __thread void *volatile own;
static void *volatile held;
static pthread_key_t key;

static NOINLINE void *lose(void) {
  struct { void *volatile block; char room[1 << 14]; } frame;
  frame.block = malloc(1000);
  if (!strcmp(where, "variable")) own = frame.block;
  keep(&frame);
  return strcmp(where, "result") ? NULL : frame.block;
}

/* As a JVM does. */
static void protect_far_end(void) {
  pthread_attr_t attributes;
  void *start;
  size_t size;
  CHECK(!pthread_getattr_np(pthread_self(), &attributes) && !pthread_attr_getstack(&attributes, &start, &size));
  uintptr_t page = getpagesize();
  CHECK(!mprotect((void *)(((uintptr_t)start + page - 1) & -page), page, PROT_NONE));
  pthread_attr_destroy(&attributes);
}

static void *work(void *unused) {
  if (!strcmp(where, "own-guard")) protect_far_end();
  /* In a thread's descriptor, this value and the count before it could pass for a stack's start and size. */
  pthread_setspecific(key, (char *)pthread_self() + 4000);
  void *result = lose();
  sem_post(&done);
  while (!strcmp(where, "waiting")) pause();
  return result;
}

int main(int argc, char **argv) {
  pthread_t threads[THREADS];
  pthread_attr_t attributes;
  where = argv[1], held = malloc(77);
  CHECK(!pthread_key_create(&key, NULL));
  sem_init(&done, 0, 0), pthread_attr_init(&attributes), pthread_attr_setstacksize(&attributes, 1 << 20);
  if (argc > 2) pthread_attr_setguardsize(&attributes, 0);
  for (int i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], &attributes, work, NULL));
  for (int i = 0; i < THREADS; i++) sem_wait(&done);
  /* A thread's registers are as good as overwritten once it is in `pause`. */
  usleep(50000);
  for (int i = 0; i < THREADS && strcmp(where, "waiting"); i++) CHECK(!pthread_join(threads[i], NULL));
  clear_stack();
}
