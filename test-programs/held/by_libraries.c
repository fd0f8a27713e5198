/* GLib keeps a table's pointers in 32 bits if they fit, as they do without PIE. fontconfig keeps offsets. */
#include "held.h"

void *g_hash_table_new(void *hash, void *equal), g_hash_table_destroy(void *table), *FcPatternCreate(void);
int g_hash_table_insert(void *table, void *key, void *value), FcPatternAddString(void *, const char *, const char *);

static void *volatile root;

static void in_a_hash_table(int drops) {
  root = g_hash_table_new(NULL, NULL);
  for (long i = 1; i <= COUNT; i++) g_hash_table_insert(root, (void *)i, make(SIZE));
  if (drops) g_hash_table_destroy(root);
}

static void in_a_pattern(int drops) {
  root = FcPatternCreate();
  FcPatternAddString(root, "family", "Serif"), FcPatternAddString(root, "style", "Bold");
  if (drops) root = NULL;
}

int main(int argc, char **argv) {
  static const struct way ways[] = {{"glib", in_a_hash_table}, {"fontconfig", in_a_pattern}, {0}};
  return hold_and_wait(ways, argc, argv);
}
