/* Decodes chosen frames of a video: the callbacks of its hr_frame_source. */
#pragma once

#include "table.h"

typedef struct video_stream {
    hr_video_stream api;
    const hr_blob *file;
} video_stream;

static inline const packet_table *get_stream_table(const hr_video_stream *stream)
{
    return (const packet_table *)stream->table.data;
}

hr_status open_cursor(const hr_frame_source *source, hr_ints frames, void **cursor,
                      hr_worker *worker, hr_error *err);
hr_status read_frame(void *cursor, int64_t frame, hr_rect region, hr_codec_rows *rows,
                     hr_worker *worker, hr_error *err);
void close_cursor(void *cursor);
