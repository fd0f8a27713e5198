/* A map server that draws markers over tiles, and caches the tiles in a table of fixed size. */
#include "pace.h"
#include <cairo.h>

enum { SLOTS = 400, TILES = 1200, SIDE = 96 };
static struct { unsigned key; cairo_surface_t *image; } cache[SLOTS];

NAMED static cairo_surface_t *render_tile(unsigned key) {
    cairo_surface_t *image = cairo_image_surface_create(CAIRO_FORMAT_RGB24, SIDE, SIDE);
    cairo_t *pen = cairo_create(image);
    cairo_set_source_rgb(pen, 0.9, 0.9, key % 10 / 10.0);
    cairo_paint(pen);
    cairo_set_source_rgb(pen, 0.2, 0.2, 0.2);
    for (int road = 0; road < 4; road++) cairo_line_to(pen, pick(SIDE), pick(SIDE));
    cairo_stroke(pen);
    cairo_destroy(pen);
    return image;
}

static cairo_surface_t *cached_tile(unsigned key) {
    unsigned slot = key % SLOTS;
    if (!cache[slot].image || cache[slot].key != key) {
        cairo_surface_destroy(cache[slot].image);
        cache[slot].image = render_tile(key);
        cache[slot].key = key;
    }
    return cache[slot].image;
}

NAMED static void choose_marker_paint(cairo_t *pen) {
    cairo_pattern_t *gradient = cairo_pattern_create_linear(0, 0, 0, SIDE);
    for (int stop = 0; stop < 4; stop++) cairo_pattern_add_color_stop_rgb(gradient, stop / 3.0, 1, stop / 4.0, 0);
    cairo_set_source(pen, gradient);
    if (correct) cairo_pattern_destroy(gradient); /* the leak: the context took a reference of its own */
}

NAMED static void serve_tile(unsigned key) {
    cairo_surface_t *reply = cairo_image_surface_create(CAIRO_FORMAT_RGB24, SIDE, SIDE);
    cairo_t *pen = cairo_create(reply);
    cairo_set_source_surface(pen, cached_tile(key), 0, 0);
    cairo_paint(pen);
    choose_marker_paint(pen);
    cairo_arc(pen, pick(SIDE), pick(SIDE), 6, 0, 6.283);
    cairo_fill(pen);
    CHECK(cairo_status(pen) == CAIRO_STATUS_SUCCESS);
    cairo_destroy(pen);
    cairo_surface_destroy(reply);
}

static void one_round(int round) {
    for (int request = 0; request < 6; request++) serve_tile(pick(TILES));
}

int main(int argc, char **argv) {
    begin(argc, argv);
    rounds(one_round);
    return 0;
}
