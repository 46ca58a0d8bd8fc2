/* The codecs of Riegeli's chunks. */
#pragma once

#include <headrace/value.h>

/* `input` must decompress to exactly `size` bytes. */
hr_status decompress_buffer(uint8_t codec, hr_bytes input, void *out, size_t size,
                            hr_worker *worker, hr_error *err);
