/* The plugin's exported descriptors and shared constants. */
#ifndef FLOW_FLOW_H
#define FLOW_FLOW_H

#include <headrace/plugin.h>

extern const hr_pipeline flow_pipeline;
extern const hr_stage decode_flow_stage, crop_flow_stage, augment_flow_stage;
extern const hr_command pack_flow_command;
extern const hr_service flow_preview_service;

#define FLOW_PREVIEW "preview/1/flow"

/* A compact record stores this key, `height` and `width`. The original format stores none of them.
 */
#define VERSION_KEY "format_version"
enum { ORIGINAL_FORMAT = 0, COMPACT_FORMAT = 1 };

/* FlyingChairs' size, which is the default for records in the original format. */
constexpr int CHAIRS_HEIGHT = 384;
constexpr int CHAIRS_WIDTH = 512;

/* Interpolation needs two pixels, and a pixel index must fit in 32 bits. */
constexpr int MIN_SIDE = 2;
constexpr int MAX_SIDE = 16384;

static inline bool is_valid_size(int64_t height, int64_t width)
{
    return HR_MIN(height, width) >= MIN_SIDE && HR_MAX(height, width) <= MAX_SIDE;
}

/* The value of both components of an unknown vector, as in .flo files. */
constexpr float UNKNOWN_FLOW = 1e10f;

static inline bool is_flow_known(float u, float v)
{
    return (fabsf(u) <= 1e7f) & (fabsf(v) <= 1e7f);
}

#endif
