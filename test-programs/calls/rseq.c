/* A thread that spins in a restartable sequence. After any stop it must go on at the abort handler.
 *
 * The section looks for two signs that it was resumed instead:
 *   - Its descriptor is no longer registered. The kernel clears it when it finds the thread elsewhere,
 *     as it does when a debugger runs other code on the thread.
 *   - The peer saw the thread stopped after this attempt had begun. That shows even if the descriptor
 *     was put back. */
#include "calls.h"

/* glibc registers each thread since version 2.35. */
#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>

struct attempts {
  atomic_ulong begun;        /* The section writes its attempt's number here. */
  atomic_ulong seen_stopped; /* The peer writes the number of an attempt that a stop has ended. */
  unsigned long resumed;
};

/* A `struct rseq_cs` at label 9, for a section from label 1 to label 2 with its abort handler at 4. */
#define DESCRIPTOR                      \
  ".pushsection .data.rel.ro, \"aw\"\n" \
  ".balign 32\n"                        \
  "9: .long 0, 0\n"                     \
  ".quad 1f, 2f - 1f, 4f\n"             \
  ".popsection\n"

#ifdef __x86_64__
#define SECTION                             \
  "   lea 9b(%%rip), %%rax\n"               \
  "   mov %%rax, (%[registered])\n"         \
  "1: mov %[attempt], (%[begun])\n"         \
  "3: cmp %%rax, (%[registered])\n"         \
  "   jne %l[resumed]\n"                    \
  "   cmp %[attempt], (%[seen_stopped])\n"  \
  "   je %l[resumed]\n"                     \
  "   cmpl $0, (%[is_released])\n"          \
  "   je 3b\n"                              \
  "2: jmp 4f\n"                             \
  "   .long %c[signature]\n"                \
  "4:\n"
#define SCRATCH "rax"
#else
#define SECTION                       \
  "   adrp x9, 9b\n"                  \
  "   add x9, x9, :lo12:9b\n"         \
  "   str x9, [%[registered]]\n"      \
  "1: str %[attempt], [%[begun]]\n"   \
  "3: ldr x10, [%[registered]]\n"     \
  "   cmp x10, x9\n"                  \
  "   b.ne %l[resumed]\n"             \
  "   ldr x10, [%[seen_stopped]]\n"   \
  "   cmp x10, %[attempt]\n"          \
  "   b.eq %l[resumed]\n"             \
  "   ldr w10, [%[is_released]]\n"    \
  "   cbz w10, 3b\n"                  \
  "2: b 4f\n"                         \
  "   .inst %c[signature]\n"          \
  "4:\n"
#define SCRATCH "x9", "x10"
#endif

/* Spins until the section is aborted or released, and returns whether it was resumed after a stop. */
static NOINLINE bool was_resumed(struct call *call, unsigned long attempt) {
  struct attempts *attempts = call->state;
  struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
  __asm__ goto(DESCRIPTOR SECTION
               :
               : [registered] "r"(&area->rseq_cs), [attempt] "r"(attempt), [begun] "r"(&attempts->begun),
                 [seen_stopped] "r"(&attempts->seen_stopped), [is_released] "r"(&call->is_released),
                 [signature] "i"((int)RSEQ_SIG)
               : SCRATCH, "cc", "memory"
               : resumed);
  return false;
resumed:
  return true;
}

void prepare_rseq(struct call *call) {
  call->is_unsupported = __rseq_size == 0;
  call->state = shared_memory(sizeof(struct attempts));
}

void spin_in_rseq(struct call *call) {
  struct attempts *attempts = call->state;
  for (unsigned long attempt = 1; !call->is_released; attempt++)
    attempts->resumed += was_resumed(call, attempt);
}

void witness_rseq_stops(struct call *call) {
  struct attempts *attempts = call->state;
  /* The number is read first, so the stop is surely later than the start of that attempt. */
  unsigned long attempt = attempts->begun;
  if (thread_state(call) == 't') attempts->seen_stopped = attempt;
}

void inspect_rseq(struct call *call) {
  note(call->notes, " resumed_without_abort=%lu", ((struct attempts *)call->state)->resumed);
}

#else
void prepare_rseq(struct call *call) { call->is_unsupported = true; }
void spin_in_rseq(struct call *call) { (void)call; }
void witness_rseq_stops(struct call *call) { (void)call; }
void inspect_rseq(struct call *call) { (void)call; }
#endif
