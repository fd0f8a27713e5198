/* Futexes, and the C library's waits that are built on them. */
#include "calls.h"
#include <linux/futex.h>
#include <semaphore.h>

/* Headers before Linux 5.16 lack futex_waitv. It has this number on every CPU. */
#ifndef SYS_futex_waitv
#define SYS_futex_waitv 449
#endif
#define WORD_OF_32_BITS 2

struct awaited_word {
  uint64_t value;
  uint64_t address;
  uint32_t flags;
  uint32_t reserved;
};

struct waiting {
  atomic_uint word;
  atomic_uint idle_word;
  pthread_mutex_t mutex;
  pthread_cond_t condition;
  sem_t semaphore;
  const struct timespec *deadline;
};

static struct waiting *open_waiting(struct call *call) {
  return call->state = shared_memory(sizeof(struct waiting));
}

/* The option is the operation. */
static void prepare_wait(struct call *call) {
  set_syscall(call, SYS_futex, (long)&open_waiting(call)->word, call->kind->option, 0,
              (long)relative_timeout(call));
}

static void prepare_bitset_wait(struct call *call) {
  set_syscall(call, SYS_futex, (long)&open_waiting(call)->word, FUTEX_WAIT_BITSET, 0,
              (long)absolute_timeout(call, CLOCK_MONOTONIC), 0, FUTEX_BITSET_MATCH_ANY);
}

static void prepare_waitv(struct call *call) {
  struct waiting *waiting = open_waiting(call);
  struct awaited_word words[] = {{.address = (long)&waiting->idle_word, .flags = WORD_OF_32_BITS},
                                 {.address = (long)&waiting->word, .flags = WORD_OF_32_BITS}};
  set_syscall(call, SYS_futex_waitv, (long)constant(call, words, sizeof words), 2, 0,
              (long)absolute_timeout(call, CLOCK_MONOTONIC), CLOCK_MONOTONIC);
}

/* The word never changes, or a waiter that is just restarting would get EAGAIN. So this tries until it
 * has woken the waiter. */
static void wake(struct call *call) {
  struct waiting *waiting = call->state;
  int64_t deadline = now() + PATIENCE;
  while (call->stage == BEGUN && now() < deadline) {
    if (syscall(SYS_futex, &waiting->word, FUTEX_WAKE, 1) == 1) return;
    usleep(500);
  }
}

/* A wake-up that nobody sent has the same result as a real one. */
static void inspect_wait(struct call *call) {
  if (call->ending != EXPIRES) note(call->notes, " spurious=%s", call->is_released ? "no" : "YES");
}

static void prepare_lock_pi(struct call *call) {
  set_syscall(call, SYS_futex, (long)&open_waiting(call)->word, FUTEX_LOCK_PI, 0,
              (long)absolute_timeout(call, CLOCK_REALTIME));
}

static void hold_pi(struct call *call) { ((struct waiting *)call->state)->word = gettid(); }

static void unlock_pi(struct call *call) {
  syscall(SYS_futex, &((struct waiting *)call->state)->word, FUTEX_UNLOCK_PI);
}

static void inspect_pi(struct call *call) {
  const struct waiting *waiting = call->state;
  note(call->notes, " owns=%d", (pid_t)(waiting->word & FUTEX_TID_MASK) == call->thread);
}

static void prepare_condition(struct call *call) {
  struct waiting *waiting = open_waiting(call);
  pthread_mutexattr_t shared_mutex;
  pthread_mutexattr_init(&shared_mutex);
  pthread_mutexattr_setpshared(&shared_mutex, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(&waiting->mutex, &shared_mutex);
  pthread_condattr_t shared_condition;
  pthread_condattr_init(&shared_condition);
  pthread_condattr_setpshared(&shared_condition, PTHREAD_PROCESS_SHARED);
  pthread_cond_init(&waiting->condition, &shared_condition);
  waiting->deadline = absolute_timeout(call, CLOCK_REALTIME);
}

static void wait_for_condition(struct call *call) {
  struct waiting *waiting = call->state;
  pthread_mutex_t *mutex = &waiting->mutex;
  pthread_cond_t *condition = &waiting->condition;
  pthread_mutex_lock(mutex);
  if (waiting->deadline) call->result = -pthread_cond_timedwait(condition, mutex, waiting->deadline);
  else call->result = -pthread_cond_wait(condition, mutex);
  pthread_mutex_unlock(mutex);
}

static void signal_condition(struct call *call) {
  pthread_cond_signal(&((struct waiting *)call->state)->condition);
}

static void prepare_semaphore(struct call *call) {
  struct waiting *waiting = open_waiting(call);
  CHECK(sem_init(&waiting->semaphore, true, 0) == 0);
  waiting->deadline = absolute_timeout(call, CLOCK_REALTIME);
}

static void wait_for_semaphore(struct call *call) {
  struct waiting *waiting = call->state;
  if (waiting->deadline) set_library_result(call, sem_timedwait(&waiting->semaphore, waiting->deadline));
  else set_library_result(call, sem_wait(&waiting->semaphore));
}

static void post_semaphore(struct call *call) { sem_post(&((struct waiting *)call->state)->semaphore); }

#define WOKEN .release = wake, .inspect = inspect_wait

const struct kind futex_kinds[] = {
    {"futex_wait", prepare_wait, TIMED_OR_NOT | SIGNALLED | RESTARTED, FUTEX_WAIT, WOKEN},
    /* The peer cannot wake a private futex. */
    {"futex_wait_private", prepare_wait, EXPIRES | SIGNALLED, .option = FUTEX_WAIT_PRIVATE},
    {"futex_wait_bitset", prepare_bitset_wait, IN_TIME | EXPIRES, WOKEN},
    {"futex_waitv", prepare_waitv, TIMED_OR_NOT, WOKEN},
    {"futex_lock_pi", prepare_lock_pi, TIMED_OR_NOT, .hold = hold_pi, .release = unlock_pi,
     .inspect = inspect_pi},
    {"pthread_cond_wait", prepare_condition, TIMED_OR_NOT, .make = wait_for_condition,
     .release = signal_condition, .inspect = inspect_wait},
    {"sem_wait", prepare_semaphore, TIMED_OR_NOT | SIGNALLED, .make = wait_for_semaphore,
     .release = post_semaphore},
    {0},
};
