/* A wild write into the ledger, between two stretches of ordinary work. The arguments are its offset,
 * its length and its byte; a byte above 255 seeds random ones. */
#include "../keep.h"
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static void *allocate(void *unused) {
  for (int i = 0; i < 100; i++) free(keep(realloc(malloc(i), 500)));
  return unused;
}

static NOINLINE void work(void) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, allocate, NULL) == 0 && pthread_join(thread, NULL) == 0);
  close(open("/dev/null", O_RDONLY));
  munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  pid_t child = fork();
  if (!child) allocate(NULL), _exit(0);
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0 && system("exit 0") == 0);
  allocate(NULL);
}

static NOINLINE void scribble(size_t offset, size_t len, unsigned byte) {
  char line[512];
  unsigned char *start = NULL, *end = NULL;
  FILE *maps = fopen("/proc/self/maps", "r");
  while (!start && fgets(line, sizeof line, maps))
    if (strstr(line, "unbury-ledger")) sscanf(line, "%p-%p", &start, &end);
  fclose(maps);
  CHECK(start);
  srand(byte);
  for (start += offset; len-- && start < end;) *start++ = byte > 255 ? rand() : byte;
}

int main(int argc, char **argv) {
  CHECK(argc == 4);
  work(), planted_leak();
  scribble(atol(argv[1]), atol(argv[2]), atoi(argv[3]));
  work(), clear_stack();
  puts("alive");
}
