/* A thread waits in a call that a stop would interrupt, and would say so. */
#include "../keep.h"
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

static void *waiter(void *unused) {
  struct epoll_event event;
  epoll_wait(epoll_create1(0), &event, 1, -1);
  _exit(write(1, "interrupted\n", 12));
  return unused;
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, waiter, NULL);
  usleep(50000);
  planted_leak();
  pthread_exit((pthread_create(&thread, NULL, (void *(*)(void *))(void *)exit, (void *)7), NULL));
}
