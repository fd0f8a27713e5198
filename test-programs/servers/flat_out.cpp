// Eight threads allocate as fast as they can, and check their blocks, their floating-point state
// and errno. Another loads and unloads a library. It runs until its input closes.
#include "../keep.h"
#include <atomic>
#include <cerrno>
#include <dlfcn.h>
#include <sys/prctl.h>
#include <thread>
#include <unistd.h>
#include <vector>

static std::atomic<bool> done;

static void work(int seed) {
  unsigned char *slots[64] = {};
  double sum = 0;
  for (long i = 0; !done; i++) {
    unsigned char *&slot = slots[(i * 7 + seed) % 64];
    CHECK(!slot || slot[0] == slot[15]);
    if (i % 5) free(slot), slot = static_cast<unsigned char *>(malloc(16 + i % 3000));
    else slot = static_cast<unsigned char *>(realloc(slot, 16 + i % 9000));
    slot[0] = slot[15] = i;
    delete[] static_cast<char *>(keep(new char[1 + i % 100]));
    errno = seed;
    for (int step = 0; step < 16; step++) sum += 0.5, keep(slot);
    CHECK(sum == 8.0 * (i + 1) && errno == seed);
  }
  for (auto *slot : slots) free(slot);
}

int main() {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  std::vector<std::thread> threads;
  for (int i = 0; i < 8; i++) threads.emplace_back(work, 1000 + i);
  threads.emplace_back([] {
    for (; !done; usleep(300)) CHECK(dlclose(dlopen("libresolv.so.2", RTLD_NOW)) == 0);
  });
  puts("ready"), fflush(stdout);
  // The main thread must be busy too, or it would be the one that unbury borrows every time.
  std::thread([] { done = getchar() == EOF; }).detach();
  work(999);
  for (auto &thread : threads) thread.join();
  puts("closed");
}
