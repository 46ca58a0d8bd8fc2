/* What this plugin registers. */
#ifndef DETECTION_DETECTION_H
#define DETECTION_DETECTION_H

#include <headrace/plugin.h>

extern const hr_pipeline detection_pipeline;
extern const hr_stage check_objects_stage, choose_clip_stage, pad_objects_stage,
    anchor_targets_stage;
extern const hr_command pack_command;
extern const hr_service anchor_previewer;

/* Parameters that the pipeline forwards to a stage. */
#define MAX_BOXES_PARAM(owner)                                                                     \
    HR_PARAM(owner, max_boxes, "50",                                                               \
             "Maximum number of boxes in a frame. More make a bad record.", .min = 1,              \
             .max = 1 << 16)
#define NUM_CLASSES_PARAM(owner)                                                                   \
    HR_PARAM(owner, num_classes, "30", "Labels run from 1 to this. A higher one is a bad record.", \
             .min = 1, .max = 1 << 24)
#define SEQUENCE_LENGTH_PARAM(owner)                                                               \
    HR_PARAM(owner, sequence_length, "2", "Frames in a clip.", .min = 1, .max = 1 << 16)

/* Tags of a level's class targets, for the previewer: the image's name; and the stride followed by
 * each anchor's height and width, as integer pixels separated by spaces. */
#define TAG_ANCHOR_IMAGE "anchor_image"
#define TAG_ANCHOR_SIZES "anchor_sizes"

#endif
