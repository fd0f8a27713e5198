/* Does what each line of its input says, and answers "done", so that a test knows every count.
 *   keep N    allocates N blocks          drop N    frees the N oldest
 *   map N     makes N mappings            unmap N   unmaps the N oldest
 *   lose N    loses N blocks              spawn N   runs N children, one after another
 *   worker 1  forks a child, which takes the next lines until one says "return 1" */
#include "../keep.h"
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST = 1 << 20, BLOCK = 1000, MAPPING = 1 << 20 };

struct queue {
  void *items[MOST];
  size_t oldest, next;
} blocks, mappings;

static void *take_oldest(struct queue *queue) {
  void *item = queue->items[queue->oldest];
  queue->items[queue->oldest++] = NULL;
  return item;
}

static NOINLINE void keep_block(void) { blocks.items[blocks.next++] = keep(calloc(1, BLOCK)); }

static NOINLINE void lose_block(void) { keep(malloc(111)); }

static NOINLINE void make_mapping(void) {
  void *start = mmap(NULL, MAPPING, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  mappings.items[mappings.next++] = start;
}

static void await_success(pid_t child) {
  int status;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void spawn(void) {
  pid_t child = fork();
  if (!child) _exit(execl("/bin/true", "true", NULL));
  await_success(child);
}

int main(void) {
  char line[64], job[16];
  int count;
  /* A child shares the input, so nothing may be read ahead. */
  setvbuf(stdin, NULL, _IONBF, 0);
  setvbuf(stdout, NULL, _IONBF, 0);
  fputs("ready\n", stdout);
  while (fgets(line, sizeof line, stdin)) {
    CHECK(sscanf(line, "%15s %d", job, &count) == 2);
    while (count--) {
      if (!strcmp(job, "keep")) keep_block();
      if (!strcmp(job, "drop")) free(take_oldest(&blocks));
      if (!strcmp(job, "map")) make_mapping();
      if (!strcmp(job, "unmap")) munmap(take_oldest(&mappings), MAPPING);
      if (!strcmp(job, "lose")) lose_block();
      if (!strcmp(job, "spawn")) spawn();
      if (!strcmp(job, "return")) exit(0);
      if (!strcmp(job, "worker")) {
        pid_t child = fork();
        if (child) await_success(child);
      }
    }
    clear_stack();
    fputs("done\n", stdout);
  }
  puts("closed");
}
