/* Leaks, says that it is ready, and ends as its argument says. */
#include "../keep.h"
#include <signal.h>
#include <unistd.h>

static void on_term(int signal) { exit(signal); }

int main(int argc, char **argv) {
  const char *how = argc > 1 ? argv[1] : "";
  planted_leak();
  if (!strcmp(how, "handle")) signal(SIGTERM, on_term);
  printf("%d\n", getpid());
  fflush(stdout);
  if (!strcmp(how, "abort")) abort();
  if (!strcmp(how, "kill")) raise(SIGKILL);
  if (!strcmp(how, "read")) return getchar() == EOF ? 0 : (puts("alive"), 4);
  clear_stack();
  while (!strcmp(how, "handle")) pause();
}
