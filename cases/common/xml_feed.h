/* Makes up a product feed and parses it with libxml2. Include it after pace.h. */
#include <libxml/parser.h>
#include <libxml/tree.h>

NAMED static xmlDoc *parse_feed(int items) {
    char *text = malloc(items * 300 + 32), *end = text;
    end += sprintf(end, "<feed>");
    for (int i = 0; i < items; i++)
        end += sprintf(end, "<item id='%u' href='/catalogue/department/%u/products/%u/details?campaign=%u'>"
                       "<title>Product number %u</title><price>%u</price></item>",
                       pick(99999), pick(99), pick(999999), pick(999999), pick(99999), pick(999));
    end += sprintf(end, "</feed>");
    xmlDoc *doc = xmlReadMemory(text, end - text, "feed.xml", NULL, XML_PARSE_NONET);
    CHECK(doc);
    free(text);
    return doc;
}
