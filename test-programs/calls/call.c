/* What every call goes through: its arguments, its timeout, the call itself, and the checks after it. */
#include "calls.h"
#include "raw_syscall.h"
#include <stdarg.h>
#include <sys/mman.h>

#define HOUR (3600 * SECOND)
/* Some timeouts count scheduler ticks, which are up to 10 ms long, and may lose one at each end. */
#define TICK_ERROR (20 * MILLISECOND)

int64_t expiry = 2 * SECOND;
static __thread struct call *current_call;

static int64_t time_on(clockid_t clock) {
  struct timespec time = {0};
  raw_syscall(SYS_clock_gettime, (long[6]){clock, (long)&time});
  return time.tv_sec * SECOND + time.tv_nsec;
}

int64_t now(void) { return time_on(CLOCK_MONOTONIC); }

static struct timespec as_timespec(int64_t nanoseconds) {
  return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

void *shared_memory(size_t size) {
  void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

void *zeroed(size_t size) {
  void *memory = calloc(1, size);
  CHECK(memory);
  return memory;
}

/* Returns a lasting copy of `value`, which the call must leave as it is. */
void *constant(struct call *call, const void *value, size_t size) {
  void *address = memcpy(zeroed(size), value, size);
  void *copy = memcpy(zeroed(size), value, size);
  CHECK(call->constant_count < (int)(sizeof call->constants / sizeof *call->constants));
  call->constants[call->constant_count++] = (struct constant){address, copy, size};
  return address;
}

void set_arguments(struct call *call, long number, const long arguments[6]) {
  call->number = number;
  memcpy(call->arguments, arguments, sizeof call->arguments);
}

bool has_timeout(const struct call *call) { return call->ending == IN_TIME || call->ending == EXPIRES; }

static int64_t duration(const struct call *call) { return call->ending == EXPIRES ? expiry : HOUR; }

int timeout_in_milliseconds(const struct call *call) {
  return has_timeout(call) ? duration(call) / MILLISECOND : -1;
}

struct timespec *relative_timeout(struct call *call) {
  return has_timeout(call) ? constant(call, &call->timeout, sizeof call->timeout) : NULL;
}

struct timespec *absolute_timeout(struct call *call, clockid_t clock) {
  if (!has_timeout(call)) return NULL;
  call->due = now() + duration(call);
  struct timespec deadline = as_timespec(time_on(clock) + duration(call));
  return constant(call, &deadline, sizeof deadline);
}

void set_library_result(struct call *call, long result) { call->result = result < 0 ? -errno : result; }

void note(char notes[NOTES_SIZE], const char *format, ...) {
  size_t used = strlen(notes);
  va_list values;
  va_start(values, format);
  vsnprintf(notes + used, NOTES_SIZE - used, format, values);
  va_end(values);
}

static void count_signal(int signal) {
  (void)signal;
  if (!current_call) return;
  if (!current_call->is_released) current_call->handled_signal_too_soon = true;
  current_call->signals_handled++;
}

void install_handlers(void) {
  struct sigaction action = {.sa_handler = count_signal};
  sigaction(INTERRUPTING_SIGNAL, &action, NULL);
  sigaction(BLOCKED_SIGNAL, &action, NULL);
  action.sa_flags = SA_RESTART;
  sigaction(RESTARTING_SIGNAL, &action, NULL);
  /* A call that ends too soon closes its end, which must not kill the peer. */
  signal(SIGPIPE, SIG_IGN);

  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, BLOCKED_SIGNAL);
  sigprocmask(SIG_SETMASK, &blocked, NULL);
}

void prepare_call(struct call *call) {
  call->near = -1;
  call->signal = INTERRUPTING_SIGNAL;
  call->timeout = as_timespec(duration(call));
  call->kind->prepare(call);
}

static kernel_sigset signal_mask(void) {
  kernel_sigset mask = 0;
  raw_syscall(SYS_rt_sigprocmask, (long[6]){SIG_BLOCK, 0, (long)&mask, sizeof mask});
  return mask;
}

/* This runs with almost no stack left, so it keeps out of the C library. */
void make_call(struct call *call) {
  kernel_sigset mask_before = signal_mask();
  current_call = call;
  call->thread = raw_syscall(SYS_gettid, (long[6]){0}).result;
  if (!call->due) call->due = now() + duration(call);
  call->stage = BEGUN;
  if (call->kind->make) {
    call->kind->make(call);
  } else {
    struct syscall_outcome outcome = raw_syscall(call->number, call->arguments);
    call->result = outcome.result;
    call->changed_registers = outcome.changed_registers;
  }
  call->is_early = now() < call->due - TICK_ERROR;
  call->changed_mask = signal_mask() != mask_before;
  call->stage = RETURNED;
}

static bool changed_constants(const struct call *call) {
  for (int i = 0; i < call->constant_count; i++) {
    const struct constant *one = &call->constants[i];
    if (memcmp(one->address, one->copy, one->size)) return true;
  }
  return false;
}

static const char *verdict(bool is_changed) { return is_changed ? "CHANGED" : "kept"; }

void inspect_call(struct call *call) {
  if (call->result == -ENOSYS) call->is_unsupported = true;
  if (!call->is_unsupported) {
    note(call->notes, " registers=%s", verdict(call->changed_registers));
    note(call->notes, " buffers=%s", verdict(changed_constants(call)));
    note(call->notes, " mask=%s", verdict(call->changed_mask));
    if (call->inbox) note_inbox(call);
    if (call->kind->inspect) call->kind->inspect(call);
  }
  /* This tells a peer that drains the other end that nothing more will come. */
  if (call->near >= 0) close(call->near);
  call->stage = INSPECTED;
}

/* The number of a new descriptor depends on the other threads, so it is printed as 0. */
void close_new_descriptor(struct call *call) {
  if (call->result >= 0) set_library_result(call, close(call->result));
}
