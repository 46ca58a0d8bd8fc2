/* The plugin's exported descriptors and shared parameters. */
#ifndef VIDEO_ALIGNMENT_VIDEO_ALIGNMENT_H
#define VIDEO_ALIGNMENT_VIDEO_ALIGNMENT_H

#include <headrace/plugin.h>

extern const hr_pipeline video_alignment_pipeline;
extern const hr_stage choose_steps_stage;
extern const hr_command pack_command;

/* Frame sampling parameters, which the pipeline forwards to choose_steps. */
typedef struct sampling {
    int64_t num_frames;
    hr_choice sampling_strategy;
    int64_t random_offset, stride, num_steps, frame_stride;
    const char *training_algo;
    int64_t positive_window;
    bool whole_video;
    int64_t sample_all_stride;
} sampling;

extern const hr_param sampling_params[10];

#endif
