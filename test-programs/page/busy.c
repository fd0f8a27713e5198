/* Two threads each allocate 150,000 blocks, which is more than are kept singly without --trace.
 * A block lives for 1,000 rounds, and one in a hundred for ever. With an argument, they start
 * when the input closes. */
#include "../keep.h"
#include <pthread.h>
#include <unistd.h>

static void *work(void *unused) {
  void *recent[1000] = {0};
  for (int round = 0; round < 150000; round++) {
    if (round % 100) free(recent[round % 1000]);
    recent[round % 1000] = keep(malloc(16 + round % 64));
    if (round % 500 == 0) usleep(3000);
  }
  return unused;
}

int main(int argc, char **argv) {
  pthread_t other;
  if (argc > 1) puts("ready"), fflush(stdout), getchar();
  pthread_create(&other, NULL, work, NULL);
  work(NULL);
  pthread_join(other, NULL);
  puts("done"), fflush(stdout);
}
