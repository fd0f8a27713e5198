/* Calls that wait for a time, a counter or a signal. */
#include "calls.h"
#include "raw_syscall.h"
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>

/* A sleep needs a length even if a signal is going to end it. */
static long sleep_length(struct call *call) {
  return (long)constant(call, &call->timeout, sizeof call->timeout);
}

static long place_for_time_left(struct call *call) {
  call->state = zeroed(sizeof(struct timespec));
  return (long)call->state;
}

static void prepare_nanosleep(struct call *call) {
  set_syscall(call, SYS_nanosleep, sleep_length(call), place_for_time_left(call));
}

static void prepare_relative_sleep(struct call *call) {
  set_syscall(call, SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, sleep_length(call), place_for_time_left(call));
}

/* The time that is left has a meaning only after EINTR. */
static void inspect_sleep(struct call *call) {
  const struct timespec *left = call->state;
  bool is_some = left->tv_sec > 0 && left->tv_sec <= call->timeout.tv_sec;
  if (call->result == -EINTR) note(call->notes, " time_left=%s", is_some ? "some" : "WRONG");
}

static void prepare_absolute_sleep(struct call *call) {
  set_syscall(call, SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME,
              (long)absolute_timeout(call, CLOCK_MONOTONIC));
}

static void prepare_timerfd(struct call *call) {
  struct itimerspec once = {.it_value = *absolute_timeout(call, CLOCK_MONOTONIC)};
  call->near = timerfd_create(CLOCK_MONOTONIC, 0);
  CHECK(timerfd_settime(call->near, TFD_TIMER_ABSTIME, &once, NULL) == 0);
  set_syscall(call, SYS_read, call->near, (long)open_inbox(call), sizeof(uint64_t));
}

static void prepare_eventfd(struct call *call) {
  call->near = eventfd(0, 0);
  set_syscall(call, SYS_read, call->near, (long)open_inbox(call), sizeof(eventfd_t));
}

static void count_up(struct call *call) { CHECK(eventfd_write(call->near, 7) == 0); }

static void send_awaited_signal(struct call *call) { send_signal(call, BLOCKED_SIGNAL); }

static void prepare_signalfd(struct call *call) {
  sigset_t awaited;
  sigemptyset(&awaited);
  sigaddset(&awaited, BLOCKED_SIGNAL);
  call->near = signalfd(-1, &awaited, 0);
  call->state = zeroed(sizeof(struct signalfd_siginfo));
  set_syscall(call, SYS_read, call->near, (long)call->state, sizeof(struct signalfd_siginfo));
}

static void inspect_signalfd(struct call *call) {
  const struct signalfd_siginfo *info = call->state;
  note(call->notes, " signal=%u payload=%d", info->ssi_signo, info->ssi_int);
}

/* Without a timeout this is sigwaitinfo. */
static void prepare_sigtimedwait(struct call *call) {
  kernel_sigset awaited = SIGNAL_BIT(BLOCKED_SIGNAL);
  call->state = zeroed(sizeof(siginfo_t));
  set_syscall(call, SYS_rt_sigtimedwait, (long)constant(call, &awaited, sizeof awaited), (long)call->state,
              (long)relative_timeout(call), sizeof awaited);
}

static void inspect_siginfo(struct call *call) {
  const siginfo_t *info = call->state;
  note(call->notes, " signal=%d payload=%d", info->si_signo, info->si_value.sival_int);
}

static void prepare_sigsuspend(struct call *call) {
  kernel_sigset mask = SIGNAL_BIT(INTERRUPTING_SIGNAL);
  call->signal = BLOCKED_SIGNAL;
  set_syscall(call, SYS_rt_sigsuspend, (long)constant(call, &mask, sizeof mask), sizeof mask);
}

static void prepare_pause(struct call *call) {
#ifdef SYS_pause
  set_syscall(call, SYS_pause, 0);
#else
  set_syscall(call, SYS_ppoll, 0); /* As the C library does it. */
#endif
}

#define AWAITS_SIGNAL(inspection) .release = send_awaited_signal, .inspect = inspection

const struct kind timer_and_signal_kinds[] = {
    {"nanosleep", prepare_nanosleep, EXPIRES | SIGNALLED, .inspect = inspect_sleep},
    {"clock_nanosleep", prepare_relative_sleep, EXPIRES | SIGNALLED, .inspect = inspect_sleep},
    {"clock_nanosleep_absolute", prepare_absolute_sleep, .endings = EXPIRES},
    {"timerfd", prepare_timerfd, .endings = EXPIRES},
    {"eventfd", prepare_eventfd, RELEASED, .release = count_up},
    {"signalfd", prepare_signalfd, RELEASED, AWAITS_SIGNAL(inspect_signalfd)},
    {"sigwaitinfo", prepare_sigtimedwait, RELEASED | SIGNALLED, AWAITS_SIGNAL(inspect_siginfo)},
    {"sigtimedwait", prepare_sigtimedwait, IN_TIME | EXPIRES, AWAITS_SIGNAL(inspect_siginfo)},
    {"sigsuspend", prepare_sigsuspend, .endings = SIGNALLED},
    {"pause", prepare_pause, .endings = SIGNALLED},
    {0},
};
