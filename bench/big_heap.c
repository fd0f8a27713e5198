/* Holds COUNT small blocks in lists behind a table, for measuring scans.
 *
 *   big_heap COUNT exit    prints the clock and exits, so that a scan at exit can be timed
 *   big_heap COUNT serve   for each line of input, prints the longest that it was held up since
 *                          the last one, and then how long a bare fork takes, in seconds */
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { BUCKETS = 1 << 16 };
void **table[BUCKETS];

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static double fork_time(void) {
  double start = now();
  pid_t child = fork();
  if (!child) _exit(0);
  double taken = now() - start;
  waitpid(child, NULL, 0);
  return taken;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  unsigned long long random = 1;
  for (long left = atol(argv[1]); left > 0; left--) {
    random = random * 6364136223846793005ULL + 1;
    void **block = calloc(1, 40);
    *block = table[random >> 48];
    table[random >> 48] = block;
  }
  printf("%f\n", now());
  fflush(stdout);
  for (char byte; *argv[2] == 's';) {
    double longest = 0, last = now();
    while (poll(&(struct pollfd){0, POLLIN, 0}, 1, 1) == 0) {
      double gap = now() - last;
      last += gap;
      if (gap > longest) longest = gap;
    }
    if (read(0, &byte, 1) != 1) break;
    printf("%f %f\n", longest, fork_time());
    fflush(stdout);
  }
}
