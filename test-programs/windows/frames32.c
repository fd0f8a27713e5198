/* Loses a block under a chain of 32-bit frames of every shape, and one under a function that never returns. */
#include "../keep.h"
#include <malloc.h>
#include <windows.h>

#ifdef _MSC_VER
#define ALIGNED __declspec(align(64))
#else
#define ALIGNED __attribute__((aligned(64)))
#endif

static volatile int sink;

NOINLINE int __stdcall pops_three(int a, int b, int c) { return sink = a + b + c; }
NOINLINE int __cdecl pops_none(int a, int b) { return sink = a * b; }
int(__stdcall *volatile unknown_popper)(int, int, int) = pops_three;
int(__cdecl *volatile unknown_plain)(int, int) = pops_none;

NOINLINE void __stdcall lose(int size, int unused) { keep(malloc(size)), sink = unused; }
void(__stdcall *volatile unknown_loser)(int, int) = lose;

NOINLINE void __fastcall fast(int a, int b, int c) { unknown_loser(a, b), sink = pops_three(a, b, c) + pops_none(b, c); }

NOINLINE void __stdcall indirect(int size) { fast(size, sink, 2), sink = unknown_popper(size, 1, 2) + unknown_plain(3, size); }

NOINLINE void cases(int size) {
  indirect(size);
  switch (sink & 7) {
  case 0: pops_none(1, 2); break;
  case 1: pops_three(1, 2, 3); break;
  case 2: unknown_plain(5, size); break;
  case 3: sink = 9; break;
  case 4: unknown_popper(size, 5, 6); break;
  case 5: abort();
  default: pops_none(size, size);
  }
  sink = 1;
}

NOINLINE void huge(int size) {
  char room[70000];
  keep(room), cases(size), keep(room);
}

NOINLINE void dynamic(int size) { keep(_alloca(size)), huge(size), sink = 2; }

NOINLINE void aligned(int size) {
  ALIGNED char line[64];
  keep(line), dynamic(size), keep(line);
}

NOINLINE int compare(const void *a, const void *b) { return aligned(300), sink = 0; }

NOINLINE void sorts(void) {
  int pair[2] = {0};
  qsort(pair, 2, sizeof *pair, compare), sink = 3;
}

NOINLINE void serve_forever(HANDLE done) {
  volatile int locals[20] = {0};
  for (;; Sleep(INFINITE)) lose(200, locals[sink & 1]), clear_stack(), SetEvent(done);
}

void (*volatile unknown_server)(HANDLE) = serve_forever;

DWORD WINAPI server(void *done) { return unknown_server(done), sink; }

int main(void) {
  HANDLE done = CreateEventA(NULL, FALSE, FALSE, NULL);
  CreateThread(NULL, 0, server, done, 0, NULL), WaitForSingleObject(done, INFINITE);
  sorts(), clear_stack();
}
