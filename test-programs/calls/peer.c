/* The forked process that holds the other end of each call. It also prints the lines and cleans up, so
 * that both happen even if the program crashes or hangs. */
#include "calls.h"
#include <poll.h>

/* Any value will do, as long as it arrives. */
#define SIGNAL_PAYLOAD 4711

static pid_t program;
static struct call *calls;
static struct call *calls_end;

static bool program_lives(void) { return getppid() == program; }

void send_signal(struct call *call, int signal) {
  siginfo_t info = {.si_signo = signal, .si_code = SI_QUEUE};
  info.si_value.sival_int = SIGNAL_PAYLOAD;
  if (program_lives()) syscall(SYS_rt_tgsigqueueinfo, program, call->thread, signal, &info);
}

/* The letter that `ps` shows for the calling thread, or '?' if it is gone. */
char thread_state(const struct call *call) {
  char path[64];
  char status[128] = {0};
  snprintf(path, sizeof path, "/proc/%d/task/%d/stat", program, call->thread);
  int file = open(path, O_RDONLY);
  if (file < 0) return '?';
  ssize_t size = read(file, status, sizeof status - 1);
  close(file);
  const char *name_end = size > 0 ? strrchr(status, ')') : NULL;
  return name_end ? name_end[2] : '?';
}

static bool is_under_way(const struct call *call) {
  if (call->stage != BEGUN) return call->stage > BEGUN;
  return call->kind->never_blocks || thread_state(call) == 'S';
}

static bool has_handled_signal(const struct call *call) { return call->signals_handled > 0; }

static bool has_ended(const struct call *call) { return call->stage == INSPECTED; }

static bool await(bool condition(const struct call *), const struct call *call, int64_t deadline) {
  while (!condition(call)) {
    if (now() > deadline || !program_lives()) return false;
    usleep(500);
  }
  return true;
}

static bool is_expiring(const struct call *call) { return call->ending == EXPIRES && call->stage == BEGUN; }

/* Returns whether any call has such a step. */
static bool run_steps_while_blocked(void) {
  bool has_any = false;
  for (struct call *call = calls; call < calls_end; call++) {
    if (!call->kind->while_blocked || call->stage != BEGUN) continue;
    call->kind->while_blocked(call);
    has_any = true;
  }
  return has_any;
}

static void print_expiring(void) {
  int count = 0;
  for (struct call *call = calls; call < calls_end; call++) count += is_expiring(call);
  printf("expiring %d\n", count);
  fflush(stdout);
}

static void answer_until_input_ends(void) {
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  while (program_lives()) {
    int milliseconds = run_steps_while_blocked() ? 1 : 100;
    if (poll(&input, 1, milliseconds) <= 0) continue;
    char letter;
    if (TEMP_FAILURE_RETRY(read(STDIN_FILENO, &letter, 1)) <= 0) return;
    if (letter == '\n') print_expiring();
  }
}

/* A timeout that starts afresh at each stop lasts as long as the stops go on. */
static void mark_overdue_calls(void) {
  for (struct call *call = calls; call < calls_end; call++)
    call->is_overdue = is_expiring(call) && now() > call->due + expiry;
}

static void end_call(struct call *call) {
  call->is_released = true;
  if (call->stage == BEGUN && call->ending == SIGNALLED) send_signal(call, call->signal);
  if (call->stage == BEGUN && call->ending == RESTARTED) {
    send_signal(call, RESTARTING_SIGNAL);
    await(has_handled_signal, call, now() + PATIENCE);
  }
  /* Collecting makes room, which would let a sending call go on. */
  if (call->ending == SIGNALLED || call->ending == EXPIRES) await(has_ended, call, now() + expiry + PATIENCE);
  else if (call->kind->release) call->kind->release(call);
  if (call->kind->collect) call->kind->collect(call);
}

static void print_line(const struct call *call, const char *stack_name) {
  printf("%s %s", call->name, stack_name);
  if (call->is_unsupported) {
    puts(" unsupported");
  } else if (!has_ended(call)) {
    puts(" NEVER RETURNED");
  } else {
    bool failed = call->result < 0;
    printf(" result=%ld errno=%ld", failed ? -1 : call->result, failed ? -call->result : 0);
    printf(" signals=%d", call->signals_handled);
    if (call->handled_signal_too_soon) printf(" HANDLED TOO SOON");
    if (call->ending == EXPIRES) printf(" early=%s", call->is_early ? "YES" : "no");
    if (call->ending == EXPIRES) printf(" overdue=%s", call->is_overdue ? "YES" : "no");
    printf("%s%s\n", call->notes, call->peer_notes);
  }
}

static void serve(const char *stack_name) {
  int64_t deadline = now() + PATIENCE;
  for (struct call *call = calls; call < calls_end; call++)
    if (!await(is_under_way, call, deadline)) note(call->peer_notes, " NEVER BLOCKED");
  run_steps_while_blocked();
  printf("ready %d\n", program);
  fflush(stdout);

  answer_until_input_ends();
  mark_overdue_calls();
  /* The busy calls go first, so that they leave the CPU to the rest. */
  for (struct call *call = calls; call < calls_end; call++) call->is_released = call->kind->never_blocks;
  for (struct call *call = calls; call < calls_end; call++)
    if (!call->is_unsupported && program_lives()) end_call(call);

  bool all_ended = true;
  deadline = now() + PATIENCE;
  for (struct call *call = calls; call < calls_end; call++) {
    all_ended &= await(has_ended, call, deadline);
    print_line(call, stack_name);
    if (call->kind->remove && !call->is_unsupported) call->kind->remove(call);
  }
  fflush(stdout);
  if (!all_ended && program_lives()) kill(program, SIGKILL);
}

/* Returns when the peer holds the locks that calls are going to wait for. */
pid_t start_peer(struct call *first, int count, const char *stack_name) {
  program = getpid();
  calls = first;
  calls_end = first + count;
  int holding[2];
  CHECK(pipe(holding) == 0);
  pid_t peer = fork();
  CHECK(peer >= 0);
  if (peer == 0) {
    /* After Ctrl-C it must still clean up. */
    signal(SIGINT, SIG_IGN);
    for (struct call *call = calls; call < calls_end; call++)
      if (call->kind->hold) call->kind->hold(call);
    close(holding[1]);
    serve(stack_name);
    _exit(0);
  }
  char nothing;
  close(holding[1]);
  CHECK(TEMP_FAILURE_RETRY(read(holding[0], &nothing, 1)) == 0);
  close(holding[0]);
  return peer;
}
