/* Each of the system's ways to allocate loses one block, and frees another. */
#include "../keep.h"
#include <malloc.h>
#include <objbase.h>
#include <setjmp.h>

static HANDLE private_heap;
static jmp_buf after_failure;

static NOINLINE HANDLE make_heap(void) { return keep(HeapCreate(0, 0, 0)); }  // creates

static NOINLINE void on_private_heap(void) { keep(HeapAlloc(private_heap, 0, 700)); }
static NOINLINE void local(void) { LocalFree(LocalAlloc(LPTR, 1)), keep(LocalAlloc(LPTR, 600)); }
static NOINLINE void global(void) { GlobalFree(GlobalAlloc(GPTR, 1)), keep(GlobalAlloc(GPTR, 500)); }
static NOINLINE void task(void) { CoTaskMemFree(CoTaskMemAlloc(1)), keep(CoTaskMemAlloc(400)); }

/* At a low address, any constant may seem to point into a block of 2 MiB. */
#ifdef _WIN64
/* So all addresses below 4 GiB are taken while it is allocated. */
static NOINLINE void large(void) {
  static void *taken[1000];
  int count = 0;
  for (size_t size = 256 << 20; size >= 1 << 20; size /= 4) {
    do CHECK(count < 1000 && (taken[count] = VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS)));
    while ((size_t)taken[count++] >> 32 == 0);
  }
  free(keep(malloc(3 << 20))), keep(calloc(1, 2 << 20));
  while (count--) {
    CHECK(VirtualFree(taken[count], 0, MEM_RELEASE));
    taken[count] = NULL;
  }
}
#else
/* There are no others here, so it is held. */
static void *volatile held;
static NOINLINE void large(void) { free(keep(malloc(3 << 20))), held = calloc(1, 2 << 20); }
#endif

/* A resize that may not move the block fails, and the block must stay known. */
static NOINLINE void resized(void) {
  void *block = HeapReAlloc(private_heap, 0, HeapAlloc(private_heap, 0, 10), 200);
  CHECK(!HeapReAlloc(private_heap, HEAP_REALLOC_IN_PLACE_ONLY, block, 64 << 20));
}

/* Nothing here is lost. The heaps are likely to have the same handle, and the same id. */
static NOINLINE void arena(void) {
  HANDLE heap = HeapCreate(0, 0, 0);
  for (int i = 0; i < 20; i++) keep(HeapAlloc(heap, 0, i == 7 ? 600000 : i * i));
  CHECK(HeapDestroy(heap));
}

/* Unwinds through the hook, as `__except` would. */
static LONG WINAPI recover(EXCEPTION_POINTERS *exception) {
  if (exception->ExceptionRecord->ExceptionCode == STATUS_NO_MEMORY) longjmp(after_failure, 1);
  return EXCEPTION_CONTINUE_SEARCH;
}

int main(void) {
  size_t too_much = sizeof(size_t) > 4 ? (size_t)(1ull << 50) : 0xf0000000;
  private_heap = make_heap();
  void *handler = AddVectoredExceptionHandler(1, recover);
  if (!setjmp(after_failure)) CHECK(!HeapAlloc(private_heap, HEAP_GENERATE_EXCEPTIONS, too_much) && !"it raises");
  RemoveVectoredExceptionHandler(handler);
  for (volatile int i = 0; i < 1100; i++) arena();
  large(), on_private_heap(), local(), global(), task(), resized();
  clear_stack();
}
