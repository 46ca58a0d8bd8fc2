/* Sequential reading of a file's decoded content, frame by frame. */
#pragma once

#include "framing.h"

#include <headrace/container.h>

typedef struct stream stream;
struct stream {
    /* Reads `size` bytes, or skips them if `out` is null, and advances `position`. It stops early
     * only at the end of the content. A corrupt stream is HR_ERR_DATA. */
    hr_status (*read)(stream *input, void *out, uint64_t size, hr_error *err);
    hr_reader *reader;
    uint64_t position; /* in the decoded content */
};

stream make_uncompressed_stream(hr_reader *reader);

/* Reads and validates a frame's header. `length` is -1 at the end of the content. */
hr_status read_frame_header(stream *input, int64_t max_record_size,
                            uint8_t header[FRAME_HEADER_SIZE], int64_t *length, hr_error *err);
/* As stream.read, but the end of the content is an error. */
hr_status read_frame_body(stream *input, void *out, uint64_t size, hr_error *err);
