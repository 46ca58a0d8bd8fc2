/* Lays out the previews of samples in a grid. */
#pragma once

#include "canvas.h"
#include "sample_preview.h"

/* resolve_grid_layout chooses each member that is HR_UNSET. */
typedef struct grid_layout {
    int64_t count, columns;
    int64_t size; /* of an image's longer side */
} grid_layout;

/* Sets the unset members of `layout` to suit the first sample. */
void resolve_grid_layout(grid_layout *layout, const sample_preview *first);

/* The pixels are in memory from `worker`. */
hr_status draw_grid(const grid_layout *layout, const sample_preview *previews, int64_t count,
                    const char *title, canvas *grid, hr_worker *worker, hr_error *err);
