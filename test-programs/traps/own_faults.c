/* Fills its pages on demand, through userfaultfd. A scan stops the handler too, so it must not touch
 * a page that is missing. The argument says where the pages are: "shared", "private" or "heap". */
#define _GNU_SOURCE
#include "../keep.h"
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LEN = 1 << 20, LARGEST_PAGE = 64 << 10 };

static int faults;
static _Atomic int served;
static char pattern[LARGEST_PAGE] __attribute__((aligned(LARGEST_PAGE))) = {7};
char *volatile lazy;

static void *serve_faults(void *unused) {
  struct uffd_msg message;
  uint64_t page = getpagesize();
  while (read(faults, &message, sizeof message) > 0) {
    CHECK(message.event == UFFD_EVENT_PAGEFAULT);
    served++;
    struct uffdio_copy copy = {.dst = message.arg.pagefault.address & -page, .src = (uintptr_t)pattern, .len = page};
    ioctl(faults, UFFDIO_COPY, &copy);
  }
  return unused;
}

int main(int argc, char **argv) {
  faults = syscall(SYS_userfaultfd, 0);
  if (faults < 0) return puts("no userfaultfd"), 0;
  CHECK(!ioctl(faults, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}));
  int sharing = argc > 1 && !strcmp(argv[1], "shared") ? MAP_SHARED : MAP_PRIVATE;
  if (argc > 1 && !strcmp(argv[1], "heap"))
    lazy = aligned_alloc(LARGEST_PAGE, LEN);
  else
    lazy = mmap(NULL, LEN, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
  struct uffdio_register range = {.range = {(uintptr_t)lazy, LEN}, .mode = UFFDIO_REGISTER_MODE_MISSING};
  CHECK(!ioctl(faults, UFFDIO_REGISTER, &range));
  pthread_t handler;
  pthread_create(&handler, NULL, serve_faults, NULL);
  planted_leak();
  clear_stack();
  printf("ready %d\n", getpid()), fflush(stdout);
  while (getchar() != EOF) {}
  int byte = lazy[LEN / 2];
  printf("read %d after %d fault\n", byte, served);
}
