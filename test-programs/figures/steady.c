/* Keeps as many blocks as ever while it replaces them, and has idle threads, until its input ends. For each
 * line of that, it goes through all blocks once. */
#include "../keep.h"
#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#define BLOCKS 2000000

static void *blocks[BLOCKS];

static void *idle(void *unused) { return pause(), NULL; }

static void replace_all(void) {
  for (int i = 0; i < BLOCKS; i++) free(blocks[i]), blocks[i] = keep(malloc(24));
}

int main(void) {
  pthread_t thread;
  for (int i = 0; i < 16; i++) CHECK(!pthread_create(&thread, NULL, idle, NULL));
  replace_all();
  puts("ready"), fflush(stdout);
  for (char line[16]; fgets(line, sizeof line, stdin);) replace_all(), puts("done"), fflush(stdout);
  puts("closed");
}
