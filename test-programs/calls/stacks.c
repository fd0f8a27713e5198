/* The stacks that a call is made on. All but the ordinary one are nearly used up by then, so whatever
 * runs code on a stopped thread's stack hits a guard page or a canary. */
#include "calls.h"
#include <sys/resource.h>
#include <ucontext.h>

const char *const stack_names[STACK_COUNT] = {
    [ORDINARY] = "ordinary",     [SMALL] = "small",
    [HEAP_FIBER] = "heap-fiber", [MAIN_FIBER] = "main-fiber",
    [SIGNAL_STACK] = "sigaltstack",
};

#define CANARY_BYTE 0xc5
/* No call uses this signal. */
#define SWITCHING_SIGNAL SIGVTALRM

static enum stack chosen;
static size_t canary_size;
static size_t signal_frame_size;
static __thread struct call *switching_call;

/* What is left of the stack when the call is made. */
static size_t headroom(const struct call *call) {
  size_t own_frames = 1 * KIB;
  bool runs_handler = call->kind->takes_signal || call->ending == SIGNALLED || call->ending == RESTARTED;
  /* Lazy binding of a library function saves as many registers as a signal does. */
  if (runs_handler || call->kind->make) return 2 * own_frames + signal_frame_size;
  return own_frames;
}

static size_t switched_stack_size(const struct call *call) {
  size_t entry_frames = 1 * KIB + (chosen == SIGNAL_STACK ? signal_frame_size : 0);
  size_t size = entry_frames + headroom(call);
  /* sigaltstack refuses a smaller one. */
  size_t least = chosen == SIGNAL_STACK ? (size_t)MINSIGSTKSZ : 0;
  return size > least ? size : least;
}

size_t room_on_main_stack(const struct call *call) { return canary_size + switched_stack_size(call); }

static NOINLINE void make_near_limit(struct call *call, const char *limit) {
  size_t left = (char *)__builtin_frame_address(0) - limit;
  char *used_up = keep(alloca(left > headroom(call) ? left - headroom(call) : 1));
  make_call(call);
  keep(used_up);
}

static void make_on_own_small_stack(struct call *call) {
  pthread_attr_t attributes;
  void *limit;
  size_t size;
  CHECK(pthread_getattr_np(pthread_self(), &attributes) == 0);
  pthread_attr_getstack(&attributes, &limit, &size);
  pthread_attr_destroy(&attributes);
  make_near_limit(call, limit);
}

static void enter_switched_stack(void) {
  make_near_limit(switching_call, switching_call->canary + canary_size);
}

static void enter_signal_stack(int signal) {
  (void)signal;
  enter_switched_stack();
}

static void switch_by_signal(stack_t stack) {
  CHECK(sigaltstack(&stack, NULL) == 0);
  raise(SWITCHING_SIGNAL);
  CHECK(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
}

static void switch_to_fiber(stack_t stack) {
  ucontext_t scheduler;
  ucontext_t fiber;
  CHECK(getcontext(&fiber) == 0);
  fiber.uc_stack = stack;
  fiber.uc_link = &scheduler;
  makecontext(&fiber, enter_switched_stack, 0);
  CHECK(swapcontext(&scheduler, &fiber) == 0);
}

static bool is_canary_intact(const struct call *call) {
  for (size_t i = 0; i < canary_size; i++)
    if ((unsigned char)call->canary[i] != CANARY_BYTE) return false;
  return true;
}

static void make_on_switched_stack(struct call *call) {
  size_t size = switched_stack_size(call);
  if (chosen != MAIN_FIBER) call->canary = zeroed(canary_size + size);
  memset(call->canary, CANARY_BYTE, canary_size);
  stack_t stack = {.ss_sp = call->canary + canary_size, .ss_size = size};
  switching_call = call;
  if (chosen == SIGNAL_STACK) switch_by_signal(stack);
  else switch_to_fiber(stack);
  note(call->notes, " canary=%s", is_canary_intact(call) ? "kept" : "CHANGED");
}

void make_on_chosen_stack(struct call *call) {
  if (chosen == ORDINARY) make_call(call);
  else if (chosen == SMALL) make_on_own_small_stack(call);
  else make_on_switched_stack(call);
}

/* The only thread of a process is its first, whose stack ends where the limit says. The kernel maps
 * 128 KiB of it beyond the environment at the start, so a limit must be above that to have an effect. */
static void limit_main_stack(void) {
  struct rlimit limit;
  CHECK(getrlimit(RLIMIT_STACK, &limit) == 0);
  limit.rlim_cur = 512 * KIB;
  CHECK(setrlimit(RLIMIT_STACK, &limit) == 0);
}

void choose_stacks(enum stack kind, int call_count) {
  chosen = kind;
  if (kind == SMALL && call_count == 1) limit_main_stack();
  /* The canaries of all calls must fit on a main stack of 8 MiB. A single one can afford to catch a
   * write that skips far below the stack pointer. */
  canary_size = call_count == 1 ? 256 * KIB : 16 * KIB;
  signal_frame_size = sysconf(_SC_MINSIGSTKSZ);
  struct sigaction action = {.sa_handler = enter_signal_stack, .sa_flags = SA_ONSTACK};
  sigaction(SWITCHING_SIGNAL, &action, NULL);
}

void start_thread(pthread_t *thread, void *(*function)(void *), void *argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  if (chosen == SMALL) CHECK(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
  CHECK(pthread_create(thread, &attributes, function, argument) == 0);
  pthread_attr_destroy(&attributes);
}
