/* Prints each signal that it gets, with its payload if it has one, until its input closes. It leaves the
 * signals that its arguments number at their default. */
#include "../keep.h"
#include <signal.h>
#include <unistd.h>

static void print(int signal, siginfo_t *info, void *context) {
  (void)context;
  if (info->si_code == SI_QUEUE)
    dprintf(1, "%d with %d\n", signal, info->si_value.sival_int);
  else
    dprintf(1, "%d\n", signal);
}

int main(int argc, char **argv) {
  struct sigaction action = {.sa_sigaction = print, .sa_flags = SA_SIGINFO | SA_RESTART};
  char byte;
  sigfillset(&action.sa_mask);
  for (int number = 1; number <= SIGRTMAX; number++) sigaction(number, &action, NULL);
  for (int index = 1; index < argc; index++) signal(atoi(argv[index]), SIG_DFL);
  planted_leak();
  clear_stack();
  dprintf(1, "ready %d\n", getpid());
  while (read(0, &byte, 1) > 0) {}
  dprintf(1, "closed\n");
}
