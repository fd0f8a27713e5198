/* A handler opens, maps and allocates on an alternate stack above a guard page, with less to spare than
 * SIGSTKSZ leaves. Then a timer's handler opens files in the middle of other hooks. */
#include "../keep.h"
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#if !defined SPARE && defined __aarch64__
#define SPARE 9216
#elif !defined SPARE
#define SPARE 4096
#endif

static char *volatile reached;
static volatile sig_atomic_t opened;

static void measure(int signal) { reached = __builtin_frame_address(0), (void)signal; }
static void opens(int signal) { opened += close(open("/dev/null", O_RDONLY)) == 0, (void)signal; }

static void does_all(int signal) {
  opens(signal);
  munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  free(keep(malloc(10)));
}

static void raise_on(char *stack, size_t size, void (*handler)(int)) {
  CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = size}, NULL) == 0);
  CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL) == 0);
  raise(SIGALRM);
}

int main(void) {
  size_t size = 1 << 16, page = getpagesize();
  char *stack = (char *)mmap(NULL, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) + page;
  CHECK(mprotect(stack - page, page, PROT_NONE) == 0);
  free(keep(malloc(10)));
  raise_on(stack, size, measure);
  size_t small = stack + size - reached + SPARE;
  raise_on(stack, small, does_all);
  raise_on(stack, small, opens);
  printf("%d\n", opened);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
  while (opened < 1000) free(keep(malloc(30))), close(open("/dev/null", O_RDONLY));
  setitimer(ITIMER_REAL, &(struct itimerval){{0, 0}, {0, 0}}, NULL);
  planted_leak();
}
