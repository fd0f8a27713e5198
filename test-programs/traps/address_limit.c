/* Uses up a limited address space, allocates from new stacks while there is none, and gives it back. */
#include "../keep.h"
#include <sys/mman.h>
#include <sys/resource.h>

static NOINLINE void branch(int depth) {
  if (!depth) return free(keep(malloc(20)));
  branch(depth - 1), keep(NULL);
  branch(depth - 1), keep(NULL);
}

int main(void) {
  static void *pieces[4096];
  int count = 0;
  planted_leak(), clear_stack();
  CHECK(setrlimit(RLIMIT_AS, &(struct rlimit){2ul << 30, 2ul << 30}) == 0);
  while ((pieces[count] = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) != MAP_FAILED) count++;
  branch(16);
  printf("%d\n", count > 100);
  while (count--) munmap(pieces[count], 1 << 20);
}
