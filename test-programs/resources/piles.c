/* A paced server with healthy files, threads and mappings, and the one leak that its argument names. */
#include "../keep.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CHUNK = 64 << 10, ROUNDS = 400 };
static struct chunk { struct chunk *next; } *chunks;

static void *idle(void *unused) { return NULL; }
static void *detaching(void *unused) { return pthread_detach(pthread_self()), NULL; }

static NOINLINE void healthy(void) {
  int ends[2];
  pthread_t thread;
  CHECK(pipe(ends) == 0 && close(ends[0]) == 0 && fclose(fdopen(ends[1], "w")) == 0);
  CHECK(pthread_create(&thread, NULL, idle, NULL) == 0 && pthread_join(thread, NULL) == 0);
  CHECK(pthread_create(&thread, NULL, detaching, NULL) == 0);
  CHECK(munmap(mmap(NULL, CHUNK, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), CHUNK) == 0);
  free(keep(malloc(100)));
}

static NOINLINE void leak_socket(void) { CHECK(socket(AF_UNIX, SOCK_STREAM, 0) >= 0); }

static NOINLINE void leak_file(void) { CHECK(fopen("/dev/null", "r")); }

static NOINLINE void leak_thread(void) {
  pthread_t thread;
  pthread_attr_t attributes;
  CHECK(pthread_attr_init(&attributes) == 0 && pthread_attr_setstacksize(&attributes, 1 << 20) == 0);
  CHECK(pthread_create(&thread, &attributes, idle, NULL) == 0);
}

static NOINLINE void leak_pool(void) {
  struct chunk *chunk = mmap(NULL, CHUNK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  chunk->next = chunks, chunks = keep(chunk);
}

int main(int argc, char **argv) {
  printf("ready\n"), fflush(stdout);
  for (int round = 0; round < ROUNDS; round++) {
    healthy();
    if (!strcmp(argv[1], "socket")) leak_socket();
    if (!strcmp(argv[1], "file")) leak_file();
    if (!strcmp(argv[1], "thread")) leak_thread();
    if (!strcmp(argv[1], "pool")) leak_pool();
    usleep(10000);
  }
}
