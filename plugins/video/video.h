/* What this plugin registers. */
#pragma once

#include <headrace/plugin.h>

extern const hr_stage decode_video_stage;
extern const hr_pipeline kinetics_pipeline;
