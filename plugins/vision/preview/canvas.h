/* Drawing on RGB pixels, clipped to the canvas. */
#pragma once

#include <headrace/preview.h>
#include <headrace/vision.h>

typedef uint32_t color; /* 0xRRGGBB */

typedef struct canvas {
    uint8_t *rgb;
    size_t stride;
    int64_t width, height;
} canvas;

/* Returns a bright colour. Consecutive numbers get very different ones. */
color get_palette_color(int64_t number);
/* Opacity runs from 0 to 255. */
void blend_pixel(uint8_t *pixel, color paint, int opacity);

/* Returns a view of `area` of a canvas. */
canvas get_subcanvas(const canvas *parent, hr_rect area);
void fill_rect(const canvas *self, hr_rect area, color paint, int opacity);
/* The line lies inside the area. */
void stroke_rect(const canvas *self, hr_rect area, int64_t thickness, color paint, int opacity);
/* Scales an image to cover the canvas. */
hr_status draw_image(const canvas *self, const hr_picture *image, hr_error *err);

/* Text is UTF-8, and `size` is the height of its line. It ends in "…" where the canvas does. */
int64_t measure_text(const char *text, int64_t size);
void draw_text(const canvas *self, int64_t x, int64_t y, const char *text, int64_t size,
               color paint);
