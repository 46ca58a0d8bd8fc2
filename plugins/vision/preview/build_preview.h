#pragma once

#include "sample_preview.h"

/* Builds the preview of `row`, with up to `frames` frames of each clip. The result does not refer
 * to `batch`, and lasts as long as the command. */
hr_status build_sample_preview(hr_call *call, const hr_batch *batch, int64_t row, int64_t frames,
                               sample_preview *out, hr_error *err);
