/* A server with three workers from its start, of which one is a grandchild, and a helper that is another
 * program. Each worker loses a block at each turn. All end when the input does. With an argument, the main
 * thread ends at once, and the server works alone. */
#include "../keep.h"
#include <poll.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static NOINLINE void serve(void) { keep(malloc(1000)); }

static void *work(void *unused) {
  while (poll(&(struct pollfd){.events = POLLIN}, 1, 10) <= 0) serve(), clear_stack();
  while (wait(NULL) > 0) continue;
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t thread;
  int started[2];
  CHECK(!pipe(started));
  if (argc > 1) CHECK(!pthread_create(&thread, NULL, work, NULL));
  for (int child = 0; child < 3 && argc == 1; child++) {
    if (fork()) continue;
    if (child == 0) CHECK(fork() >= 0);
    close(started[1]);
    if (child == 2) execlp("cat", "cat", NULL);
    return work(NULL), 0;
  }
  close(started[1]);
  CHECK(read(started[0], &thread, 1) == 0);
  puts("ready"), fflush(stdout);
  if (argc > 1) pthread_exit(NULL);
  while (wait(NULL) > 0) continue;
  puts("closed");
}
