/* An allocator in the executable whose string functions do not go through its malloc, as in mimalloc. */
#define _GNU_SOURCE
#include <sys/mman.h>

#include "../keep.h"

#define HOOKABLE __attribute__((noipa, patchable_function_entry(5)))

static HOOKABLE void *carve(size_t size) {
  static char *next;
  if (!next) next = mmap(NULL, 1 << 24, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  size_t *block = (size_t *)next + 2;
  block[-1] = size;
  next += (size + 47) & ~(size_t)15;
  return block;
}

static char *copy(const char *text, size_t length) { return memcpy(carve(length + 1), text, length); }

HOOKABLE void *malloc(size_t size) { return carve(size); }
HOOKABLE void *calloc(size_t count, size_t size) { return carve(count * size); }
HOOKABLE void free(void *block) { keep(block); }
HOOKABLE void *realloc(void *old, size_t size) {
  size_t had = old ? ((size_t *)old)[-1] : 0;
  return memcpy(carve(size), old, had < size ? had : size);
}
HOOKABLE char *strdup(const char *text) { return copy(text, strlen(text)); }
HOOKABLE char *strndup(const char *text, size_t most) { return copy(text, strnlen(text, most)); }
HOOKABLE char *realpath(const char *path, char *buffer) { return buffer ? strcpy(buffer, path) : copy(path, strlen(path)); }

static NOINLINE void by_strdup(void) { CHECK(!strcmp(strdup("a line of text"), "a line of text")); }
static NOINLINE void by_strndup(void) { CHECK(!strcmp(strndup("a line of text", 9), "a line of")); }
static NOINLINE void by_realpath(void) { CHECK(!strcmp(realpath("/usr", NULL), "/usr")); }

int main(void) {
  char buffer[4096];
  for (int i = 0; i < 10; i++) {
    by_strdup();
    by_strndup();
    by_realpath();
    free(strdup("freed"));
    CHECK(realpath("/usr", buffer) == buffer);
  }
  clear_stack();
}
