/* The host's side of hr_reader: one thread's mostly sequential reads of a file. */
#pragma once

#include "io/file.h"

#include <headrace/container.h>

typedef struct buffered_reader {
    hr_reader api;
    file *file;
    worker *worker;
    _Atomic uint64_t *progress; /* optional: receives the offset of each read from the file */
    uint8_t *buffer;
    uint64_t buffer_offset;
    size_t buffered_size, read_size, max_read_size;
} buffered_reader;

/* `remote_read_size` is how much to fetch from a URL at once. The buffer is in the worker's scratch
 * memory. */
hr_status buffered_reader_init(buffered_reader *reader, file *f, size_t remote_read_size, worker *w,
                               hr_error *err);
