/* A service with five heaps: scratch space, a bounded cache, settings, a buffer that it resizes, and a
 * list of orders that only grows. With the argument "healthy" it keeps no orders. */
#include "server.h"

enum { CACHE = 1000 };
struct order { struct order *next; char text[400]; };

HANDLE scratch_heap, cache_heap, settings_heap, buffer_heap, order_heap;
struct order *orders;
static void *cache[CACHE], *settings[200], *buffer;

static NOINLINE HANDLE make_order_heap(void) { return keep(HeapCreate(0, 0, 0)); }

static NOINLINE void take_order(void) {
  struct order *order = HeapAlloc(order_heap, HEAP_ZERO_MEMORY, sizeof *order);
  order->next = orders;
  orders = order;
}

static NOINLINE void render_page(unsigned number) {
  void *scratch = keep(HeapAlloc(scratch_heap, 0, 5000));
  HeapFree(cache_heap, 0, cache[number % CACHE]);
  cache[number % CACHE] = HeapAlloc(cache_heap, 0, 900 + number % 200);
  CHECK(buffer = HeapReAlloc(buffer_heap, 0, buffer, 100 + number % 3000));
  HeapFree(scratch_heap, 0, scratch);
}

int main(int argc, char **argv) {
  scratch_heap = HeapCreate(0, 0, 0), cache_heap = HeapCreate(0, 0, 0), settings_heap = HeapCreate(0, 0, 0);
  buffer_heap = HeapCreate(HEAP_NO_SERIALIZE, 0, 0), order_heap = make_order_heap();
  buffer = HeapAlloc(buffer_heap, 0, 100);
  for (int i = 0; i < 200; i++) settings[i] = HeapAlloc(settings_heap, 0, 10000);
  keep(settings);
  announce();
  /* It goes by the clock, because a sleep may last 1 ms or 16. */
  for (ULONGLONG round = GetTickCount64() / 2; !closing; Sleep(1))
    for (; round < GetTickCount64() / 2; round++) {
      for (int i = 0; i < 40; i++) render_page((unsigned)round * 40 + i);
      for (int i = 0; i < 5 && argc < 2; i++) take_order();
    }
  HeapDestroy(order_heap), orders = NULL;
  puts("closed");
}
