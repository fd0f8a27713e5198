/* Forks a worker for each request, until its input closes. Each worker leaks. */
#include "../keep.h"
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
  puts("ready"), fflush(stdout);
  for (struct pollfd input = {0, POLLIN}; poll(&input, 1, 50) <= 0;) {
    int status;
    if (fork() == 0) planted_leak(), clear_stack(), exit(0);
    CHECK(wait(&status) > 0 && status == 0);
  }
  puts("closed");
}
