/* Puts itself under a seccomp filter, and leaks once its input closes. The arguments are what the
 * filter does, kill or refuse, and to which system call. */
#include "../keep.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

static void *leak(void *unused) { return planted_leak(), unused; }

int main(int argc, char **argv) {
  CHECK(argc == 3);
  struct sock_filter filter[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, atoi(argv[2]), 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, strcmp(argv[1], "kill") ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS),
  };
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
#ifdef THROUGH_SYSCALL
  CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
  CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){4, filter}) == 0);
#else
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0);
#endif
  puts("ready"), fflush(stdout);
  CHECK(getchar() == EOF);
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, leak, NULL) == 0 && pthread_join(thread, NULL) == 0);
  puts("closed");
}
