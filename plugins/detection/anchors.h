/* RetinaNet's anchors, and their assignment to boxes. */
#ifndef DETECTION_ANCHORS_H
#define DETECTION_ANCHORS_H

#include "boxes.h"

constexpr int MAX_LEVEL = 12;
constexpr int MAX_SCALES = 16;
constexpr int MAX_RATIOS = 16;

typedef struct anchor_options {
    int64_t min_level, max_level, num_scales;
    const hr_node *aspect_ratios;
    double anchor_scale, match_threshold;
    hr_ints grid_size;
} anchor_options;

extern const hr_param anchor_params[7];

typedef struct anchor_level {
    int64_t rows, columns;
    int64_t first, end; /* the range of its anchors' indices, ordered by row, column and shape */
    double stride;
} anchor_level;

typedef struct anchor_grid {
    anchor_level levels[MAX_LEVEL + 1];
    int64_t level_count, count;
    /* The anchors of a cell, by scale and then ratio, in strides. */
    struct anchor_shape {
        double height, width;
    } shapes[MAX_SCALES * MAX_RATIOS];
    int64_t shape_count;
    float threshold;
} anchor_grid;

hr_status make_anchor_grid(const anchor_options *options, int64_t height, int64_t width,
                           anchor_grid *grid, hr_error *err);
box get_anchor(const anchor_grid *grid, int64_t index);

/* The matches of one frame. It is reset for the next. */
typedef struct matcher {
    const anchor_grid *grid;
    float *scores;        /* by anchor; 0 for the background */
    int32_t *box_indices; /* by anchor: its box, if it is matched */
    int32_t *matched;     /* the indices of the matched anchors, unordered */
    int64_t count;
} matcher;

hr_status init_matcher(const anchor_grid *grid, matcher *result, hr_worker *worker, hr_error *err);
/* Matches a box in pixels that has a positive area. On a tie for an anchor, the earlier box wins.
 */
void match_box(matcher *self, box object_box, int32_t index);
void reset_matcher(matcher *self);

#endif
