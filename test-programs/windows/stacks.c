/* Allocates from frames of every shape, and from wherever the system calls back into a program. */
#include "../keep.h"
#include <malloc.h>
#include <windows.h>

static void *main_fiber;

static NOINLINE void touch(void) { free(keep(malloc(10))), keep(NULL); }

static NOINLINE void dynamic(int depth) {
  keep(_alloca(depth * 48 + 1));
  depth ? dynamic(depth - 1) : touch();
  keep(NULL);
}

static NOINLINE void huge(void) {
  char room[600000];
  keep(room), dynamic(2), keep(room);
}

#ifndef _MSC_VER
/* What Microsoft's compiler makes and others do not: the frame pointer saved above the return address,
 * in a part of the function whose unwind data is chained to the first part's. */
void chained(void (*)(int));
__asm__(".globl chained; .def chained; .scl 2; .type 32; .endef; .seh_proc chained\n"
        "chained: push %rbx; .seh_pushreg %rbx; sub $32, %rsp; .seh_stackalloc 32; .seh_endprologue\n"
        ".seh_startchained; mov %rbp, 48(%rsp); .seh_savereg %rbp, 48; .seh_endprologue\n"
        "mov %rcx, %rax; xor %ebp, %ebp; mov $1, %ecx; call *%rax; mov 48(%rsp), %rbp\n"
        ".seh_endchained; add $32, %rsp; pop %rbx; ret; .seh_endproc");
#else
static void chained(void (*function)(int)) { function(1); }
#endif

static NOINLINE void around_chained(int size) { keep(_alloca(size)), chained(dynamic), keep(NULL); }
static void WINAPI in_fiber(void *unused) { dynamic(3), SwitchToFiber(main_fiber); }
static void CALLBACK in_call(ULONG_PTR unused) { touch(), keep(NULL); }
static int compare(const void *a, const void *b) { return touch(), 0; }
static DWORD WINAPI in_thread(void *unused) { return dynamic(5), 0; }
static LONG WINAPI in_handler(EXCEPTION_POINTERS *unused) { return touch(), EXCEPTION_CONTINUE_EXECUTION; }

int main(int argc, char **argv) {
  /* Twice, so that remembered stacks are checked too. */
  for (volatile int round = 0; round < 2; round++) {
    int pair[2] = {0};
    huge(), around_chained(argc * 64), qsort(pair, 2, sizeof *pair, compare);
    WaitForSingleObject(CreateThread(NULL, 0, in_thread, NULL, 0, NULL), INFINITE);
    QueueUserAPC(in_call, GetCurrentThread(), 0), SleepEx(0, TRUE);
    void *handler = AddVectoredExceptionHandler(1, in_handler);
    RaiseException(1, 0, 0, NULL);
    RemoveVectoredExceptionHandler(handler);
  }
  main_fiber = ConvertThreadToFiber(NULL);
  SwitchToFiber(CreateFiber(16 << 10, in_fiber, NULL));
  planted_leak();
}
