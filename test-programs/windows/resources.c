/* A paced server with healthy mappings and handles, and the one leak that its argument names. */
#include "../keep.h"
#include <windows.h>

enum { CHUNK = 64 << 10 };

static NOINLINE void healthy(void) {
  HANDLE section = CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, CHUNK, NULL);
  CHECK(UnmapViewOfFile(MapViewOfFile(section, FILE_MAP_WRITE, 0, 0, 0)) && CloseHandle(section));
  void *region = VirtualAlloc(NULL, 4 * CHUNK, MEM_RESERVE, PAGE_NOACCESS);
  CHECK(VirtualAlloc(region, CHUNK, MEM_COMMIT, PAGE_READWRITE) && VirtualFree(region, 0, MEM_RELEASE));
  free(keep(malloc(100)));
}

static NOINLINE void leak_pages(void) { CHECK(VirtualAlloc(NULL, CHUNK, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE)); }

static NOINLINE void leak_addresses(void) { CHECK(VirtualAlloc(NULL, 16 * CHUNK, MEM_RESERVE, PAGE_NOACCESS)); }

static NOINLINE void leak_view(HANDLE section) { CHECK(MapViewOfFile(section, FILE_MAP_READ, 0, 0, 0)); }

static NOINLINE void leak_event(void) { CHECK(CreateEventW(NULL, FALSE, FALSE, NULL)); }

int main(int argc, char **argv) {
  HANDLE section = CreateFileMappingW(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, CHUNK, NULL);
  for (int round = 0; round < 300; round++, Sleep(12)) {
    healthy();
    if (!strcmp(argv[1], "pages")) leak_pages();
    if (!strcmp(argv[1], "addresses")) leak_addresses();
    if (!strcmp(argv[1], "view")) leak_view(section);
    if (!strcmp(argv[1], "event")) leak_event();
  }
}
