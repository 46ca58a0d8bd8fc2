/* The plugin's exported descriptors. */
#ifndef IMAGENET_IMAGENET_H
#define IMAGENET_IMAGENET_H

#include <headrace/plugin.h>

extern const hr_pipeline imagenet_pipeline;
extern const hr_stage pca_jitter_stage, regnet_original_crop_stage, shift_label_stage;
extern const hr_command pack_command, demo_command;

#endif
