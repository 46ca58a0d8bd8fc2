/* Stages: the steps that a sample goes through.
 *
 * A stage has one struct, `self`. The host zeroes it and fills its parameters; `bind` adds what it
 * resolves; from then on it is constant, and shared by all workers. */
#ifndef HEADRACE_STAGE_H
#define HEADRACE_STAGE_H

#include <headrace/params.h>
#include <headrace/random.h>
#include <headrace/value.h>

/* The index of a field's value in every sample. A name keeps its slot until it is dropped. */
typedef int32_t hr_slot;
#define HR_NO_SLOT (-1)

/* Since ABI 1.1. Stores one record's metadata for later epochs. It lasts as long as the sample's
 * memory, so a deferred value may keep it. */
typedef struct hr_note_writer hr_note_writer;
struct hr_note_writer {
    /* [any worker, concurrent] `note` must be what hr_stage.annotate would make. Only the first
     * call has an effect. */
    void (*write)(hr_note_writer *writer, hr_bytes note, hr_worker *worker);
};

typedef struct hr_sample hr_sample;
struct hr_sample {
    uint32_t struct_size;
    hr_worker *worker;
    hr_value *values;    /* by slot */
    int64_t epoch, step; /* the step counts batches over all epochs, for schedules */
    int64_t part;        /* which of its record's samples this is: see hr_stage.count */
    bool rejected;       /* a filter sets it to leave the sample out */

    /* The generator of this stage for this sample. Each call resets it. */
    hr_rng (*rng)(const hr_sample *sample);
    /* A generator that is the same for all samples of the batch. */
    hr_rng (*batch_rng)(const hr_sample *sample);
    /* Adds to one of the loader's statistics: see hr_binder.counter. */
    void (*tally)(hr_sample *sample, int32_t counter, int64_t amount);

    /* For batch stages: this sample is number `row` of `rows`, and `row_values` gives any row as
     * it was before the stage, by slot, with nothing deferred. They last as long as the sample. */
    int64_t row, rows;
    const hr_value *(*row_values)(const hr_sample *sample, int64_t row);

    /* Returns the verified metadata that hr_stage.annotate made for this record, or else empty. */
    hr_bytes (*note)(hr_sample *sample);

    /* Since ABI 1.1. The size of this batch's aspect bucket: see hr_binder.use_bucket_size. */
    int64_t bucket_height, bucket_width;

    /* Since ABI 1.1; see hr_binder.use_other_samples. Draws one of the samples that this one's
     * epoch is made of (its source, split, subset and bucket, by weight), with one value of `rng`,
     * and runs it through the earlier stages with random values of its own. `values` are by slot,
     * as this stage would receive them, so deferred ones stay deferred. They last as long as this
     * sample. Outside a loader's batches, as in `headrace verify`, it gives this sample itself. */
    hr_status (*draw_sample)(hr_sample *sample, hr_rng *rng, const hr_value **values,
                             hr_error *err);

    /* Since ABI 1.1. `note` sets it if the record has no metadata yet and the host can store some,
     * and otherwise clears it. It is for a stage that finds the metadata in the course of its work.
     */
    hr_note_writer *note_writer;
};

/* The host's functions for a stage's `bind`. Strings and tags are copied. */
typedef struct hr_binder hr_binder;
struct hr_binder {
    uint32_t struct_size;
    bool training;
    void *user; /* hr_stage.user */

    /* Finds a field that the stage reads, of a given type and rank (or HR_ANY). If it is deferred,
     * the host computes it before each `process`. */
    hr_status (*input)(hr_binder *binder, const char *name, hr_dtype dtype, int32_t rank,
                       hr_slot *slot, hr_error *err);
    /* The same, but the stage takes the value as it is, deferred or not. */
    hr_status (*lazy_input)(hr_binder *binder, const char *name, hr_dtype dtype, int32_t rank,
                            hr_slot *slot, hr_error *err);
    /* Declares a field that the stage sets, new or not. To keep a field's tags, pass a changed
     * copy of it. The host checks each sample's value against the declaration. */
    hr_status (*output)(hr_binder *binder, const hr_field *field, hr_slot *slot, hr_error *err);
    /* Adds a tag to a field, or replaces it; a NULL value removes it. */
    hr_status (*tag)(hr_binder *binder, hr_slot slot, const char *key, const char *value,
                     hr_error *err);
    /* Hides a field from later stages and from the batch. This stage can still read it. */
    void (*drop)(hr_binder *binder, hr_slot slot);

    /* The slot of a name, or HR_NO_SLOT. */
    hr_slot (*find)(const hr_binder *binder, const char *name);
    /* Slots run from 0 to below this. */
    hr_slot (*slot_count)(const hr_binder *binder);
    /* A slot's field as declared so far, or NULL if dropped. It lasts as long as the loader. */
    const hr_field *(*field)(const hr_binder *binder, hr_slot slot);

