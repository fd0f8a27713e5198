/* Generated code, which has no unwind data, calls malloc. One of its operands alone holds a block. */
#include "../keep.h"
#include <sys/mman.h>

static unsigned char *code;

#ifdef __aarch64__
static void emit(uint32_t instruction) { memcpy(code, &instruction, 4), code += 4; }

static void load(int target, void *value) {
  for (uint32_t part = 0; part < 4; part++) /* movz, and movk three times */
    emit((part ? 0xf2800000 : 0xd2800000) | part << 21 | (uint16_t)((uintptr_t)value >> 16 * part) << 5 | target);
}

static NOINLINE void generate(void) {
  unsigned char *start = code;
  emit(0xa9bf7bfd); /* stp x29, x30, [sp, #-16]! */
  load(2, calloc(1, 48)), load(1, malloc);
  emit(0xd63f0020), emit(0xa8c17bfd), emit(0xd65f03c0); /* blr x1; ldp x29, x30, [sp], #16; ret */
  __builtin___clear_cache((char *)start, (char *)code);
}
#else
static void emit(const char *opcode, size_t len, void *operand) {
  memcpy(code, opcode, len), code += len;
  if (operand) memcpy(code, &operand, 8), code += 8;
}

static NOINLINE void generate(void) {
  emit("\x50\x48\xb9", 3, calloc(1, 48)); /* push rax; movabs rcx, block */
  emit("\x48\xb8", 2, malloc);            /* movabs rax, malloc */
  emit("\xff\xd0\x59\xc3", 4, NULL);      /* call rax; pop rcx; ret */
}
#endif

int main(void) {
  code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  void *(*allocate)(size_t) = (void *(*)(size_t))code;
  generate();
  for (int i = 0; i < 10; i++) free(allocate(500));
  planted_leak(), clear_stack();
}
