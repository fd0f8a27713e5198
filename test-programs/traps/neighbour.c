/* A library that allocates before `main` or while it is loaded, and has thread-local storage. */
#define _GNU_SOURCE
#include "../keep.h"
#include <dlfcn.h>

static __thread char *scratch[500];

static __attribute__((constructor)) void early(void) {
  CHECK(!dlsym(RTLD_DEFAULT, "no_such_function") && dlerror() && !dlerror());
  free(keep(malloc(12)));
}

void work(void) { free(keep(scratch[7] = malloc(12))), keep(scratch); }