    /* Zeroed memory that lasts as long as the loader, or NULL. */
    void *(*alloc)(hr_binder *binder, size_t size);
    /* Finds a service by its versioned id: this plugin's, else the built-in one, else another's. */
    hr_status (*service)(hr_binder *binder, const char *id, const void **table, hr_error *err);
    /* Names a statistic, such as "dropped_boxes". */
    hr_status (*counter)(hr_binder *binder, const char *name, int32_t *counter, hr_error *err);
    /* Gets the first sample that passes the stages so far, as a batch of one row, for a stage
     * that must infer its outputs from data. It reads data, and lasts until `bind` returns. */
    hr_status (*first_sample)(hr_binder *binder, hr_sample **sample, hr_error *err);
    /* The table of service number `index` among those whose ids start with `prefix`, or NULL.
     * Private plugins' services come first, and those that they override are left out. */
    const void *(*service_at)(const hr_binder *binder, const char *prefix, size_t index);

    /* false. A stage sets it if `annotate` has no metadata to store for these inputs. */
    bool no_notes;

    /* Since ABI 1.1. True if the config lists this stage, false if a pipeline added it. */
    bool is_from_config;
    /* Since ABI 1.1. Declares that the stage reads hr_sample.bucket_height and bucket_width.
     * Returns false if the config has no aspect buckets, in which case both are 0. */
    bool (*use_bucket_size)(hr_binder *binder);
    /* Since ABI 1.1. Declares that the stage calls hr_sample.draw_sample. It fails in or after a
     * batch stage. */
    hr_status (*use_other_samples)(hr_binder *binder, hr_error *err);
    /* Since ABI 1.1. Reads an entire file or URL, such as a vocabulary, followed by a zero byte
     * that is not counted. The content lasts as long as the loader. Cached results of the stage,
     * such as a filter's, are computed again when the content changes. */
    hr_status (*read_file)(hr_binder *binder, const char *uri, hr_bytes *content, hr_error *err);
};

/* A kind says what a stage may do. It fixes no order. */
enum {
    HR_STAGE_DECODE = 1,  /* turns bytes into arrays */
    HR_STAGE_EXTRACT = 2, /* derives, renames or drops fields */
    HR_STAGE_FILTER = 3,  /* may reject a sample; comes before any batch stage */
    HR_STAGE_AUGMENT = 4, /* changes values, usually at random */
    HR_STAGE_BATCH = 5,   /* may read the other rows of the batch */
};

typedef struct hr_stage {
    uint32_t struct_size;
    const char *name, *help;
    int32_t kind;
    size_t self_size;
    hr_params params;
    /* [the thread that opens the loader, once] Resolves inputs and declares outputs. */
    hr_status (*bind)(void *self, hr_binder *binder, hr_error *err);
    /* [any worker, concurrent] Sets the declared outputs. A bad record is HR_ERR_DATA, with the
     * field's name in the message. NULL if `bind` does all, as in dropping a field. */
    hr_status (*process)(const void *self, hr_sample *sample, hr_error *err);
    /* [any worker, concurrent] Optional: the record holds this many samples, and `process` extracts
     * number sample->part. It is called for each record once, and cached with the index. A pipeline
     * has at most one such stage. */
    hr_status (*count)(const void *self, hr_sample *sample, int64_t *count, hr_error *err);
    /* [any worker, concurrent] Optional: `headrace index` stores metadata for each record, which
     * may be empty, so that `process` can reach the same result faster. `note` depends only on the
     * stage's inputs, not on its parameters; it is kept only if those come directly from the
     * record, and only for this version of the plugin. */
    hr_status (*annotate)(const void *self, hr_sample *sample, hr_bytes *note, hr_error *err);
    /* [any thread, once, also after a failed bind] Optional: frees what `bind` acquired itself. */
    void (*unbind)(void *self);
    void *user; /* for stages that are made at run time */
    /* Since ABI 1.1. A batch stage sets it if it can take deferred values from `row_values`. The
     * images of the earlier stages can then stay on the device that computes them. */
    bool accepts_deferred_rows;
    /* Since ABI 1.1. A filter sets it if its decision depends on its inputs and parameters alone.
     * The loader then finds the kept samples once, and its epochs contain only those. */
    bool is_deterministic;
} hr_stage;

/* Defines `word`_stage from the struct `word`, `word`_params, `word`_bind and `word`_process.
 * After the help may come further members of hr_stage. C only. */
#define HR_DEFINE_STAGE(word, stage_kind, ...)                                                     \
    __attribute__((visibility("hidden")))                                                          \
    const hr_stage word##_stage = {.struct_size = sizeof(hr_stage),                                \
                                   .name = #word,                                                  \
                                   .kind = (stage_kind),                                           \
                                   .self_size = sizeof(word),                                      \
                                   .params = HR_PARAMS(word##_params),                             \
                                   .bind = word##_bind,                                            \
                                   .process = word##_process,                                      \
                                   .help = __VA_ARGS__}

/* Declares an output that has no tags and pads with zeros. */
static inline hr_status hr_declare(hr_binder *binder, const char *name, hr_dtype dtype,
                                   hr_shape shape, hr_slot *slot, hr_error *err)
{
    hr_field field = {name, dtype, 0, shape, 0, NULL, 0};
    return binder->output(binder, &field, slot, err);
}

/* Makes the value in a slot a new array and returns its elements for filling, or NULL. */
static inline void *hr_emit(hr_sample *sample, hr_slot slot, hr_dtype dtype, hr_shape shape)
{
    return hr_value_new(&sample->values[slot], dtype, shape, sample->worker);
}

#endif
