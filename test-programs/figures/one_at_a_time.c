/* Eight children, one after the other, each hold 1 MiB until they end. */
#include "../keep.h"
#include <sys/wait.h>
#include <unistd.h>

static void *volatile buffer;

static NOINLINE void take_buffer(void) { buffer = malloc(1 << 20); }

int main(void) {
  for (int i = 0; i < 8; i++) {
    if (!fork()) return take_buffer(), usleep(150000);
    CHECK(wait(NULL) > 0);
  }
  usleep(150000);
}
