/* Opens a blob with libavformat, which can then read nothing else. */
#pragma once

#include <headrace/container.h>
#include <headrace/ranged_input.h>

#include <libavformat/avformat.h>

typedef enum container_kind : uint8_t {
    CONTAINER_MP4,
    CONTAINER_MATROSKA,
    CONTAINER_AVI
} container_kind;

typedef struct video_input {
    const hr_blob *file;
    hr_worker *worker;
    container_kind kind;
    AVFormatContext *format;
    AVIOContext *io;
    /* Reads within this range succeed with no I/O, and leave the buffer unset. */
    hr_byte_range skipped;

    uint64_t position, previous_end;
    size_t read_size; /* doubles while reads are consecutive */
    hr_status read_status;
    hr_error read_error;
} video_input;

/* Close the input after a failure too. */
hr_status open_video_input(video_input *self, const hr_blob *file, hr_worker *worker,
                           hr_error *err);
void close_video_input(video_input *self);
/* Fails with the cause of libavformat's `code`, which may be a failure to read the blob. */
hr_status fail_demuxing(const video_input *self, int code, hr_error *err);
