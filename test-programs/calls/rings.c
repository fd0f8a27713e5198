/* Waits for completions, of io_uring and of the older aio. The request that they wait for is on a pipe. */
#include "calls.h"
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/mman.h>

#define RING_ENTRIES 4

/* A kind's option is a set of these. */
enum {
  SUBMITS = 1,    /* The call that waits also submits. */
  ONE_OF_TWO = 2, /* It waits for two completions, of which one comes at once. */
};

struct ring {
  struct io_uring_params layout;
  char *submissions;
  char *completions;
  struct io_uring_sqe *requests;
};

static int awaited_count(const struct call *call) { return call->kind->option & ONE_OF_TWO ? 2 : 1; }

/* One page holds each part of so small a ring. */
static void *map_part(int ring, off_t part) {
  void *memory = mmap(NULL, 4 * KIB, PROT_READ | PROT_WRITE, MAP_SHARED, ring, part);
  CHECK(memory != MAP_FAILED);
  return memory;
}

static void queue_request(struct ring *ring, struct io_uring_sqe request) {
  atomic_uint *tail = (void *)(ring->submissions + ring->layout.sq_off.tail);
  unsigned *order = (void *)(ring->submissions + ring->layout.sq_off.array);
  unsigned index = *tail;
  ring->requests[index] = request;
  order[index] = index;
  *tail = index + 1;
}

/* Returns whether the kernel has io_uring with timeouts, and allows it. */
static bool open_ring(struct call *call) {
  struct ring *ring = zeroed(sizeof *ring);
  call->state = ring;
  call->other = syscall(SYS_io_uring_setup, RING_ENTRIES, &ring->layout);
  if (call->other < 0 || !(ring->layout.features & IORING_FEAT_EXT_ARG)) return false;
  ring->submissions = map_part(call->other, IORING_OFF_SQ_RING);
  ring->completions = map_part(call->other, IORING_OFF_CQ_RING);
  ring->requests = map_part(call->other, IORING_OFF_SQES);
  return true;
}

static void prepare_uring(struct call *call) {
  call->is_unsupported = !open_ring(call);
  if (call->is_unsupported) return;
  open_pipe_to_read(call);
  struct io_uring_sqe reading = {
      .opcode = IORING_OP_READ, .fd = call->near, .addr = (long)open_inbox(call), .len = WANTED};
  int count = awaited_count(call);
  if (count == 2) queue_request(call->state, (struct io_uring_sqe){.opcode = IORING_OP_NOP});
  queue_request(call->state, reading);

  int to_submit = call->kind->option & SUBMITS ? count : 0;
  if (!to_submit) CHECK(syscall(SYS_io_uring_enter, call->other, count, 0, 0, NULL, 0L) == count);
  if (has_timeout(call)) {
    struct io_uring_getevents_arg extra = {.ts = (long)relative_timeout(call)};
    set_syscall(call, SYS_io_uring_enter, call->other, to_submit, count,
                IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, (long)constant(call, &extra, sizeof extra),
                sizeof extra);
  } else {
    set_syscall(call, SYS_io_uring_enter, call->other, to_submit, count, IORING_ENTER_GETEVENTS);
  }
}

/* An interrupted wait that has submitted or found anything reports success, so count what is there. */
static void inspect_uring(struct call *call) {
  const struct ring *ring = call->state;
  const atomic_uint *tail = (void *)(ring->completions + ring->layout.cq_off.tail);
  note(call->notes, " completions=%u", *tail);
}

static void submit_poll(aio_context_t context, int descriptor, int events, int label) {
  struct iocb request = {
      .aio_data = label, .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = descriptor, .aio_buf = events};
  struct iocb *requests[] = {memcpy(zeroed(sizeof request), &request, sizeof request)};
  CHECK(syscall(SYS_io_submit, context, 1L, requests) == 1);
}

static void prepare_aio(struct call *call) {
  aio_context_t context = 0;
  call->is_unsupported = syscall(SYS_io_setup, RING_ENTRIES, &context) < 0;
  if (call->is_unsupported) return;
  open_pipe_to_read(call);
  int count = awaited_count(call);
  if (count == 2) submit_poll(context, call->far, POLLOUT, 1);
  submit_poll(context, call->near, POLLIN, 2);
  call->state = zeroed(RING_ENTRIES * sizeof(struct io_event));
  set_syscall(call, SYS_io_getevents, context, count, count, (long)call->state, (long)relative_timeout(call));
}

/* The third shows a write past the end. */
static void inspect_aio(struct call *call) {
  const struct io_event *events = call->state;
  note(call->notes, " events=%llu,%llu,%llu", events[0].data, events[1].data, events[2].data);
}

#define ON_URING .release = feed_the_rest, .inspect = inspect_uring
#define ON_AIO .release = feed_the_rest, .inspect = inspect_aio

const struct kind ring_kinds[] = {
    {"io_uring_submit_and_wait", prepare_uring, TIMED_OR_NOT | SIGNALLED, SUBMITS, ON_URING,
     .keeps_progress = true},
    {"io_uring_wait", prepare_uring, TIMED_OR_NOT | SIGNALLED, ON_URING},
    {"io_uring_wait_for_2", prepare_uring, TIMED_OR_NOT, ONE_OF_TWO, ON_URING, .keeps_progress = true},
    {"io_uring_submit_and_wait_for_2", prepare_uring, RELEASED, SUBMITS | ONE_OF_TWO, ON_URING,
     .keeps_progress = true},
    {"io_getevents", prepare_aio, TIMED_OR_NOT | SIGNALLED, ON_AIO},
    {"io_getevents_for_2", prepare_aio, TIMED_OR_NOT, ONE_OF_TWO, ON_AIO, .keeps_progress = true},
    {0},
};
