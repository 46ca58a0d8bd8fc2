/* The content of one sample's preview, before it is laid out. */
#pragma once

#include <headrace/command.h>
#include <headrace/preview.h>

typedef struct outline_node {
    hr_outline outline;
    struct outline_node *next;
} outline_node;

typedef struct dot {
    double x, y;   /* in the image's pixels */
    int64_t color; /* as in hr_outline */
    struct dot *next;
} dot;

typedef struct tile {
    hr_picture image; /* first, so that a pointer to it converts to the tile */
    const char *name;
    int64_t frame;     /* -1 if it is not of a clip */
    bool starts_line;  /* each clip has its own line */
    const char *badge; /* written in a corner, or nullptr */
    outline_node *outlines;
    dot *dots;
    struct tile *next;
} tile;

constexpr int MAX_PHRASES = 16;

typedef struct sample_preview {
    hr_card api;
    /* The sample's fields, which are valid only while the preview is built. */
    const hr_array *arrays;
    hr_value *values;
    size_t count;

    tile *tiles, *last_tile;
    bool has_detail; /* it has content that small images would hide, such as boxes */
    const char *phrases[MAX_PHRASES];
    size_t phrase_count, heading_count; /* the first phrases are the heading */
    bool out_of_memory;
} sample_preview;

/* Leaves `values` unset. */
void init_sample_preview(sample_preview *self, const hr_batch *batch, hr_worker *worker);

/* These return nullptr, and set `out_of_memory`, if an allocation fails. */
void *allocate_zeroed(sample_preview *self, size_t size);
HR_PRINTF(2, 3) const char *format_text(sample_preview *self, const char *format, ...);
tile *add_tile(sample_preview *self, const char *name, int64_t frame, int64_t height,
               int64_t width);
void add_dot(sample_preview *self, tile *target, double x, double y, int64_t color);
