/* Sleeps in each way that the kernel goes on with through restart_syscall, under a seccomp filter that lists
 * what is allowed. That is every real call, or with "kill" or "refuse", every one but restart_syscall. */
#include "../keep.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* No kernel has a call with a higher number. */
enum { LAST_CALL = 1000 };
static const struct timespec nap = {.tv_nsec = 200000000};

static void *sleep_for_ever(void *unused) {
  for (;;) CHECK(nanosleep(&nap, NULL) == 0);
  return unused;
}

static void *wait_for_ever(void *unused) {
  int word = 0;
  for (;;) CHECK(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &nap) == -1 && errno == ETIMEDOUT);
  return unused;
}

static void install_filter(const char *mode) {
  unsigned for_restart = SECCOMP_RET_ALLOW;
  if (!strcmp(mode, "kill")) for_restart = SECCOMP_RET_KILL_PROCESS;
  if (!strcmp(mode, "refuse")) for_restart = SECCOMP_RET_ERRNO | EPERM;
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_restart_syscall, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, for_restart),
      BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_CALL, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  install_filter(argv[1]);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, sleep_for_ever, NULL) == 0);
  CHECK(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
  printf("ready\n%d\n", getpid()), fflush(stdout);
  /* Its input stays empty until it closes. */
  for (int ready = 0; !ready;) CHECK((ready = poll(&(struct pollfd){.events = POLLIN}, 1, 200)) >= 0);
  planted_leak();
  clear_stack();
  puts("closed");
}
