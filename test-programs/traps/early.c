/* Allocates and opens a file before any constructor has run, the agent's too. */
#include "../keep.h"
#include <fcntl.h>
#include <unistd.h>

void work(void);

static void *first;
static void before_all(void) { first = calloc(1, 40), close(open("/dev/null", O_RDONLY)); }
static __attribute__((section(".preinit_array"), used)) void (*const entry)(void) = before_all;

int main(void) {
  work(), free(realloc(first, 4000));
  planted_leak();
}
