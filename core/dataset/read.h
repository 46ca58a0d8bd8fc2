/* Reading records into memory. Every record that the library reads comes through here. */
#pragma once

#include "dataset/span.h"

/* [any worker] Indexes the shards if necessary, and reads the spans, which it may modify. */
hr_status read_shard_spans(shard_span *spans, size_t count, record_memory *memory, worker *w,
                           hr_error *err);

/* Asks the kernel to start reading a record of an indexed, uncompressed shard. */
void prefetch_record(record_location location);

/* Reads the records of indexed shards in order, many at a time. Start from all zeros. */
typedef struct sequential_reader {
    record_memory memory;
    shard_span buffered;
} sequential_reader;

/* Returns a record's stored bytes, which last until the next call. If it must be read, records up
 * to number `end` are read with it, within the size that suits the shard's storage. */
hr_status read_next_record(sequential_reader *reader, record_location location, int64_t end,
                           worker *w, hr_bytes *bytes, hr_error *err);
/* Returns how many records such a read has at most. */
int64_t get_sequential_read_length(const shard *s);
