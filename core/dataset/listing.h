/* The part of an index that the host keeps for a container whose records refer to other files: the
 * path, size and version of each file, and the directories whose changes outdate the index.
 *
 * A record's entry is in the index's data section, so a listing takes 8 bytes of memory a record.
 */
#pragma once

#include "base/buffer.h"
#include "dataset/options.h"

typedef struct listing {
    uint64_t content_hash;   /* of all entries, including the files' versions */
    const uint64_t *offsets; /* of each entry, and then of their end */
    hr_bytes dependencies;   /* each is a version and a zero-terminated path */
} listing;

/* Takes a listing off the front of `table`. Returns false if it is inconsistent. */
[[nodiscard]] bool listing_parse(listing *out, hr_bytes *table, int64_t record_count);
/* [any worker] Returns whether all dependencies still have their versions. */
[[nodiscard]] bool listing_is_current(const listing *self, storage *s, worker *w);

/* Fails for a record that was listed as bad. */
hr_status listing_verify_record(hr_bytes record, uint32_t *checksum, hr_error *err);

/* The start of an entry and of a record's payload, as hr_get_record_part expects it. A bad record
 * has no parts, and its message instead. An entry has part 0, and then the path and the version of
 * each file as zero-terminated strings. */
typedef struct entry_header {
    uint32_t checksum; /* of the rest of the entry */
    uint32_t part_count;
    uint64_t part_sizes[];
} entry_header;
