/* Locating large byte strings in the file, so that each can be read without the rest of its page.
 * In a Snappy page, a value's range is the independent blocks that it overlaps. */
#pragma once

#include "footer.h"
#include "table.h"

/* Returns whether a chunk's values are large enough to be worth a read each. */
bool has_large_values(const column_descriptor *column, const chunk_metadata *chunk,
                      size_t row_count);

/* Sets the range of each row's value, with memory for one block at a time. HR_ERR_DATA means that
 * the pages must be decoded as a whole, which then reports any corruption. */
hr_status find_value_ranges(hr_reader *reader, const column_descriptor *column,
                            const chunk_metadata *chunk, size_t row_count, value_range *ranges,
                            hr_worker *worker, hr_error *err);

/* Returns the size of the `scratch` memory that read_value needs. */
size_t get_value_scratch_size(const value_range *range);
hr_status read_value(hr_reader *reader, const value_range *range, uint8_t *scratch, void *out,
                     hr_error *err);
