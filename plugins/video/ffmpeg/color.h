/* Converts decoded frames to RGB. */
#pragma once

#include <headrace/vision.h>

#include <libavutil/frame.h>

/* Converts one region to uint8 RGB, in memory from `worker`, with the frame's matrix and range. */
hr_status convert_region(const AVFrame *frame, hr_rect region, hr_codec_rows *rows,
                         hr_worker *worker, hr_error *err);
