// A leak in an inlined function, behind the standard library.
#include "../keep.h"
#include <vector>

namespace shop {
template <typename T>
struct Basket {
  static inline __attribute__((always_inline)) void forget(int count) {
    keep(new std::vector<T>(count));  // blamed
  }
};

static NOINLINE void checkout(int count) {
  Basket<long>::forget(count);  // caller
  keep(nullptr);
}
}  // namespace shop

int main(int argc, char **) {
  for (volatile int i = 0; i < 4; i++) shop::checkout(argc * 10);
}
