/* Forks in three ways while other threads allocate. A raw clone runs no handlers, and leaks too. */
#define _GNU_SOURCE
#include "../keep.h"
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static void *churn(void *unused) {
  for (;;) free(keep(malloc(50)));
  return unused;
}

static void reap(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && WEXITSTATUS(status) == 5);
}

int main(void) {
  pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
  if (!child) planted_leak(), exit(5);
  reap(child);
  pthread_t thread;
  for (int i = 0; i < 2; i++) pthread_create(&thread, NULL, churn, NULL);
  for (int i = 0; i < 50; i++) {
    if (!(child = fork())) free(keep(malloc(50))), exit(5);
    reap(child);
    if (!(child = vfork())) execl("/bin/sh", "sh", "-c", "exit 5", NULL), _exit(1);
    reap(child);
  }
  planted_leak();
  puts("done");
}
