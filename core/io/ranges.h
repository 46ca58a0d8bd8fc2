/* Reading many byte ranges at once, with as few system calls and round trips as possible. */
#pragma once

#include "io/file.h"

typedef struct range_request {
    file *file;
    uint64_t offset, size;
    uint8_t *out;
    bool is_done;
} range_request;

/* [any worker] Reads all ranges, or fails. Adjacent requests for one file share its descriptor. */
hr_status read_ranges(range_request *requests, size_t count, worker *w, hr_error *err);
