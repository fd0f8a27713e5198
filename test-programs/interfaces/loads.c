/* Loads the library that its second argument names, in the way that its first does, and calls its `entry`. */
#define _GNU_SOURCE
#include "../keep.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void *from_memory(const char *path) {
  char name[32];
  int copy = memfd_create("copy", 0), file = open(path, O_RDONLY);
  while (sendfile(copy, file, NULL, 1 << 30) > 0) continue;
  sprintf(name, "/proc/self/fd/%d", copy);
  void *library = dlopen(name, RTLD_NOW);
  return close(copy), library;
}

int main(int argc, char **argv) {
  const char *how = argv[1], *path = argv[2];
  void *library = !strcmp(how, "namespace") ? dlmopen(LM_ID_NEWLM, path, RTLD_NOW)
                  : !strcmp(how, "memory")  ? from_memory(path)
                                            : dlopen(path, RTLD_NOW);
  CHECK(library);
  if (!strcmp(how, "deleted") || !strcmp(how, "memory")) CHECK(!unlink(path));
  if (!strcmp(how, "replaced")) CHECK(!rename(argv[3], path));
  ((int (*)(void))dlsym(library, "entry"))();
  clear_stack();
}
