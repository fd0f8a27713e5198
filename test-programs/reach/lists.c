/* A lost list, a lost tree, and a list that a global holds. */
#include "../keep.h"

struct node { struct node *left, *right; char payload[24]; };
struct node *held;

static NOINLINE struct node *list(int length) {
  struct node *head = NULL;
  while (length--) {
    struct node *node = calloc(1, sizeof *node);
    node->left = head;
    head = node;
  }
  return head;
}

static NOINLINE struct node *tree(int depth) {
  struct node *node = calloc(1, sizeof *node + depth);
  if (depth) node->left = tree(depth - 1), node->right = tree(depth - 1);
  return node;
}

int main(void) {
  held = list(50);
  keep(list(1000));
  keep(tree(9));
}
