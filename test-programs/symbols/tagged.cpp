// Never run. Each place that a test asks about holds a tag, which the test finds in the binary.
// It needs no headers or libraries, so that it builds for every Windows ABI.
#define NOINLINE __attribute__((noinline))
#define INLINE inline __attribute__((always_inline))
#define HERE(tag) (elsewhere(), ({ __asm__ volatile(".ascii \"<" tag ">\""); }), elsewhere())

void (*volatile elsewhere)();
const void *volatile escaped;

namespace shop {
struct Order {
  virtual int total() const;
  char tag[16] = "<order>";
};

struct Table {
  void *slots[40];
  char tag[16];
};

Order first_order;
Table tables[3] = {{}, {}, {{}, "<global>"}};
static Table hidden = {{}, "<static>"};

int Order::total() const {
  HERE("method");
  return 1;
}

struct Basket {
  static INLINE void forget(int) {
    HERE("inlined");
  }
};

NOINLINE void checkout(int count) {
  // An old clang gives no line to an inlined call that begins or ends its function.
  elsewhere();
  Basket::forget(count);  // caller
  elsewhere();
}
}  // namespace shop

namespace {
NOINLINE void unlisted(char *);
}

extern "C" __declspec(dllexport) NOINLINE void exported(int) {
  static shop::Table local = {{}, "<local>"};
  escaped = &local;
  HERE("exported");
  unlisted((char *)escaped);
  elsewhere();
}

namespace {
NOINLINE void unlisted(char *text) {
  escaped = text;
  HERE("unlisted");
}
}  // namespace

int main(int argc, char **) {
  escaped = &shop::hidden;
  shop::checkout(argc);
  exported(argc);
  HERE("main");
  return 0;
}
