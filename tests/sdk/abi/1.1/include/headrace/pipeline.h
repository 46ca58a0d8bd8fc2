/* Pipelines: named recipes. One turns its parameters into a feature map and a list of stages by
 * name, as a config could, so it has no private fast path. */
#ifndef HEADRACE_PIPELINE_H
#define HEADRACE_PIPELINE_H

#include <headrace/params.h>

/* One key to parse from each record.
 *
 *   shape           of an Example or a context       with `sequence`, T steps
 *   [2, 3]          exactly 6 values                 [T, 2, 3]
 *   [-1, 4]         any multiple of 4; none if       [T, most, 4] filled with zeros, and the
 *                   the key is absent                field "<name>/row_lengths", int64 [T]
 */
typedef struct hr_feature {
    const char *key;
    hr_dtype dtype; /* HR_INT64, HR_FLOAT32 or HR_BYTES; with `raw`, any numeric type */
    hr_shape shape;
    const char *name;     /* of the field, if not the key */
    const char *fallback; /* YAML: the values of an absent key of fixed shape, or one for all */
    bool sequence;        /* a feature list of a SequenceExample */
    bool optional;        /* an absent feature list of fixed shape has no steps */
    bool raw;             /* the values lie in one byte string (per step), little-endian */
} hr_feature;

/* Some consecutive records of one file. */
typedef struct hr_segment {
    const char *uri;
    int64_t skip, take; /* take -1 is all the rest */
    int64_t records;    /* in the whole file if metadata says so, which is then checked; else -1 */
} hr_segment;

/* The host's interface for a pipeline's `build`. All arguments are copied. A function that returns
 * void records its failure, and the host reports it when `build` returns. */
typedef struct hr_recipe hr_recipe;
struct hr_recipe {
    uint32_t struct_size;
    bool training;
    bool has_features;  /* the config has `features`, which the host adds after the pipeline's */
    hr_texts files;     /* the `files` setting, not yet expanded; empty when only describing */
    int64_t batch_size; /* 0 if the config gives none; the pipeline may then set its own */
    double fraction;    /* 1; if set lower, only that leading fraction of the records is used */

    /* With no feature at all, a sample has the record's bytes in the field "payload". */
    void (*feature)(hr_recipe *recipe, const hr_feature *feature);
    /* See HR_STAGE. `name` resolves to this plugin's stage, else the built-in one, else another
     * plugin's; "plugin.name" selects one. The host's own stages are "duplicate" and "views". */
    void (*stage)(hr_recipe *recipe, const char *name, const hr_arg *args);
    /* With no segment at all, the host reads every file that `files` names, in sorted order. */
    void (*segment)(hr_recipe *recipe, const hr_segment *segment);
    /* Adds the features, stages and segments of the pipeline `name`. */
    hr_status (*include)(hr_recipe *recipe, const char *name, const hr_arg *args, hr_error *err);

    /* The first record of the data, then at each call the next; NULL when there is none. It lasts
     * until the next call. Records that cannot be read are left for the run to report. */
    hr_status (*peek)(hr_recipe *recipe, const hr_record **record, hr_error *err);
    /* The paths that match a glob, sorted, perhaps none. A path that exists is never a glob. */
    hr_status (*glob)(hr_recipe *recipe, const char *pattern, hr_texts *paths, hr_error *err);
    /* Reads an entire metadata file, followed by a zero byte that is not counted. */
    hr_status (*read_file)(hr_recipe *recipe, const char *uri, hr_bytes *content, hr_error *err);
    /* Zeroed memory, or NULL. Like the results above, it lasts as long as the loader. */
    void *(*alloc)(hr_recipe *recipe, size_t size);
    /* Formats a string as printf does, or returns NULL. */
    HR_PRINTF(2, 3) const char *(*format)(hr_recipe *recipe, const char *format, ...);

    hr_texts own_names; /* the fields that the loader itself adds, such as "record" */
    /* NULL. A pipeline that infers its features from some records sets it to the hint for the error
     * of a record that they do not fit. A key that they leave out then makes a record bad. */
    const char *guessed;
    /* 0. A pipeline whose batches are huge sets the default of the setting `prefetch`. */
    int64_t prefetch;

    /* Since ABI 1.1. The config's `stages` run after the stages added so far. Call it after the
     * geometry and colour stages, and before those that derive targets or change the layout. The
     * last call holds. A call by an included pipeline holds only if the including one makes none,
     * and adds no stage after it. With no call, `stages` run before the first batch stage. */
    void (*mark_insertion_point)(hr_recipe *recipe);
    /* Since ABI 1.1. The values of `key` in the manifests of the files that will be read; none
     * unless every file has a current manifest with that key. Manifests that disagree are an error,
     * except that a list may extend another. A container's own metadata, such as the class names
     * of a directory, takes precedence. */
    hr_status (*get_metadata)(hr_recipe *recipe, const char *key, hr_texts *values, hr_error *err);
    /* Since ABI 1.1. The record files that `pattern` selects, as if it were the setting `files`:
     * metadata files are left out, and no match, a missing shard or a copy is an error. */
    hr_status (*list_record_files)(hr_recipe *recipe, const char *pattern, hr_texts *paths,
                                   hr_error *err);
    /* Since ABI 1.1. Converts `args` to a map, for a parameter of type hr_node, such as the nested
     * stage lists of "views". Its contents last as long as the loader. */
    hr_node (*create_map)(hr_recipe *recipe, const hr_arg *args);
};

typedef struct hr_pipeline {
    uint32_t struct_size;
    const char *name, *help;
    size_t self_size;
    hr_params params;
    /* [the thread that opens the loader, once] `self` holds the parameters. */
    hr_status (*build)(void *self, hr_recipe *recipe, hr_error *err);
} hr_pipeline;

/* Peeks at the next record that has any key, for a pipeline that inspects its data's layout. After
 * 17 records without keys, it returns the last of those. */
static inline hr_status hr_peek_example(hr_recipe *recipe, const hr_record **record, hr_error *err)
{
    int tries = 16;
    do
        HR_PASS(recipe->peek(recipe, record, err));
    while (*record && (*record)->entry_count == 0 && tries-- > 0);
    return HR_OK;
}

#ifndef __cplusplus
/* HR_STAGE(recipe, "resize", HR_ARG("size", self->size), HR_ARG("antialias", true)); */
#define HR_STAGE(recipe, ...) HR_STAGE_(recipe, __VA_ARGS__, HR_ARGS_END)
#define HR_STAGE_(recipe, name, ...) (recipe)->stage(recipe, name, (const hr_arg[]){__VA_ARGS__})

/* HR_FEATURE(recipe, "boxes", HR_FLOAT32, HR_DIMS(-1, 4), .sequence = true); */
#define HR_FEATURE(recipe, ...) (recipe)->feature(recipe, (const hr_feature[]){[0] = {__VA_ARGS__}})
#endif

#endif
