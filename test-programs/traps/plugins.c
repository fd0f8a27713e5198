/* Loads each library in turn, most likely at one address, and has it leak. */
#define _GNU_SOURCE
#include "../keep.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
  for (int round = 0; round < 4; round++)
    for (int i = 1; i < argc; i++) {
      void *library = dlopen(argv[i], RTLD_NOW | (round % 2 ? RTLD_DEEPBIND : 0));
      CHECK(library);
      ((void (*)(void))dlsym(library, "work"))();
      dlclose(library);
    }
}
