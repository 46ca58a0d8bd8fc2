/* Containers: the file formats that records are read from. Since ABI 1.1.
 *
 * A container maps records to byte ranges and parses bytes. The host does all I/O, so a container
 * gets URLs, read-ahead, shuffling, resuming and the index cache with no code of its own.
 *
 * Unless a callback says otherwise, any worker may call it, concurrently. */
#ifndef HEADRACE_CONTAINER_H
#define HEADRACE_CONTAINER_H

#include <headrace/pipeline.h>
#include <headrace/stage.h>

typedef struct hr_byte_range {
    uint64_t offset, size;
} hr_byte_range;

/* The host's buffered access to one file. It is valid until the callback returns. */
typedef struct hr_reader hr_reader;
struct hr_reader {
    uint32_t struct_size;
    uint64_t file_size;
    /* Reads exactly `size` bytes. A range that extends past `file_size` is HR_ERR_DATA. */
    hr_status (*read)(hr_reader *reader, uint64_t offset, void *out, size_t size, hr_error *err);
};

/* Lists records that consist of other files, for a container that sets `refers_to_files`. The host
 * stores each file's size and version, reads the files with their record, and builds the index
 * again once a listed directory or a file that was read here has changed.
 *
 * Paths are relative to the shard if it is a directory, and otherwise to its parent. A directory's
 * path is empty or ends in "/". Arguments are copied. */
typedef struct hr_lister hr_lister;
struct hr_lister {
    uint32_t struct_size;
    const char *path;     /* of the shard: absolute, or a URL */
    hr_texts class_names; /* the setting, which may be empty */

    /* Returns the names that are not hidden, sorted by byte; those of subdirectories end in "/". A
     * missing directory has none. The result lasts until the next call of this or read_file. */
    hr_status (*list_directory)(hr_lister *lister, const char *directory, hr_texts *names,
                                hr_error *err);
    hr_status (*find_file)(hr_lister *lister, const char *path, bool *exists, hr_error *err);
    /* Returns a file's content, followed by a zero byte that is not counted, or NULL data if the
     * file does not exist. It lasts as long as the result of list_directory. */
    hr_status (*read_file)(hr_lister *lister, const char *path, hr_bytes *content, hr_error *err);
    /* Adds a record whose part 0 is `data`, and whose other parts are the files at `paths`, which
     * are relative to `directory`; see hr_get_record_part. It is a bad record if a file is missing,
     * or is outside `directory` and the setting `allow_external_paths` is off. Saved states depend
     * on `data` and on the files' sizes. */
    hr_status (*add_record)(hr_lister *lister, hr_bytes data, const char *directory, hr_texts paths,
                            hr_error *err);
    hr_status (*add_bad_record)(hr_lister *lister, const char *message, hr_error *err);
};

/* Returns a part of a record that hr_lister added, or NULL data if it has fewer parts. The payload
 * is a checksum, the number of parts, their sizes, and the parts. Part 0 is aligned to 8 bytes. */
static inline hr_bytes hr_get_record_part(hr_bytes payload, size_t index)
{
    const uint32_t count = ((const uint32_t *)payload.data)[1];
    const uint64_t *sizes = (const uint64_t *)payload.data + 1;
    hr_bytes part = {NULL, 0};
    if (index < count) {
        part.data = (const uint8_t *)(sizes + count);
        part.size = (size_t)sizes[index];
        while (index-- > 0)
            part.data += sizes[index];
    }
    return part;
}

/* A directory that the setting `files` names. */
typedef struct hr_directory_probe hr_directory_probe;
struct hr_directory_probe {
    uint32_t struct_size;
    const char *path; /* absolute or a URL, ending in "/" */
    hr_texts files;   /* the relative paths of some of its files, at any depth */
    /* Returns whether a file exists at a relative path. */
    bool (*has_file)(hr_directory_probe *probe, const char *path);
    /* NULL, which makes the directory one shard. A container may set it to a constant glob, to have
     * the matching files in the directory read instead. */
    const char *shard_pattern;
};

/* Receives the index of one file. The host checksums, caches and publishes it. */
typedef struct hr_indexer hr_indexer;
struct hr_indexer {
    uint32_t struct_size;
    hr_worker *worker; /* its memory lasts until build_index returns */
    hr_reader *reader;
    int64_t max_record_size; /* the setting; a larger record is HR_ERR_CONFIG */
    int64_t record_count;    /* added so far */
    /* HR_PLAIN. A container sets another value, at any time during build_index, if the records of
     * this file must be read by decode_records. */
    int32_t compression;

    /* Appends to hr_shard.table, which the host keeps in memory. */
    hr_status (*append_table)(hr_indexer *indexer, const void *data, size_t size, hr_error *err);
    /* Appends to the index's data section, which stays on disk and has no checksum. */
    hr_status (*append_data)(hr_indexer *indexer, const void *data, size_t size, hr_error *err);
    /* Counts a record of `size` decoded bytes. The `digest` values identify the data in saved
     * states, so they depend on content alone. If the file is compressed, the record may be read
     * at once, with the table as it is so far. */
    void (*add_record)(hr_indexer *indexer, uint64_t size, uint64_t digest);
    /* Returns true if the host needs no more records. The container must then complete the table
     * for those that it has added, and return HR_OK. Asking is optional, but speeds up opening. */
    bool (*request_stop)(hr_indexer *indexer);
    /* If the container sets `refers_to_files`, it adds its records here, and uses neither
     * append_data nor add_record. Otherwise NULL. */
    hr_lister *lister;
    /* Returns the installed container of a name, or NULL, for a format that builds on another. */
    const struct hr_container *(*get_container)(hr_indexer *indexer, const char *name);
};

