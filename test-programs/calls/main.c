/* Makes blocking calls and prints one line for each, which must not depend on whether anything stopped
 * the process meanwhile.
 *
 *   gcc -O2 -pthread *.c -o program
 *   program --list                          names the calls, and marks those that keep partial progress
 *   program STACK all [MILLISECONDS]        makes every call at once, each in a thread of its own
 *   program STACK CALL [MILLISECONDS]       makes one call, in a process that has no other thread
 *
 * STACK is one of `stack_names`. MILLISECONDS is the timeout of the calls that expire.
 *
 * A forked peer holds the other end of every call, and talks to whoever drives the program:
 *   1. It prints "ready PID" when all calls are blocked. PID is the process that makes them.
 *   2. It answers each line of input with "expiring N": how many calls have yet to end by themselves.
 *   3. At the end of the input it releases the calls, and prints their lines.
 *
 * A word in capitals in a line is harm that shows without any comparison. */
#include "calls.h"
#include <sys/wait.h>

#define MOST_CALLS 256

static struct call *calls;
static int call_count;
static enum stack stack;

static const char *suffix_of(enum ending ending) {
  switch (ending) {
    case IN_TIME: return "+timeout";
    case EXPIRES: return "+expiry";
    case SIGNALLED: return "+signal";
    case RESTARTED: return "+restart";
    default: return "";
  }
}

static void select_endings(const struct kind *kind, const char *wanted) {
  for (enum ending ending = RELEASED; ending <= RESTARTED; ending *= 2) {
    if (!(kind->endings & ending)) continue;
    CHECK(call_count < MOST_CALLS);
    struct call *call = &calls[call_count];
    call->kind = kind;
    call->ending = ending;
    snprintf(call->name, sizeof call->name, "%s%s", kind->name, suffix_of(ending));
    if (!strcmp(wanted, "all") || !strcmp(wanted, call->name)) call_count++;
  }
}

static void select_calls(const char *wanted) {
  const struct kind *lists[] = {pipe_kinds,  socket_kinds, polling_kinds, timer_and_signal_kinds,
                                futex_kinds, ring_kinds,   busy_kinds,    ipc_kinds};
  calls = shared_memory(MOST_CALLS * sizeof *calls);
  for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
    for (const struct kind *kind = lists[i]; kind->name; kind++) select_endings(kind, wanted);
}

static int list_calls(void) {
  select_calls("all");
  for (int i = 0; i < call_count; i++)
    printf("%s%s\n", calls[i].name, calls[i].kind->keeps_progress ? " keeps-progress" : "");
  return 0;
}

static void *make_and_inspect(void *argument) {
  struct call *call = argument;
  if (!call->is_unsupported) make_on_chosen_stack(call);
  inspect_call(call);
  return NULL;
}

static void make_all_at_once(void) {
  static pthread_t threads[MOST_CALLS];
  for (int i = 0; i < call_count; i++) start_thread(&threads[i], make_and_inspect, &calls[i]);
  for (int i = 0; i < call_count; i++) pthread_join(threads[i], NULL);
}

static int exit_code_of(pid_t child) {
  int status;
  CHECK(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static int run_calls(void) {
  for (int i = 0; i < call_count; i++) {
    prepare_call(&calls[i]);
    if (stack == MAIN_FIBER) calls[i].canary = alloca(room_on_main_stack(&calls[i]));
  }
  pid_t peer = start_peer(calls, call_count, stack_names[stack]);
  if (call_count == 1) make_and_inspect(calls);
  else make_all_at_once();
  return exit_code_of(peer);
}

static int usage(void) {
  fputs("usage: program --list\n       program STACK all|CALL [MILLISECONDS]\nstacks:", stderr);
  for (int i = 0; i < STACK_COUNT; i++) fprintf(stderr, " %s", stack_names[i]);
  fputs("\n", stderr);
  return 2;
}

int main(int count, char **arguments) {
  if (count == 2 && !strcmp(arguments[1], "--list")) return list_calls();
  if (count != 3 && count != 4) return usage();
  while (stack < STACK_COUNT && strcmp(arguments[1], stack_names[stack])) stack++;
  select_calls(arguments[2]);
  if (count == 4) expiry = atol(arguments[3]) * MILLISECOND;
  if (stack == STACK_COUNT || call_count == 0 || expiry <= 0) return usage();

  install_handlers();
  choose_stacks(stack, call_count);
  return run_calls();
}
