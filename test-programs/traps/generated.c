/* Generated code, which has no unwind data, calls malloc. One of its operands alone holds a block. */
#include "../keep.h"
#include <sys/mman.h>

static unsigned char *code;

static void emit(const char *opcode, size_t len, void *operand) {
  memcpy(code, opcode, len), code += len;
  if (operand) memcpy(code, &operand, 8), code += 8;
}

static NOINLINE void generate(void) {
  emit("\x50\x48\xb9", 3, calloc(1, 48)); /* push rax; movabs rcx, block */
  emit("\x48\xb8", 2, malloc);            /* movabs rax, malloc */
  emit("\xff\xd0\x59\xc3", 4, NULL);      /* call rax; pop rcx; ret */
}

int main(void) {
  code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void *(*allocate)(size_t) = (void *(*)(size_t))code;
  generate();
  for (int i = 0; i < 10; i++) free(allocate(500));
  planted_leak(), clear_stack();
}
