/* Sources whose frames are decoded in order, such as videos. */
#pragma once

#include "plan.h"

#include <headrace/plugin.h>
#include <headrace/video.h>

extern const hr_service clip_service;

bool is_frame_source(const image_op *op);
/* Calls `visit` on this worker with each index into `frames`, which ascend strictly. It may open
 * that frame of the source `op` at no cost beyond decoding the frames in one pass. */
hr_status visit_frames_in_order(const image_op *op, hr_ints frames, hr_part visit, void *job,
                                hr_worker *worker, hr_error *err);
