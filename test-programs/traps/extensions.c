/* jemalloc's own functions, mixed with the standard ones. */
#include "../keep.h"
#include <jemalloc/jemalloc.h>

int main(void) {
  dallocx(keep(malloc(10)), 0);
  free(keep(mallocx(20, MALLOCX_ALIGN(64))));
  sdallocx(keep(rallocx(mallocx(30, 0), 5000, MALLOCX_ZERO)), 5000, 0);
  void *block = mallocx(100000, 0);
  sdallocx(block, xallocx(block, 70000, 0, 0), 0);
  for (volatile int i = 0; i < 3; i++) keep(rallocx(mallocx(7, 0), 111, 0));
}
