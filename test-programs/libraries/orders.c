/* A server with two bounded caches, and a list that keeps every order unless it is "healthy". Its
 * threads only ever wait on a condition or a join. When its input closes, it loses ten ints. */
#define _GNU_SOURCE
#include "../keep.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct order {
  struct order *next;
  char text[400];
} *orders;
char *pages[2000], *names[500];

NOINLINE void take_order(void) {
  struct order *order = calloc(1, sizeof *order); /* piles up */
  order->next = orders;
  orders = order;
}

NOINLINE void render_page(int number) {
  free(pages[number % 2000]), free(names[number % 500]);
  pages[number % 2000] = memset(malloc(900 + number % 200), 'x', 900);
  CHECK(asprintf(&names[number % 500], "page %d", number) > 0);
}

NOINLINE void lose_int(int value) {
  *(int *)keep(malloc(sizeof value)) = value; /* lost */
}

static void rest(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
  struct timespec until;
  clock_gettime(CLOCK_REALTIME, &until);
  if ((until.tv_nsec += 2000000) >= 1000000000) until.tv_sec++, until.tv_nsec -= 1000000000;
  pthread_mutex_lock(&lock), pthread_cond_timedwait(&never, &lock, &until), pthread_mutex_unlock(&lock);
}

static void *serve(void *healthy) {
  char byte;
  prctl(PR_SET_NAME, "clerk");
  for (int round = 0; read(0, &byte, 1) != 0; round++, rest()) {
    if (round == 60) puts("ready"), fflush(stdout);
    for (int i = 0; i < 40; i++) render_page(round * 40 + i);
    for (int i = 0; i < 5 && !healthy; i++) take_order();
  }
  return NULL;
}

int main(int argc, char **argv) {
  pthread_t clerk;
  int ended = 0;
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  fcntl(0, F_SETFL, O_NONBLOCK);
  CHECK(pthread_create(&clerk, NULL, serve, argv[1]) == 0 && pthread_join(clerk, NULL) == 0);
  /* A scan may be under way. But unbury must reap each copy that it has made of the process. */
  pid_t copy;
  while ((copy = waitpid(-1, NULL, WNOHANG | __WALL)) != -1) usleep(1000), ended += copy > 0;
  CHECK(ended <= 1);
  for (volatile int i = 0; i < 10 && !argv[1]; i++) lose_int(i);
  clear_stack();
  puts("closed");
}
