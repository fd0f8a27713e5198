/* A tool that loses a little once. Its argument adds one more habit. */
#include "../keep.h"
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 300, POOL = 200 };
static void *volatile list;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static NOINLINE void set_up(void) { keep(malloc(32)); }

static NOINLINE void remember(size_t size) {
  void **node = memset(malloc(size), 1, size);
  *node = list;
  list = node;
}

static NOINLINE void forget(void) { keep(malloc(30000)); }

int main(int count, char **arguments) {
  const char *habit = count > 1 ? arguments[1] : "";
  set_up();
  int pool[POOL], input = -1;
  if (!strcmp(habit, "read")) CHECK((input = open(arguments[2], O_RDONLY)) >= 0);
  for (int i = 0; i < POOL && !strcmp(habit, "pool"); i++) pool[i] = open("/dev/null", O_RDONLY);
  puts("ready");
  fflush(stdout);
  int rounds = !*habit ? 0 : !strcmp(habit, "brief") ? ROUNDS / 2 : !strcmp(habit, "pool") ? 100 * ROUNDS : ROUNDS;
  double start = now();
  /* A round is due every 10 ms, however busy the machine is. */
  for (int round = 0; round < rounds; round++) {
    char line[64];
    if (input >= 0) CHECK(read(input, line, sizeof line) > 0);
    if (!strcmp(habit, "forget")) {
      forget();
    } else if (!strcmp(habit, "trickle")) {
      remember(400);
    } else if (strcmp(habit, "pool")) {
      remember(100000);
    } else if (round % 2) {
      int *oldest = &pool[round / 2 % POOL], next = open("/dev/null", O_RDONLY);
      close(*oldest);
      *oldest = next;
      free(keep(malloc(1)));
    }
    while (now() - start < (round + 1) * 0.01)
      if (strcmp(habit, "write")) usleep(9000);
  }
  int output = strcmp(habit, "write") && strcmp(habit, "save") ? -1 : creat(arguments[2], 0600);
  for (void **node = list; node && output >= 0; node = *node) CHECK(write(output, node, 50000) > 0);
  clear_stack();
}
