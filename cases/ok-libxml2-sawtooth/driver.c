#include "pace.h"
#include "xml_feed.h"

enum { BATCH = 61 }; /* 300 rounds end near the top of the fifth tooth */
xmlDoc *batch[BATCH];
int pending;

static void one_round(int round) {
    batch[pending++] = parse_feed(250);
    if (pending == BATCH)
        while (pending) {
            xmlFreeDoc(batch[--pending]);
            batch[pending] = NULL;
        }
}

int main(int argc, char **argv) {
    begin(argc, argv);
    rounds(one_round);
    return 0;
}
