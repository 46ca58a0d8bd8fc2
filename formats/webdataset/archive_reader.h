/* Listing the members of a tar file, with libarchive on a stream. */
#pragma once

#include "compressed.h"

typedef struct tar_member {
    const char *name; /* lasts until the next call; nullptr at the end of the archive */
    bool is_regular_file;
    uint64_t header_offset, data_offset, size, end_offset;
} tar_member;

typedef struct archive_reader {
    struct archive *archive;
    stream *input;
    restart_table *restarts;       /* nullptr unless `input` inflates */
    uint64_t position, end_offset; /* the latter of the last member */
    char last_name[256];           /* for messages */
    hr_status status;              /* of the last callback */
    hr_error error;
    uint8_t block[TAR_BLOCK_SIZE];
} archive_reader;

/* Close the reader after a failure too. */
hr_status open_archive(archive_reader *reader, stream *input, restart_table *restarts,
                       hr_error *err);
/* A truncated or corrupt archive is HR_ERR_DATA. */
hr_status read_next_member(archive_reader *reader, tar_member *member, hr_error *err);
void close_archive(archive_reader *reader);
