/* A fast path for non-interlaced 8-bit PNG: ISA-L inflates it, and nothing right of the region is
 * unfiltered. It reports no errors: at any damage the caller falls back to libpng. */
#pragma once

#include "common.h"

constexpr int CHUNK_OVERHEAD = 12; /* length, name and checksum */

typedef struct simple_png {
    hr_bytes chunks; /* the rest of the file, from its first IDAT */
    size_t width, height, channels;
} simple_png;

/* Decodes the region's rows in their stored format, from column 0. Returns false if the caller must
 * fall back. */
bool read_simple_png(const simple_png *image, const hr_codec_request *request, hr_codec_rows *rows,
                     hr_worker *worker);
