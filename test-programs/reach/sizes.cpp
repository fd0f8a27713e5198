// Every way to allocate, with empty, tiny, large and aligned blocks. Each is lost once and freed once.
#include "../keep.h"
#include <initializer_list>
#include <malloc.h>
#include <new>

void **large_holder;

static NOINLINE void each(bool lose) {
  auto c = [&](void *block) { lose ? (void)keep(block) : free(keep(block)); };
  for (size_t size : {0, 1, 8, 9, 24, 25, 8190, 8191, 8192, 200000, 1500000}) c(malloc(size));
  c(calloc(3, 7));
  c(realloc(keep(malloc(10)), 300000));
  c(realloc(keep(malloc(300000)), 11));
  c(reallocarray(nullptr, 5, 9));
  c(memalign(256, 33));
  c(aligned_alloc(4096, 8192));
  c(valloc(17));
  void *aligned;
  CHECK(posix_memalign(&aligned, 1 << 20, 100) == 0);
  c(aligned);
  c(strdup(static_cast<char *>(keep(const_cast<char *>("a copy")))));

  const std::align_val_t wide{64};
  void *blocks[] = {operator new(0), operator new[](3), operator new(5, std::nothrow), operator new[](6, std::nothrow),
                    operator new(100, wide), operator new[](101, wide), operator new(102, wide, std::nothrow),
                    operator new[](103, wide, std::nothrow)};
  keep(blocks);
  if (lose) return;
  operator delete(blocks[0]), operator delete[](blocks[1], 3), operator delete(blocks[2], 5);
  operator delete[](blocks[3], std::nothrow), operator delete(blocks[4], 100, wide);
  operator delete[](blocks[5], wide), operator delete(blocks[6], wide, std::nothrow);
  operator delete[](blocks[7], 103, wide);
}

int main() {
  each(false);
  each(true);
  large_holder = static_cast<void **>(calloc(1, 50 << 20));
  large_holder[6 << 20] = calloc(1, 55);
  clear_stack();
}
