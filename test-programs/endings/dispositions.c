/* Prints what each way of asking says of each signal, before and after changes, in a child and after an exec. */
#define _GNU_SOURCE
#include "../keep.h"
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

static void handler(int number) {}

static const char *name(void (*function)(int)) {
  if (function == SIG_ERR) return "refused";
  return function == SIG_DFL ? "default" : function == SIG_IGN ? "ignored" : function == handler ? "own" : "strange";
}

static void show(const char *when) {
  for (int number = 1; number <= SIGRTMAX; number++) {
    struct sigaction now = {0};
    int result = sigaction(number, NULL, &now);
    printf("%s %d: %d %s %#x %d\n", when, number, result, name(now.sa_handler), now.sa_flags,
           sigismember(&now.sa_mask, SIGUSR2));
  }
  fflush(stdout);
}

int main(int argc, char **argv) {
  show(argc > 1 ? "after the exec" : "at first");
  if (argc > 1) return planted_leak(), clear_stack(), 0;
  struct sigaction once = {.sa_handler = handler, .sa_flags = SA_RESETHAND};
  sigaddset(&once.sa_mask, SIGUSR2);
  CHECK(!sigaction(SIGUSR1, &once, NULL) && !sigaction(SIGABRT, &once, NULL));
  puts(name(signal(SIGINT, handler))), puts(name(signal(SIGINT, SIG_DFL))), puts(name(signal(SIGHUP, SIG_IGN)));
  puts(name(signal(SIGKILL, handler))), puts(name(signal(SIGQUIT, handler)));
  show("changed");
  raise(SIGUSR1);
  show("after one shot");
  /* This one saves and restores two signals itself. */
  CHECK(system("true") == 0);
  if (!fork()) return show("in a child"), 0;
  CHECK(wait(NULL) > 0);
  execl("/proc/self/exe", argv[0], "again", NULL);
}
