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

int main(void) {
  pthread_t threads[2];
  for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, walk, NULL);
  for (int round = 0; round < 100; round++) {
    /* Only this program's own RUNPATH leads to it. */
    void *library = dlopen("libneighbour.so", RTLD_NOW);
    CHECK(library);
    ((void (*)(void))dlsym(library, "work"))(), dlclose(library);
  }
  for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
  planted_leak();
}
