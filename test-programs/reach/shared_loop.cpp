// Parents and children that hold each other through shared_ptr.
#include "../keep.h"
#include <memory>

struct Child;
struct Parent { virtual ~Parent() {} std::shared_ptr<Child> child; };
struct Child { virtual ~Child() {} std::shared_ptr<Parent> parent; };

static NOINLINE void adopt() {
  auto parent = std::make_shared<Parent>();
  parent->child = std::make_shared<Child>();
  parent->child->parent = parent;
}

int main() {
  for (int i = 0; i < 5; i++) adopt();
}
