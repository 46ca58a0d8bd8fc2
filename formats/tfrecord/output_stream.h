/* Writes a file sequentially, with optional compression. The output depends only on the content,
 * not on threads or timing. */
#pragma once

#include <headrace/types.h>

typedef struct output_stream output_stream;

/* Takes ownership of `descriptor`, even on failure. These functions return nullptr or false with
 * errno on failure, after which the stream can only be freed. */
output_stream *output_stream_open(int descriptor, int32_t compression);
[[nodiscard]] bool output_stream_write(output_stream *s, const void *data, size_t size);
/* Writes the buffered data and closes the file. If `is_durable`, waits until it is on the disk. */
[[nodiscard]] bool output_stream_finish(output_stream *s, bool is_durable);
void output_stream_free(output_stream *s);
