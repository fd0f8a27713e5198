/* Calls exit from deep inside, where only registers and live frames hold blocks. */
#include "../keep.h"

static void *at_exit_block;
static void tidy(void) { free(at_exit_block); }
static NOINLINE void finish(void) { if (keep(&at_exit_block)) exit(0); }

int main(void) {
  at_exit_block = malloc(10);
  atexit(tidy);
  void *in_register = keep(malloc(20));
  planted_leak();
  finish();
  free(in_register);
}
