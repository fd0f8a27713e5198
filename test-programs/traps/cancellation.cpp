// Threads are cancelled inside hooked functions. Each must unwind through the hook, and run its destructors.
#include "../keep.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static int listener, spare;
static pthread_t sleeper;

struct Guard {
  const char *name;
  void *block = malloc(70);
  ~Guard() { puts(name), free(block); }
};

static const struct Call {
  const char *name;
  void (*make)();
} calls[] = {
    {"open", [] { open("fifo", O_RDONLY); }},
    {"openat", [] { openat(AT_FDCWD, "fifo", O_RDONLY); }},
    {"accept", [] { accept(listener, nullptr, nullptr); }},
    {"accept4", [] { accept4(listener, nullptr, nullptr, 0); }},
    {"close", [] { pthread_cancel(pthread_self()), close(spare); }},
    {"pthread_join", [] { pthread_join(sleeper, nullptr); }},
};

static void *cancelled(void *call) {
  Guard guard{static_cast<Call *>(call)->name};
  static_cast<Call *>(call)->make();
  abort();
}

int main() {
  sockaddr unnamed{AF_UNIX, {}};
  unlink("fifo");
  listener = socket(AF_UNIX, SOCK_STREAM, 0), spare = dup(1);
  CHECK(mkfifo("fifo", 0600) == 0 && bind(listener, &unnamed, sizeof unnamed.sa_family) == 0 && listen(listener, 1) == 0);
  CHECK(pthread_create(&sleeper, nullptr, [](void *) -> void * { for (;;) pause(); }, nullptr) == 0);
  // Once with the request already there, as a rule, and once while the call waits.
  for (int delay : (int[]){0, 20000})
    for (const Call &call : calls) {
      pthread_t thread;
      void *result;
      CHECK(pthread_create(&thread, nullptr, cancelled, const_cast<Call *>(&call)) == 0);
      usleep(delay), pthread_cancel(thread);
      CHECK(pthread_join(thread, &result) == 0 && result == PTHREAD_CANCELED);
    }
  CHECK(pthread_cancel(sleeper) == 0 && pthread_join(sleeper, nullptr) == 0);
  planted_leak();
}
