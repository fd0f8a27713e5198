/* The only pointers are in the kernel. */
#include "held.h"
#include <liburing.h>
#include <linux/aio_abi.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <time.h>

static void in_epoll(int drops) {
  int set = epoll_create1(0);
  for (uint64_t i = 0; i < COUNT; i++) {
    /* Every other one has a tag above its address. */
    struct epoll_event event = {EPOLLIN, {.u64 = (uintptr_t)make(SIZE) | i % 2 << 48}};
    CHECK(!epoll_ctl(set, EPOLL_CTL_ADD, eventfd(0, 0), &event));
  }
  if (drops) close(set);
}

static void in_timers(int drops) {
  for (int i = 0; i < COUNT; i++) {
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM, .sigev_value.sival_ptr = make(SIZE)};
    CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
    if (drops) timer_delete(timer);
  }
}

static void as_a_signal_stack(int drops) {
  CHECK(!sigaltstack(&(stack_t){.ss_sp = make(COUNT * SIZE), .ss_size = COUNT * SIZE}, NULL));
  if (drops) CHECK(!sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL));
}

/* The ring is small, so the requests overwrite each other there. */
static void in_a_ring(int drops) {
  static struct io_uring ring;
  int never = eventfd(0, 0);
  CHECK(!io_uring_queue_init(4, &ring, 0));
  for (int i = 0; i < COUNT; i++) {
    struct io_uring_sqe *request = io_uring_get_sqe(&ring);
    io_uring_prep_poll_add(request, never, POLLIN);
    io_uring_sqe_set_data(request, make(SIZE));
    CHECK(io_uring_submit(&ring) == 1);
  }
  if (drops) io_uring_queue_exit(&ring);
}

static void in_asynchronous_requests(int drops) {
  aio_context_t context = 0;
  int never = eventfd(0, 0);
  CHECK(!syscall(SYS_io_setup, COUNT, &context));
  for (int i = 0; i < COUNT; i++) {
    struct iocb request = {.aio_data = (uintptr_t)make(SIZE), .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = never, .aio_buf = POLLIN};
    CHECK(syscall(SYS_io_submit, context, 1, &(struct iocb *){&request}) == 1);
  }
  if (drops) CHECK(!syscall(SYS_io_destroy, context));
}

static void in_a_pipe(int drops) {
  int ends[2];
  CHECK(!pipe(ends));
  for (int i = 0; i < COUNT; i++) CHECK(write(ends[1], &(void *){make(SIZE)}, sizeof(void *)) > 0);
  if (drops) close(ends[0]), close(ends[1]);
}

int main(int argc, char **argv) {
  static const struct way ways[] = {{"epoll", in_epoll}, {"timers", in_timers}, {"signal-stack", as_a_signal_stack},
                                    {"ring", in_a_ring}, {"aio", in_asynchronous_requests}, {"pipe", in_a_pipe}, {0}};
  return hold_and_wait(ways, argc, argv);
}
