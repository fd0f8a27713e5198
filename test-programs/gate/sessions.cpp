// One line with two findings: a map that grows until the exit frees it, and the values that it loses.
#include <unistd.h>

#include <map>
#include <vector>

std::map<int, std::vector<int> *> carts;

struct Shop {
  void login(int user) { carts[user] = new std::vector<int>(100); }
};

int main() {
  Shop shop;
  for (int user = 0; user < 7000; user++) {
    shop.login(user);
    usleep(500);
  }
}
