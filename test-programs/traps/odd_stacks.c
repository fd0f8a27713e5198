/* Allocates from deep recursion, large, variable and realigned frames, a signal handler on its own stack
 * and in a function without a frame, a fiber, a callback of the C library and a thread with the smallest stack. */
#include "../keep.h"
#include <alloca.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <ucontext.h>

static NOINLINE void allocate(void) {
  for (volatile int i = 0; i < 3; i++) free(keep(malloc(9)));
}

static NOINLINE void deep(int depth) {
  depth ? deep(depth - 1) : allocate();
  keep(NULL);
}

static NOINLINE void variable(int size, int depth) {
  keep(alloca(size));
  depth ? variable(4096 - size, depth - 1) : allocate();
  keep(NULL);
}

static NOINLINE void realigned(int size) {
  _Alignas(128) char buffer[256];
  keep(buffer), keep(alloca(size));
  allocate();
  keep(buffer);
}

static NOINLINE void large(void) {
  char buffer[300000];
  keep(buffer), allocate(), keep(buffer);
}

static volatile sig_atomic_t handled;
static void handler(int signal) { deep(signal), handled = signal; }

static NOINLINE void spin(void) {
  while (handled != SIGVTALRM) {}
}

static int compare(const void *a, const void *b) { return allocate(), *(char *)a - *(char *)b; }
static void *small(void *unused) { return deep(2), planted_leak(), unused; }

int main(void) {
  for (int depth = 1; depth <= 20000; depth *= 3) deep(depth);
  for (int size = 16; size < 4096; size += 80) variable(size, size % 5), realigned(size);
  static char signal_stack[1 << 16], fiber_stack[1 << 14];
  for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    raise(SIGUSR1);
  }
  signal(SIGVTALRM, handler);
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 10000}}, NULL);
  spin(), large();
  ucontext_t back, fiber;
  getcontext(&fiber);
  fiber.uc_stack = (stack_t){.ss_sp = fiber_stack, .ss_size = sizeof fiber_stack};
  fiber.uc_link = &back;
  makecontext(&fiber, allocate, 0);
  swapcontext(&back, &fiber);
  char letters[] = "unbury";
  qsort(letters, 6, 1, compare);
  pthread_attr_t attributes;
  pthread_t thread;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN);
  CHECK(pthread_create(&thread, &attributes, small, NULL) == 0 && pthread_join(thread, NULL) == 0);
  puts(letters);
}
