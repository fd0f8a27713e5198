/* Tells LeakSanitizer, if it is there, of three leaks that it means to have. The fourth is a mistake. */
#include "../keep.h"

__attribute__((weak)) void __lsan_ignore_object(const void *), __lsan_disable(void), __lsan_enable(void);

const char *__lsan_default_suppressions(void) { return "leak:suppressed_leak\n"; }

static NOINLINE void suppressed_leak(void) { keep(malloc(700)); }

static NOINLINE void ignored_leak(void) {
  char **block = keep(malloc(800));
  *block = malloc(80);
  if (__lsan_ignore_object) __lsan_ignore_object(block + 1);
}

static NOINLINE void unchecked_leak(void) {
  if (__lsan_disable) __lsan_disable();
  keep(malloc(900));
  if (__lsan_enable) __lsan_enable();
}

int main(void) {
  for (volatile int i = 0; i < 200000; i++) free(keep(malloc(10)));
  for (volatile int i = 0; i < 2; i++) suppressed_leak(), ignored_leak(), unchecked_leak();
  planted_leak();
  clear_stack();
}
