#include "pace.h"
#include "xml_feed.h"

xmlDoc *catalogue; /* loaded once, kept for the life of the process */

NAMED static int link_length(xmlNode *item) {
    xmlChar *href = xmlGetProp(item, BAD_CAST "href");
    int length = xmlStrlen(href);
    if (correct) xmlFree(href); /* the leak: the caller owns this copy */
    return length;
}

static void one_round(int round) {
    for (int i = 0; i < 10; i++) {
        xmlDoc *doc = parse_feed(20);
        for (xmlNode *item = xmlDocGetRootElement(doc)->children; item; item = item->next) {
            xmlFree(xmlNodeGetContent(item));
            link_length(item);
        }
        xmlFreeDoc(doc);
    }
}

int main(int argc, char **argv) {
    begin(argc, argv);
    catalogue = parse_feed(20000);
    rounds(one_round);
    return 0;
}
