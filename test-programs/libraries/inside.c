/* Loses blocks that the C library allocates or calls back for, and keeps others where only the C
 * library's own memory points to them. As a library, it is a plugin with thread-local storage. */
#define _GNU_SOURCE
#include "../keep.h"
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

/* Too large for the room that musl has for the first thread's. */
static __thread void *storage[1000];
void hold(void) { keep(storage), storage[999] = malloc(7001); }

#ifndef PLUGIN
int __cxa_atexit(void (*)(void *), void *, void *);
static void *until_the_end;

static void ignore(void *block) { keep(block); }
static __attribute__((destructor)) void last(void) { keep(malloc(909)), free(until_the_end); }

NOINLINE void by_strdup(void) { keep(strdup(keep("0123456789"))); }

NOINLINE void by_asprintf(void) {
  char *text;
  CHECK(asprintf(&text, "%200d", 1) == 200);
  keep(text), text = NULL, keep(&text);
}

NOINLINE void by_getline(void) {
  char *line = NULL;
  FILE *file = fopen("/proc/self/stat", "r");
  CHECK(getline(&line, &(size_t){0}, file) > 0 && fclose(file) == 0);
  line = NULL, keep(&line);
}

NOINLINE void by_fopen(void) { keep(fopen("/dev/null", "r")); }

static int compare(const void *a, const void *b) {
  static int calls;
  if (!calls++) keep(malloc(303));
  return *(const int *)a - *(const int *)b;
}

NOINLINE void by_qsort(void) {
  int numbers[] = {5, 3, 9, 1, 7};
  qsort(keep(numbers), 5, sizeof *numbers, compare), keep(numbers);
}

static void handle(int number) { keep(malloc(404)); }
NOINLINE void by_signal(void) { signal(SIGUSR1, handle), raise(SIGUSR1), keep(NULL); }
static void *in_thread(void *unused) { return keep(malloc(505)), unused; }

/* The only pointers to these are in blocks that were freed. */
NOINLINE void behind_freed_blocks(void) {
  static void **holders[300];
  for (int i = 0; i < 300; i++) (holders[i] = malloc(64))[5] = malloc(24), keep(holders[i]);
  for (int i = 0; i < 300; i++) holders[i] = i % 10 ? (free(holders[i]), NULL) : holders[i];
  keep(holders);
}

int main(int argc, char **argv, char **variables) {
  while (*variables) puts(*variables++);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, in_thread, NULL) == 0 && pthread_join(thread, NULL) == 0);
  hold(), ((void (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "hold"))();
  until_the_end = malloc(808);
  by_strdup(), by_asprintf(), by_getline(), by_fopen(), by_qsort(), by_signal(), behind_freed_blocks();
  for (int i = 0; i < 100; i++) __cxa_atexit(ignore, malloc(77), NULL);
  clear_stack();
  return 9;
}
#endif
