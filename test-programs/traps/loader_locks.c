/* Threads allocate while they hold the loader's lock or a stream's, as another loads and unloads. */
#define _GNU_SOURCE
#include "../keep.h"
#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>

static int visit(struct dl_phdr_info *module, size_t size, void *unused) {
  free(keep(strdup(module->dlpi_name)));
  return (void)size, (void)unused, 0;
}

static void *walk(void *unused) {
  for (int round = 0; round < 300; round++) {
    void *frames[8];
    dl_iterate_phdr(visit, NULL);
    flockfile(stdout), free(backtrace_symbols(frames, backtrace(frames, 8))), funlockfile(stdout);
  }
  return unused;
}

/* After an attach the heap's free memory is a root, and the loader leaves pointers there. So the leak
 * gets addresses that nothing else has had: these are set aside first, and freed just before it. */
enum { LEAK_BLOCKS = 3, LEAK_SIZE = 111, THREAD_CACHE_SLOTS = 7 };
static void *volatile set_aside[LEAK_BLOCKS], *volatile recycled[THREAD_CACHE_SLOTS];

static NOINLINE void set_addresses_aside(void) {
  for (int i = 0; i < LEAK_BLOCKS; i++) set_aside[i] = malloc(LEAK_SIZE);
}

static NOINLINE void put_those_addresses_next(void) {
  for (int i = 0; i < THREAD_CACHE_SLOTS; i++) recycled[i] = malloc(LEAK_SIZE);
  for (int i = 0; i < LEAK_BLOCKS; i++) free(set_aside[i]), set_aside[i] = NULL;
}

int main(void) {
  set_addresses_aside();
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, walk, NULL);
  for (int round = 0; round < 100; round++) {
    /* Only this program's own RUNPATH leads to it. */
    void *library = dlopen("libneighbour.so", RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, "work"))(), dlclose(library);
  }
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  put_those_addresses_next();
  planted_leak();
}
