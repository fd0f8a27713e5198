/* Calls that wait until a descriptor is ready, some of them under a temporary signal mask. */
#include "calls.h"
#include "raw_syscall.h"
#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>

/* Headers before Linux 5.11 lack it. It has this number on every CPU. */
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif

struct polling {
  struct epoll_event event;
  struct pollfd entry;
  fd_set readable;
  /* The kernel writes the time that is left into these. */
  struct timespec left;
  struct timeval left_of_select;
};

/* The opposite of the thread's own mask. So the call's signal gets in only while this one holds. */
static long temporary_mask(struct call *call) {
  kernel_sigset mask = SIGNAL_BIT(INTERRUPTING_SIGNAL);
  call->signal = BLOCKED_SIGNAL;
  return (long)constant(call, &mask, sizeof mask);
}

static struct polling *open_polling(struct call *call) {
  struct polling *polling = zeroed(sizeof *polling);
  open_pipe_to_read(call);
  polling->entry = (struct pollfd){.fd = call->near, .events = POLLIN};
  CHECK(call->near < FD_SETSIZE);
  FD_SET(call->near, &polling->readable);
  polling->left = call->timeout;
  TIMESPEC_TO_TIMEVAL(&polling->left_of_select, &call->timeout);
  return call->state = polling;
}

static long if_timed(const struct call *call, void *timeout) { return has_timeout(call) ? (long)timeout : 0; }

static void note_time_left(struct call *call, struct timespec left) {
  bool is_none = left.tv_sec == 0 && left.tv_nsec == 0;
  bool is_all = left.tv_sec == call->timeout.tv_sec && left.tv_nsec == call->timeout.tv_nsec;
  if (has_timeout(call)) note(call->notes, " time_left=%s", is_none ? "none" : is_all ? "all" : "some");
}

static void open_epoll(struct call *call) {
  open_polling(call);
  struct epoll_event interest = {.events = EPOLLIN, .data.u64 = 0xfeed};
  call->other = epoll_create1(0);
  CHECK(epoll_ctl(call->other, EPOLL_CTL_ADD, call->near, &interest) == 0);
}

static struct epoll_event *event_of(struct call *call) { return &((struct polling *)call->state)->event; }

static void epoll_wait_through_library(struct call *call) {
  set_library_result(call, epoll_wait(call->other, event_of(call), 1, timeout_in_milliseconds(call)));
}

static void prepare_epoll_pwait(struct call *call) {
  open_epoll(call);
  set_syscall(call, SYS_epoll_pwait, call->other, (long)event_of(call), 1, timeout_in_milliseconds(call),
              temporary_mask(call), sizeof(kernel_sigset));
}

static void prepare_epoll_pwait2(struct call *call) {
  open_epoll(call);
  set_syscall(call, SYS_epoll_pwait2, call->other, (long)event_of(call), 1, (long)relative_timeout(call),
              temporary_mask(call), sizeof(kernel_sigset));
}

static void inspect_epoll(struct call *call) {
  note(call->notes, " event=%x:%lx", event_of(call)->events, event_of(call)->data.u64);
}

static void prepare_ppoll(struct call *call) {
  struct polling *polling = open_polling(call);
  set_syscall(call, SYS_ppoll, (long)&polling->entry, 1, if_timed(call, &polling->left), temporary_mask(call),
              sizeof(kernel_sigset));
}

static void inspect_poll(struct call *call) {
  const struct polling *polling = call->state;
  note(call->notes, " events=%x", polling->entry.revents);
  if (call->number == SYS_ppoll) note_time_left(call, polling->left);
}

/* The temporary mask holds this signal back, so its handler must run only after the call. */
static void send_held_signal(struct call *call) {
  static bool was_sent;
  if (!was_sent) send_signal(call, INTERRUPTING_SIGNAL);
  was_sent = true;
}

static void prepare_pselect(struct call *call) {
  struct polling *polling = open_polling(call);
  long mask_and_size[] = {temporary_mask(call), sizeof(kernel_sigset)};
  set_syscall(call, SYS_pselect6, call->near + 1, (long)&polling->readable, 0, 0,
              if_timed(call, &polling->left), (long)constant(call, mask_and_size, sizeof mask_and_size));
}

static void inspect_pselect(struct call *call) {
  const struct polling *polling = call->state;
  note(call->notes, " readable=%d", FD_ISSET(call->near, &polling->readable));
  note_time_left(call, polling->left);
}

/* aarch64 has only the newer forms of these three. */
#ifdef __x86_64__
static void prepare_epoll_wait(struct call *call) {
  open_epoll(call);
  set_syscall(call, SYS_epoll_wait, call->other, (long)event_of(call), 1, timeout_in_milliseconds(call));
}

static void prepare_poll(struct call *call) {
  set_syscall(call, SYS_poll, (long)&open_polling(call)->entry, 1, timeout_in_milliseconds(call));
}

static void prepare_select(struct call *call) {
  struct polling *polling = open_polling(call);
  set_syscall(call, SYS_select, call->near + 1, (long)&polling->readable, 0, 0,
              if_timed(call, &polling->left_of_select));
}

static void inspect_select(struct call *call) {
  struct polling *polling = call->state;
  TIMEVAL_TO_TIMESPEC(&polling->left_of_select, &polling->left);
  inspect_pselect(call);
}
#endif

#define POLLS(inspection) .release = feed_the_rest, .inspect = inspection

const struct kind polling_kinds[] = {
#ifdef __x86_64__
    {"epoll_wait", prepare_epoll_wait, TIMED_OR_NOT | SIGNALLED, POLLS(inspect_epoll)},
    {"poll", prepare_poll, TIMED_OR_NOT | SIGNALLED, POLLS(inspect_poll)},
    {"select", prepare_select, TIMED_OR_NOT, POLLS(inspect_select)},
#endif
    {"libc_epoll_wait", open_epoll, RELEASED | EXPIRES, POLLS(inspect_epoll),
     .make = epoll_wait_through_library},
    {"epoll_pwait", prepare_epoll_pwait, TIMED_OR_NOT | SIGNALLED, POLLS(inspect_epoll)},
    {"epoll_pwait2", prepare_epoll_pwait2, TIMED_OR_NOT, POLLS(inspect_epoll)},
    {"ppoll", prepare_ppoll, TIMED_OR_NOT | SIGNALLED, POLLS(inspect_poll)},
    {"ppoll_holding_signal", prepare_ppoll, RELEASED, POLLS(inspect_poll), .takes_signal = true,
     .while_blocked = send_held_signal},
    {"pselect", prepare_pselect, TIMED_OR_NOT | SIGNALLED, POLLS(inspect_pselect)},
    {0},
};
