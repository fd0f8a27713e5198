/* What the Windows servers share. Each says "ready" and its id, and serves until its input closes. */
#include "../keep.h"
#include <windows.h>

static volatile LONG closing;

static DWORD WINAPI await_close(void *unused) {
  while (getchar() != EOF) {}
  return closing = 1;
}

static void announce(void) {
  CloseHandle(CreateThread(NULL, 0, await_close, NULL, 0, NULL));
  printf("ready %lu\n", GetCurrentProcessId()), fflush(stdout);
}
