/* A custom entropy decoder for baseline JPEG, used with libjpeg's upsampling and colour
 * conversion. It reports no errors: at any damage the caller falls back to libjpeg's decoder. */
#pragma once

#include "../jpeg/library.h"

/* The status that the decoder raises to fall back in the middle of an image. */
constexpr int ENTROPY_FALLBACK = -1;

/* Replaces the entropy decoder of a started decompressor, whose output is cropped to start at
 * `first_pixel_column`. Returns false if it cannot decode the requested rows. */
bool install_entropy_decoder(decompressor *jpeg, entropy_decoder decoder,
                             const hr_codec_request *request, uint32_t first_pixel_column);

/* Skips most rows that `request->rows_read` excludes. The decompressor must be at the first
 * requested row. */
void skip_unread_rows(decompressor *jpeg, const hr_codec_request *request);

/* Makes checkpoints for a started decompressor, or none if the scan is unsupported or damaged. */
hr_bytes make_checkpoints(decompressor *jpeg, entropy_decoder decoder);
