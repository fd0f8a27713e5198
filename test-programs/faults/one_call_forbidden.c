/* Does one kind of work under a seccomp filter that kills for one system call, and for any that does not exist.
 *
 *   program NUMBER WORK    prints "ready" under the filter, and works once its input closes
 *   program suspects       prints the numbers of the calls that the agent makes only now and then
 */
#define _GNU_SOURCE
#include "../keep.h"
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* No kernel has a call with a higher number. */
enum { LAST_CALL = 1000 };

static void *leak(void *unused) { return planted_leak(), unused; }

static void forbid(unsigned number) {
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_CALL, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
  };
  struct sock_fprog program = {sizeof filter / sizeof *filter, filter};
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

static void work(const char *kind) {
  planted_leak();
  if (!strcmp(kind, "fork")) {
    int status;
    pid_t child = fork();
    if (child == 0) leak(NULL), exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
  } else if (!strcmp(kind, "exec")) {
    CHECK(execl("./program", "program", NULL) == 0);
  } else if (!strcmp(kind, "dlopen")) {
    CHECK(dlclose(dlopen("libm.so.6", RTLD_NOW)) == 0);
  } else if (!strcmp(kind, "lock")) {
    CHECK(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
  } else if (!strcmp(kind, "thread")) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, leak, NULL) == 0 && pthread_join(thread, NULL) == 0);
  } else {
    forbid(SYS_reboot);
  }
  planted_leak();
}

int main(int argc, char **argv) {
  if (argc == 2) {
    printf("%d %d %d %d %d %d\n", SYS_brk, SYS_getcwd, SYS_lseek, SYS_munlock, SYS_faccessat, SYS_rt_sigprocmask);
  }
  if (argc != 3) return 0;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  /* The allocator's first calls come before the filter. */
  free(keep(malloc(1)));
  forbid(atoi(argv[1]));
  char byte;
  CHECK(write(1, "ready\n", 6) == 6 && read(0, &byte, 1) == 0);
  work(argv[2]);
}
