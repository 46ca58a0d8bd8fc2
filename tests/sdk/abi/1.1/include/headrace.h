/* headrace: record files to training batches. This is the client API; link with -lheadrace.
 *
 * The library never prints, exits or aborts. One handle serves one thread at a time, except where
 * a function says otherwise. A string that a function returns through `char **` is JSON, and the
 * caller frees it with hr_free. Functions that free, close or release accept NULL. */
#ifndef HEADRACE_H
#define HEADRACE_H

#include <headrace/params.h>
#include <headrace/types.h>

#ifdef __cplusplus
extern "C" {
#endif

#define HR_API __attribute__((visibility("default")))

HR_API const char *hr_version(void);
HR_API void hr_free(void *text);
/* Returns the one of `names` that is most similar to `typed`, or NULL if none is similar. */
HR_API const char *hr_nearest(const char *typed, const char *const *names, size_t count);

/* ---- Configs ---- */

typedef struct hr_config hr_config;
typedef struct hr_plugin hr_plugin;

typedef struct hr_progress {
    const char *task; /* such as "indexing"; NULL in an ordinary wait for a batch */
    int64_t done, total;
} hr_progress;

/* Callbacks into the program. Both run on the thread that called the library, and may be NULL. */
typedef struct hr_hooks {
    uint32_t struct_size;
    void *user;
    /* Called about every 50 ms while a call blocks. Returning false ends that call with
     * HR_ERR_INTERRUPTED, and leaves the handle usable. */
    bool (*waiting)(void *user, const hr_progress *progress);
    /* Logs a message for the user, such as one about a skipped record. */
    void (*note)(void *user, const char *message);
} hr_hooks;

/* Both return NULL if memory runs out. A handle that is opened from a config keeps a copy of it. */
HR_API hr_config *hr_config_new(void);
HR_API hr_config *hr_config_copy(const hr_config *config);
HR_API void hr_config_free(hr_config *config);

/* Each of these overrides what was set before; maps are merged key by key. A key is a setting, or
 * a dotted path such as "params.mixup". Nothing but syntax is checked until the config is used. */
HR_API hr_status hr_config_load(hr_config *config, const char *path, hr_error *err);
/* The value is YAML, which JSON is too. With a NULL key it is a map of settings. */
HR_API hr_status hr_config_set(hr_config *config, const char *key, const char *yaml, hr_error *err);
/* Sets `key` to `texts` without parsing them: a string if `count` is 1, and otherwise a list. */
HR_API hr_status hr_config_set_text(hr_config *config, const char *key, const char *const *texts,
                                    size_t count, hr_error *err);
/* As hr_config_set, but adds to the list at `key`. Any other value counts as a list of one. */
HR_API hr_status hr_config_append(hr_config *config, const char *key, const char *yaml,
                                  hr_error *err);
/* Gives the rank and the world size of a training framework, which replace the launcher's as the
 * defaults of those settings. */
HR_API hr_status hr_config_set_process_group(hr_config *config, int64_t rank, int64_t world_size,
                                             hr_error *err);
/* Attributes later values to the file `path`, or to that directory if `path` ends in a slash:
 * relative paths are resolved from there. So a config can be sent to another process as text. */
HR_API hr_status hr_config_set_origin(hr_config *config, const char *path, hr_error *err);
/* Since ABI 1.1. Gives the content of a file that `indices` or `weights` may name. The content is
 * not copied, and must outlive every call that opens this config or a copy of it. */
HR_API hr_status hr_config_add_memory_file(hr_config *config, const char *name, hr_bytes content,
                                           hr_error *err);
HR_API bool hr_config_has(const hr_config *config, const char *key);

HR_API void hr_config_set_hooks(hr_config *config, const hr_hooks *hooks);
/* Adds a plugin that is part of the program. It must outlive all that is opened with it. */
HR_API hr_status hr_config_add_plugin(hr_config *config, const hr_plugin *plugin, hr_error *err);
/* Adds a directory to the plugin search path, as HEADRACE_PLUGIN_PATH does. */
HR_API hr_status hr_config_add_plugin_folder(hr_config *config, const char *path, hr_error *err);

/* Lists every setting, plugin, pipeline, stage, container, command and service. */
HR_API hr_status hr_list(const hr_config *config, char **json, hr_error *err);
/* Describes the parameters, features, stages and outputs of a config. It needs no files. */
HR_API hr_status hr_describe(const hr_config *config, char **json, hr_error *err);
/* Builds all indexes ahead of time, and the per-record metadata that speeds up stages. */
HR_API hr_status hr_index(const hr_config *config, char **json, hr_error *err);
/* Checks every record, through the config's pipeline if it has one. Bad records are listed in
 * the result, and do not make the call fail. */
HR_API hr_status hr_verify(const hr_config *config, char **json, hr_error *err);
/* Runs a plugin's command. `arguments` holds the command's parameters, as its top-level keys. */
HR_API hr_status hr_command_run(const hr_config *config, const char *name,
                                const hr_config *arguments, char **json, hr_error *err);

/* ---- Batches ---- */

/* Dense and row-major, aligned to 64 bytes, and writable by the caller. */
typedef struct hr_array {
    const hr_field *field; /* as declared, without the batch's axis */
    hr_shape shape;        /* the actual shape, with the rows first */
    void *data;
} hr_array;

/* The caller owns a batch until it is released, from any thread, even after the loader closes. */
typedef struct hr_batch {
    uint32_t struct_size;
    bool ends_epoch; /* never set with `repeat` */
    int64_t epoch, step;
    int64_t rows;
    const hr_array *arrays;
    size_t array_count;
    /* Since ABI 1.1. With the setting `device`, the `data` of every array but those of HR_BYTES is
     * an address on this device. Its elements are complete, so any stream may read them. */
    int32_t device_type, device_index; /* as in DLPack: HR_DEVICE_CPU or HR_DEVICE_CUDA */
} hr_batch;

enum { HR_DEVICE_CPU = 1, HR_DEVICE_CUDA = 2 };

HR_API void hr_batch_release(hr_batch *batch);

/* Transfers the memory of one array from its batch to a buffer, so that keeping the labels does not
 * keep the images. Its `data` stays valid until hr_buffer_release, from any thread. */
typedef struct hr_buffer hr_buffer;
HR_API hr_buffer *hr_batch_take(hr_batch *batch, size_t array);
HR_API void hr_buffer_release(hr_buffer *buffer);
/* Since ABI 1.1. Copies the array's elements to host memory, from any device. */
HR_API hr_status hr_buffer_copy_to_host(const hr_buffer *buffer, void *out, hr_error *err);

/* Returns the array called `name`, or NULL. */
static inline const hr_array *hr_batch_array(const hr_batch *batch, const char *name)
{
    for (size_t i = 0; i < batch->array_count; i++)
        if (strcmp(batch->arrays[i].field->name, name) == 0)
            return &batch->arrays[i];
    return NULL;
}

/* ---- Loaders ---- */

typedef struct hr_loader hr_loader;

/* Checks the config and counts the records. Workers start at the first hr_loader_next. */
HR_API hr_status hr_loader_open(const hr_config *config, hr_loader **loader, hr_error *err);
HR_API void hr_loader_close(hr_loader *loader);

/* The next batch; after one with `ends_epoch` comes the first of the next epoch. A failure
 * delivers nothing and does not advance the loader. */
HR_API hr_status hr_loader_next(hr_loader *loader, hr_batch **batch, hr_error *err);
/* [any thread] Makes the call that is blocked, and all later ones that would block, fail with
 * HR_ERR_INTERRUPTED, so that the loader can be closed. */
HR_API void hr_loader_cancel(hr_loader *loader);

/* Gets the number of batches per epoch, which is the same on all ranks. */
HR_API hr_status hr_loader_length(hr_loader *loader, int64_t *batches, hr_error *err);
/* The epoch of the next batch. */
HR_API int64_t hr_loader_epoch(const hr_loader *loader);
/* Seeks to batch number `first`, counted from the start of epoch 0. At most `count` batches are
 * prefetched (INT64_MAX for no limit), until one beyond them is requested. */
HR_API hr_status hr_loader_seek(hr_loader *loader, int64_t first, int64_t count, hr_error *err);
/* Seeks to the start of `epoch`, unless it is the current one. */
HR_API hr_status hr_loader_set_epoch(hr_loader *loader, int64_t epoch, hr_error *err);

/* The state after the last delivered batch: small, and equal on all ranks. */
HR_API hr_status hr_loader_save(hr_loader *loader, char **json, hr_error *err);
HR_API hr_status hr_loader_restore(hr_loader *loader, const char *json, hr_error *err);

/* As hr_describe, for the config as it was opened. */
HR_API hr_status hr_loader_describe(const hr_loader *loader, char **json, hr_error *err);
/* Since ABI 1.1. The data's metadata of one key, such as "class_names": for each source a list of
 * strings, which is empty if neither its container nor its manifests have that key. */
HR_API hr_status hr_loader_get_metadata(hr_loader *loader, const char *key, char **json,
                                        hr_error *err);
/* Counts and times since the loader opened. */
HR_API hr_status hr_loader_stats(const hr_loader *loader, char **json, hr_error *err);

/* ---- Records, with no schema ---- */

typedef struct hr_records hr_records;

/* Opens the config's `files`, and counts their records. */
HR_API hr_status hr_records_open(const hr_config *config, hr_records **records, hr_error *err);
HR_API int64_t hr_records_count(const hr_records *records);
/* `*record` is valid until the next call. */
HR_API hr_status hr_records_get(hr_records *records, int64_t number, const hr_record **record,
                                hr_error *err);
HR_API void hr_records_close(hr_records *records);

/* ---- Writing ---- */

typedef struct hr_writer hr_writer;

/* With neither `shards` nor `shard_bytes`, the one file is `path` itself. Otherwise the files are
 * path-00000-of-0000N, filled one after another. */
typedef struct hr_writer_options {
    uint32_t struct_size;
    int32_t compression;
    int64_t shards, records; /* distribute `records` evenly over `shards` files */
    int64_t shard_bytes;     /* or start a new shard once one holds this much */
    bool overwrite;          /* replace an earlier result, and remove its other shards */
    /* Since ABI 1.1. Copied to the manifest. A single file has a manifest only if this is set. */
    const hr_metadata *metadata;
} hr_writer_options;

/* The manifest of a writer's files is its path followed by this suffix. */
#define HR_MANIFEST_SUFFIX ".manifest.json"
#define HR_MANIFEST_FORMAT "headrace-manifest"
#define HR_MANIFEST_VERSION 1

/* Creates missing directories. No file appears under its name before hr_writer_finish. */
HR_API hr_status hr_writer_open(const char *path, const hr_writer_options *options,
                                hr_writer **writer, hr_error *err);
HR_API hr_status hr_writer_add(hr_writer *writer, hr_bytes payload, hr_error *err);
/* Adds an Example or, if an entry is a sequence, a SequenceExample. */
HR_API hr_status hr_writer_add_example(hr_writer *writer, const hr_entry *entries, size_t count,
                                       hr_error *err);
/* `files`, if not NULL, receives the number of files. */
HR_API hr_status hr_writer_finish(hr_writer *writer, int64_t *files, hr_error *err);
/* Removes all that was written, unless it was finished. */
HR_API void hr_writer_close(hr_writer *writer);

/* Writes the concatenation of `pieces` to `path`, atomically. */
HR_API hr_status hr_write_file(const char *path, const hr_bytes *pieces, size_t count,
                               hr_error *err);

#ifdef __cplusplus
}
#endif

#endif
