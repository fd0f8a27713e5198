/* A system call without the C library, which would hide the registers and need more stack. */
#pragma once
#include <stdbool.h>

/* The kernel's signal set, which is smaller than the C library's. */
typedef unsigned long kernel_sigset;
#define SIGNAL_BIT(signal) (1UL << ((signal)-1))

struct syscall_outcome {
  long result;
  bool changed_registers; /* The kernel preserves every argument register that holds no result. */
};

static inline struct syscall_outcome raw_syscall(long number, const long arguments[6]) {
#if defined(__x86_64__)
  register long result __asm__("rax") = number;
  register long first __asm__("rdi") = arguments[0];
  register long second __asm__("rsi") = arguments[1];
  register long third __asm__("rdx") = arguments[2];
  register long fourth __asm__("r10") = arguments[3];
  register long fifth __asm__("r8") = arguments[4];
  register long sixth __asm__("r9") = arguments[5];
  __asm__ volatile("syscall"
                   : "+r"(result), "+r"(first), "+r"(second), "+r"(third), "+r"(fourth), "+r"(fifth),
                     "+r"(sixth)
                   :
                   : "rcx", "r11", "memory");
  bool changed = first != arguments[0];
#elif defined(__aarch64__)
  register long selector __asm__("x8") = number;
  register long result __asm__("x0") = arguments[0];
  register long second __asm__("x1") = arguments[1];
  register long third __asm__("x2") = arguments[2];
  register long fourth __asm__("x3") = arguments[3];
  register long fifth __asm__("x4") = arguments[4];
  register long sixth __asm__("x5") = arguments[5];
  __asm__ volatile("svc 0"
                   : "+r"(selector), "+r"(result), "+r"(second), "+r"(third), "+r"(fourth), "+r"(fifth),
                     "+r"(sixth)
                   :
                   : "memory");
  bool changed = selector != number;
#else
#error "only x86-64 and aarch64 are supported"
#endif
  changed |= second != arguments[1] || third != arguments[2] || fourth != arguments[3];
  changed |= fifth != arguments[4] || sixth != arguments[5];
  return (struct syscall_outcome){result, changed};
}
