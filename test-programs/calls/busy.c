/* Calls that never block, but give up half way if a signal or a stop is pending. */
#include "calls.h"
#include "raw_syscall.h"

/* So long that the thread is almost always inside the call. */
#define LARGE (1024 * KIB)

static void prepare_device_read(struct call *call, const char *path) {
  call->near = open(path, O_RDONLY);
  CHECK(call->near >= 0);
  set_syscall(call, SYS_read, call->near, (long)zeroed(LARGE), LARGE);
}

static void prepare_zero(struct call *call) { prepare_device_read(call, "/dev/zero"); }

static void prepare_urandom(struct call *call) { prepare_device_read(call, "/dev/urandom"); }

static void prepare_getrandom(struct call *call) {
  set_syscall(call, SYS_getrandom, (long)zeroed(LARGE), LARGE);
}

/* The result is the number of calls that did not return their whole length. */
static void count_short_results(struct call *call) {
  while (!call->is_released) {
    struct syscall_outcome outcome = raw_syscall(call->number, call->arguments);
    call->result += outcome.result != LARGE;
    call->changed_registers |= outcome.changed_registers;
  }
}

#define REPEATS .make = count_short_results, .never_blocks = true, .keeps_progress = true

const struct kind busy_kinds[] = {
    {"read_zero", prepare_zero, RELEASED, REPEATS},
    {"read_urandom", prepare_urandom, RELEASED, REPEATS},
    {"getrandom", prepare_getrandom, RELEASED, REPEATS},
    {"rseq", prepare_rseq, RELEASED, .make = spin_in_rseq, .while_blocked = witness_rseq_stops,
     .inspect = inspect_rseq, .never_blocks = true, .keeps_progress = true},
    {0},
};