/* One file with its index. */
typedef struct hr_shard hr_shard;
struct hr_shard {
    uint32_t struct_size;
    int32_t compression;
    uint64_t file_size;
    int64_t max_record_size;
    int64_t record_count;
    uint64_t decoded_size; /* of all records */
    hr_bytes table;        /* aligned to 8 bytes */
    /* Reads from the index's data section. Returns false if the range is not available. */
    bool (*read_index_data)(const hr_shard *shard, uint64_t offset, void *out, size_t size);
    /* Reports that the data section is damaged, so that the next run builds the index again. */
    void (*discard_index)(const hr_shard *shard);
    void *host; /* private to the host */
    /* The result of bind_features for the pipeline that reads the shard, so that only its columns
     * need be read. NULL during build_index, and if records are read with no schema. */
    const void *feature_state;
    /* Finds a service, such as an image codec, by its versioned id. */
    hr_status (*get_service)(const hr_shard *shard, const char *id, const void **table,
                             hr_error *err);
};

/* Consecutive records to decompress. */
typedef struct hr_decode_request hr_decode_request;
struct hr_decode_request {
    uint32_t struct_size;
    hr_worker *worker; /* its memory lasts until decode_records returns */
    hr_reader *reader;
    int64_t first_record, record_count;
    /* Returns the memory to fill with the `size` bytes of a requested record, or NULL. */
    void *(*allocate_record)(hr_decode_request *request, int64_t record, size_t size);
};

/* The features that a pipeline reads from each record. */
typedef struct hr_feature_set {
    uint32_t struct_size;
    const hr_feature *features;
    const hr_slot *slots; /* of each feature */
    size_t feature_count;
    bool rejects_other_keys; /* a key that is not a feature makes the record bad */
} hr_feature_set;

/* One record to parse into a sample. */
typedef struct hr_parse_request hr_parse_request;
struct hr_parse_request {
    uint32_t struct_size;
    hr_worker *worker; /* its memory lasts as long as the sample */
    const hr_feature_set *set;
    const void *state; /* the result of bind_features, or NULL */
    int64_t record;    /* within the shard */
    hr_bytes payload;
    /* The sample's values by slot, all zeros. A parser may set the `dtype` and `data` of a scalar
     * feature that is neither `raw` nor a `sequence` directly, in place of set_feature. */
    hr_value *values;
    /* Checks the entry's type and shape, and sets feature number `index`. A NULL entry means that
     * the record lacks the key, and selects the default. The entry's values are not copied. */
    hr_status (*set_feature)(hr_parse_request *request, size_t index, const hr_entry *entry,
                             hr_error *err);
};

/* The metadata key of the class names, in label order. */
#define HR_METADATA_CLASSES "class_names"

typedef struct hr_container {
    uint32_t struct_size;
    const char *name, *help; /* `name` is a value of the setting `format` */
    /* Ends the names of cached indexes, such as "tar1". It changes with the table's layout. */
    const char *index_suffix;

    /* Returns a score from 0 (another format) to 100 (certain), given the first 1 KiB of a file. */
    int32_t (*probe_format)(const char *uri, hr_bytes first_bytes);
    /* Calls add_record for each record, and writes the table. After HR_ERR_DATA the records so far
     * stay readable, and the remainder of the file counts as one bad record with that message. */
    hr_status (*build_index)(hr_indexer *indexer, hr_error *err);
    /* Returns whether the other callbacks can safely use the table, which may come from a cache. */
    bool (*validate_index)(const hr_shard *shard);
    /* Returns the bytes of a record. In a compressed file, it returns the bytes that decoding the
     * record is expected to read. It is not used with `refers_to_files`. */
    hr_byte_range (*locate_record)(const hr_shard *shard, int64_t record);
    /* Sets `entries`, `entry_count` and `is_example` from the record's `number` and `payload`.
     * A payload with no keys is no failure. The results are in memory from `worker`. */
    hr_status (*list_entries)(const hr_shard *shard, hr_record *record, hr_worker *worker,
                              hr_error *err);

    /* Optional: verifies a record, narrows `bytes` to its payload, and returns its checksum. */
    hr_status (*verify_record)(const hr_shard *shard, int64_t record, hr_bytes *bytes,
                               uint32_t *checksum, hr_error *err);
    /* Required if build_index sets hr_indexer.compression. */
    hr_status (*decode_records)(const hr_shard *shard, hr_decode_request *request, hr_error *err);
    /* Optional: sets every feature, faster than the host can with list_entries. */
    hr_status (*parse_record)(const hr_shard *shard, hr_parse_request *request, hr_error *err);
    /* [the thread that opens the loader] Optional: prepares `state` for parse_record, in memory
     * from `worker`, which lasts as long as the loader. */
    hr_status (*bind_features)(const hr_feature_set *set, hr_worker *worker, const void **state,
                               hr_error *err);

    /* Optional: sets `values`, in memory from `worker` or in the table, if the shard has `key`.
     * Pipelines get those of the first shard from hr_recipe.get_metadata. */
    hr_status (*get_metadata)(const hr_shard *shard, const char *key, hr_worker *worker,
                              hr_texts *values, hr_error *err);
    /* Optional: returns the mean number of bytes that must be decoded to reach one record, or 0 if
     * each record is read by itself. */
    uint64_t (*get_block_size)(const hr_shard *shard);
    /* [the thread that opens the loader] Optional: scores a directory, as probe_format does a
     * file. Unless `format` is set, the record files in a directory take precedence. */
    int32_t (*probe_directory)(hr_directory_probe *probe);
    bool refers_to_files; /* see hr_lister */
} hr_container;

#endif
