/* Eight threads allocate as fast as they can, and check their blocks and their last error. Another
 * makes heaps and threads, and loads and unloads a library. It leaves no ordinary TLS slot free. */
#include "server.h"

static DWORD WINAPI work(void *argument) {
  DWORD seed = (DWORD)(size_t)argument;
  HANDLE heap = GetProcessHeap();
  unsigned char *slots[64] = {0};
  for (unsigned i = 0; !closing; i++) {
    unsigned char **slot = &slots[(i * 7 + seed) % 64];
    CHECK(!*slot || (*slot)[0] == (*slot)[15]);
    SetLastError(seed);
    if (i % 5 || !*slot) CHECK(HeapFree(heap, 0, *slot) && (*slot = HeapAlloc(heap, 0, 16 + i % 3000)));
    else CHECK(*slot = HeapReAlloc(heap, 0, *slot, 16 + i % 9000));
    CHECK(GetLastError() == seed);
    (*slot)[0] = (*slot)[15] = (unsigned char)i;
  }
  for (int i = 0; i < 64; i++) HeapFree(heap, 0, slots[i]);
  return 0;
}

static DWORD WINAPI brief(void *unused) {
  HANDLE heap = HeapCreate(0, 0, 0);
  CHECK(HeapAlloc(heap, 0, 100) && HeapDestroy(heap));
  return FreeLibrary(LoadLibraryA("version.dll"));
}

int main(void) {
  HANDLE threads[8];
  while (TlsAlloc() < TLS_MINIMUM_AVAILABLE) {}
  for (size_t i = 0; i < 8; i++) threads[i] = CreateThread(NULL, 0, work, (void *)(1000 + i), 0, NULL);
  announce();
  while (!closing) {
    HANDLE thread = CreateThread(NULL, 0, brief, NULL, 0, NULL);
    WaitForSingleObject(thread, INFINITE), CloseHandle(thread);
  }
  WaitForMultipleObjects(8, threads, TRUE, INFINITE);
  puts("closed");
}
