/* A child leaks, and ends in the way that the argument names. The parent prints its whole wait status. */
#define _GNU_SOURCE
#include "../keep.h"
#include <assert.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void raise_again(int number) { raise(number); }
static void restore_and_raise(int number) { signal(number, SIG_DFL), raise(number); }
static void restore(int number) { signal(number, SIG_DFL); }
static void do_nothing(int number) {}

static void handle(int number, void (*handler)(int), int flags) {
  CHECK(!sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL));
}

static void *fault(void *unused) { return (void *)*(volatile long *)keep(NULL); }
static void *outlast(void *unused) { return usleep(20000), NULL; }
static void *churn(void *unused) {
  for (;;) free(keep(malloc(64)));
}

static NOINLINE int recurse(volatile int depth) { return depth < 0 ? 0 : recurse(depth + 1) + depth; }

/* As Rust's runtime does. */
static void overflow_with_a_spare_stack(void) {
  static char spare[1 << 14];
  CHECK(!sigaltstack(&(stack_t){.ss_sp = spare, .ss_size = sizeof spare}, NULL));
  handle(SIGSEGV, restore, SA_ONSTACK);
  recurse(0);
}

static void break_a_pipe(void) {
  int ends[2];
  CHECK(!pipe(ends) && !close(ends[0]));
  CHECK(write(ends[1], "x", 1) == 1);
}

static void end(const char *how) {
  static char *volatile block;
  pthread_t thread;
#define WAY(name) if (!strcmp(how, name))
  if (atoi(how)) raise(atoi(how));
  WAY("fault") fault(NULL);
  WAY("fault-in-thread") pthread_create(&thread, NULL, fault, NULL), pause();
  WAY("amid-allocations") pthread_create(&thread, NULL, churn, NULL), ualarm(20000, 0), churn(NULL);
  WAY("trap") __builtin_trap();
  WAY("assert") assert(!how);
  WAY("bad-free") block = calloc(1, 64), free(keep(block + 16));
  WAY("pipe") break_a_pipe();
  WAY("overflow") overflow_with_a_spare_stack();
  WAY("one-shot") handle(SIGTERM, raise_again, SA_RESETHAND), raise(SIGTERM);
  WAY("restored") handle(SIGINT, restore_and_raise, 0), raise(SIGINT);
  WAY("handled-abort") handle(SIGABRT, do_nothing, 0), abort();
  WAY("quick-exit") quick_exit(3);
  WAY("_Exit") _Exit(4);
  WAY("raw-exit") syscall(SYS_exit_group, 5);
  WAY("err") errx(6, "as planned");
  WAY("last-thread") pthread_create(&thread, NULL, outlast, NULL), pthread_exit(NULL);
  _exit(99);
}

int main(int argc, char **argv) {
  struct rlimit cores;
  int status;
  CHECK(!getrlimit(RLIMIT_CORE, &cores));
  cores.rlim_cur = argc > 2 ? cores.rlim_max : 0;
  CHECK(!setrlimit(RLIMIT_CORE, &cores));
  if (!fork()) planted_leak(), clear_stack(), end(argv[1]);
  CHECK(wait(&status) > 0 && status != 99 << 8);
  printf("%#x\n", status);
}
