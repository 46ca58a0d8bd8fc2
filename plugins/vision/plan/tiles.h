/* Sources that join several plans of the same type and channel count. Each gives null if memory
 * runs out, and keeps the array that it is given. */
#pragma once

#include "plan.h"

typedef struct {
    const image_op *plan;
    int64_t x, y; /* of its top left corner */
} image_tile;

/* An image of `size` that holds at least one tile, and `fill` elsewhere. Only the tiles that a
 * request intersects are opened. */
const image_op *create_tiled_op(const image_tile *tiles, size_t tile_count, hr_extent size,
                                hr_reals fill, hr_worker *worker);
/* A clip of the frames of `clips`, at least one, which have the same height and width. */
const image_op *create_frame_concatenation_op(const image_op *const *clips, size_t clip_count,
                                              hr_worker *worker);
