/* The encodings of levels and values within a page. */
#pragma once

#include "page_header.h"

/* The limits of pages that are decoded as a whole. */
constexpr size_t MAX_PAGE_SIZE = 256 << 20;
constexpr size_t MAX_PAGE_VALUE_COUNT = 1 << 24;

/* Decodes `count` definition or repetition levels, and checks them against `max_level`. */
hr_status decode_levels(hr_bytes input, uint32_t max_level, size_t count, uint8_t *levels,
                        hr_error *err);
/* Decodes `count` indices into `dictionary` and copies those elements, of `element_size` bytes. */
hr_status gather_dictionary_values(hr_bytes input, const void *dictionary, size_t dictionary_length,
                                   size_t element_size, size_t count, void *out, hr_error *err);
/* Decodes `count` values in any other encoding to the column's dtype. Byte strings point into
 * `input` or into memory from `worker`. */
hr_status decode_values(const column_descriptor *column, uint32_t encoding, hr_bytes input,
                        size_t count, void *out, hr_worker *worker, hr_error *err);
