// A server with a bounded cache, and a session that keeps every order for ever. It serves until
// its input closes, and then frees everything. With the argument "healthy" it keeps no orders.
#include "../keep.h"
#include <deque>
#include <fcntl.h>
#include <string>
#include <sys/prctl.h>
#include <thread>
#include <unistd.h>

struct Order {
  virtual ~Order() {}
  Order *next = nullptr;
  char text[400] = {};
};

struct Session {
  Order *orders = nullptr;
};

Session *sessions;
static std::deque<std::string> cache;

NOINLINE Session *accept_client() { return static_cast<Session *>(keep(new Session)); }

NOINLINE void take_order(Session *session) {
  Order *order = new Order;
  order->next = session->orders;
  session->orders = order;
}

NOINLINE void render_page(int number) {
  cache.emplace_back(900 + number % 200, 'x');
  if (cache.size() <= 2000) return;
  // A popped slot would keep its pointer, and seem to hold whichever order gets that address next.
  std::string().swap(cache.front());
  cache.pop_front();
}

static void serve(bool healthy) {
  prctl(PR_SET_NAME, "clerk");
  char byte;
  for (int round = 0; read(0, &byte, 1) != 0; round++) {
    if (round == 0) puts("ready"), fflush(stdout);
    for (int i = 0; i < 40; i++) render_page(round + i);
    if (!sessions) sessions = accept_client();
    for (int i = 0; i < 5 && !healthy; i++) take_order(sessions);
    usleep(2000);
  }
}

int main(int argc, char **argv) {
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  fcntl(0, F_SETFL, O_NONBLOCK);
  std::thread(serve, argc > 1 && std::string(argv[1]) == "healthy").join();
  while (Order *order = sessions ? sessions->orders : nullptr) sessions->orders = order->next, delete order;
  puts("closed");
}
