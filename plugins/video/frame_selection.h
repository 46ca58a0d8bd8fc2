/* Chooses the frames of a video that make its clips. */
#pragma once

#include <headrace/video.h>

/* The parameters of decode_video that the pipeline kinetics shares. */
typedef struct frame_selection {
    int64_t frames, stride;
    double fps;
    hr_choice sampling, short_video;
    const char *start;
} frame_selection;

extern const hr_param frame_selection_params[6];

typedef enum start_rule : uint8_t { START_RANDOM, START_CENTER, START_FIXED } start_rule;

typedef struct clip_layout {
    int64_t clip_count;
    start_rule rule;
    int64_t start; /* with START_FIXED */
} clip_layout;

/* Checks the parameters against each other, and sets `layout` from `start`. */
hr_status resolve_clip_layout(const frame_selection *self, int64_t clip_count, bool is_training,
                              clip_layout *layout, hr_error *err);
/* Converts a time in seconds to a value of clip_layout.start. */
hr_status convert_start_time(const frame_selection *self, const hr_video_stream *stream,
                             double seconds, int64_t *start, hr_error *err);
/* Fills `frames` with self->frames frame numbers for each clip. */
hr_status select_frames(const frame_selection *self, clip_layout layout,
                        const hr_video_stream *stream, hr_rng *rng, int64_t *frames, hr_error *err);
