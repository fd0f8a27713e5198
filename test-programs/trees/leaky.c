/* Preloaded into a server: a process that was forked loses blocks each time it reads from a client. */
#include "../keep.h"
#include <sys/socket.h>
#include <unistd.h>

static pid_t first;

static __attribute__((constructor)) void start(void) { first = getpid(); }

ssize_t recv(int socket, void *buffer, size_t len, int flags) {
  if (getpid() != first) planted_leak();
  return recvfrom(socket, buffer, len, flags, NULL, NULL);
}
