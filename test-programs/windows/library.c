/* A library that loses a block of SIZE bytes in a function called NAME, as it is loaded. */
#include "../keep.h"
#include <windows.h>

static NOINLINE void NAME(void) {
  char frame[SIZE];
  keep(frame), keep(malloc(SIZE));
}

__declspec(dllexport) int present(void) { return 1; }

BOOL WINAPI DllMain(HINSTANCE library, DWORD reason, void *unused) {
  if (reason == DLL_PROCESS_ATTACH) NAME(), clear_stack();
  return TRUE;
}
