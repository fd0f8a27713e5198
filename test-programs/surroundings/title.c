/* Prints its environment, and whether each string directly follows the one before. A server that sets its
 * title, as nginx does, relies on that. With an argument, it first runs itself again. */
#include "../keep.h"
#include <unistd.h>

extern char **environ;

int main(int argc, char **argv) {
  if (argc > 1) return execl(argv[0], argv[0], NULL);
  const char *previous = argv[argc - 1];
  free(keep(malloc(1)));
  printf("the table %s the arguments\n", environ == argv + argc + 1 ? "follows" : "is apart from");
  for (char **entry = environ; *entry; previous = *entry++)
    printf("%s %s\n", *entry, *entry == previous + strlen(previous) + 1 ? "follows" : "is apart");
}
