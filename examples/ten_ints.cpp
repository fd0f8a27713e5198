// Loses ten ints, two calls deep, among megabytes of healthy allocations.
#include <cstdio>
#include <map>
#include <string>
#include <vector>

std::map<int, std::string> *cache;

[[gnu::noinline]] int *AllocSmallAmount(int val) {
  return new int(val);
}

[[gnu::noinline]] int RunForLoop() {
  int sum = 0;
  for (int i = 0; i < 10; i++) {
    int *volatile value = AllocSmallAmount(i);
    sum += *value;
  }
  return sum;
}

[[gnu::noinline]] void DoHealthyWork() {
  cache = new std::map<int, std::string>;
  for (int i = 0; i < 50000; i++) {
    std::vector<char> scratch(100 + i % 900, 'x');
    (*cache)[i].assign(scratch.data(), 80);
  }
}

int main() {
  DoHealthyWork();
  std::printf("sum %d\n", RunForLoop());
}
