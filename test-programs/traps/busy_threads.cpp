// Threads that free each other's blocks, start and end, and are still in realloc at exit.
#include "../keep.h"
#include <atomic>
#include <thread>
#include <vector>

static std::atomic<void *> slots[64];

static void exchange(int rounds) {
  for (int i = 0; i < rounds; i++) free(slots[i % 64].exchange(malloc(1 + i % 9000)));
}

static void resize_for_ever(void **table) {
  for (size_t i = 0;; i++) table = static_cast<void **>(realloc(table, 64 + i * 4099 % 300000));
}

int main() {
#ifdef _WIN32
  // All threads share one heap here. Leftovers in their large blocks would point into a later leak.
  planted_leak();
#endif
  for (int i = 0; i < 3; i++) {
    auto **table = static_cast<void **>(calloc(8, 8));
    table[0] = malloc(500);
    std::thread(resize_for_ever, table).detach();
  }
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; i++) threads.emplace_back(exchange, 100000);
  for (auto &thread : threads) thread.join();
  for (int i = 0; i < 500; i++) std::thread(exchange, 10).join();
#ifndef _WIN32
  planted_leak();
#endif
  puts("done");
}
