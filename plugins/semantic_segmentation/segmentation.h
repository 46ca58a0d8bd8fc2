/* The pipeline and the stage that this plugin registers. */
#pragma once

#include <headrace/plugin.h>

/* The values of a uint8 mask. */
constexpr int CLASS_COUNT = 256;

extern const hr_pipeline segmentation_pipeline;
extern const hr_stage map_classes_stage;
