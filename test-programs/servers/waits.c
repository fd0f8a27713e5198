/* One thread, blocked in the call that its argument names until its input closes. It says if the
 * call is cut short. Then it loads ./late.so, which leaks. */
#include "../keep.h"
#include <dlfcn.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  int watcher = epoll_create1(0);
  struct epoll_event event = {.events = EPOLLIN};
  CHECK(argc == 2 && epoll_ctl(watcher, EPOLL_CTL_ADD, 0, &event) == 0);
  puts("ready"), fflush(stdout);
  if (!strcmp(argv[1], "epoll")) CHECK(epoll_wait(watcher, &event, 1, -1) == 1);
  if (!strcmp(argv[1], "poll")) CHECK(poll(&(struct pollfd){0, POLLIN, 0}, 1, 600000) == 1);
  if (!strcmp(argv[1], "read")) CHECK(read(0, &event, 1) == 0);
  CHECK(waitpid(-1, NULL, WNOHANG | __WALL) == -1 && dup(0) == watcher + 1);
  planted_leak();
  void *library = dlopen("./late.so", RTLD_LAZY);
  if (library) ((void (*)(void))dlsym(library, "work"))();
  puts("closed");
  return 6;
}
