/* The host's part of JPEG decoding. It accepts only files that libjpeg-turbo reads without a
 * warning and that the kernels can decode; the CPU decodes, or rejects, all others. */
#pragma once

#include "kernels/tasks.h"

/* Fills `image`, except its addresses, for decoding `region`. `scan` receives the rest of the file
 * from its entropy-coded data on. */
[[nodiscard]] bool parse_jpeg(hr_bytes file, hr_rect region, jpeg_image *image, hr_bytes *scan);

/* Copies the entropy-coded data to `out`, without stuffed zeros and restart markers. `out` holds
 * scan.size + SCAN_PADDING bytes. `interval_offsets` receives the bit offset of each restart
 * interval, and of the end. Returns false unless there are `interval_count` intervals. */
[[nodiscard]] bool copy_entropy_data(hr_bytes scan, uint32_t interval_count,
                                     uint32_t *interval_offsets, uint8_t *out);
