#include "fixtures.h"

#include <stdlib.h>

void write_numbered(const char *path, int32_t compression, int64_t first, int64_t count,
                    size_t size)
{
    hr_writer *writer = start_records(path, compression);
    char *name = calloc(1, size + 32);
    for (int64_t id = first; id < first + count; id++) {
        size_t length = (size_t)snprintf(name, 32, "n%" PRId64, id);
        for (uint64_t state = (uint64_t)id; length < size; length++) {
            state = state * 6364136223846793005u + 1442695040888963407u;
            name[length] = (char)('a' + (state >> 60));
        }
        hr_entry noise = INTS("noise", id, id, id, id);
        noise.count = (size_t)(id % 4 + 1);
        ADD_EXAMPLE(writer, INTS("id", id), noise, BYTES("name", name, length));
    }
    free(name);
    finish_records(writer);
}

int64_t take_ids(hr_loader *loader, int64_t batches, int64_t *ids)
{
    int64_t count = 0;
    for (bool ended = false; !ended && batches-- > 0;) {
        hr_batch *batch = read_next_batch(loader);
        memcpy(ids + count, get_batch_array(batch, "id", HR_INT64, nullptr),
               (size_t)batch->rows * sizeof *ids);
        count += batch->rows;
        ended = batch->ends_epoch;
        hr_batch_release(batch);
    }
    return count;
}

static int compare_int64(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) -
           (*(const int64_t *)a < *(const int64_t *)b);
}

int64_t count_distinct(int64_t *ids, int64_t count)
{
    qsort(ids, (size_t)count, sizeof *ids, compare_int64);
    int64_t distinct = count > 0;
    for (int64_t i = 1; i < count; i++)
        distinct += ids[i] != ids[i - 1];
    return distinct;
}

/* All stub stages share one struct: they read "id", and write the field `to`. */
typedef struct stub_stage {
    const char *from, *to, *token;
    int64_t every;
    double weight;
    hr_slot id, out;
    int32_t counter;
} stub_stage;

static const hr_param stub_params[] = {
    HR_PARAM(stub_stage, to, "out", "The result."),
    HR_PARAM(stub_stage, every, "2", "Acts on multiples of this.", .min = 1, .max = INFINITY),
    HR_PARAM(stub_stage, weight, "0.5", "Unused.", .min = 0, .max = 1),
    HR_PARAM(stub_stage, from, "id", "The input."),
    HR_PARAM(stub_stage, token, nullptr, "Unused.", .flags = HR_SECRET),
};

static int64_t get_id(const stub_stage *t, const hr_value *values)
{
    return *(const int64_t *)values[t->id].data;
}

static hr_status bind_input(void *self, hr_binder *binder, hr_error *err)
{
    stub_stage *t = self;
    HR_PASS(binder->counter(binder, "seen", &t->counter, err));
    return binder->input(binder, t->from, HR_INT64, 0, &t->id, err);
}

static hr_status bind_pair(void *self, hr_binder *binder, hr_error *err)
{
    HR_PASS(bind_input(self, binder, err));
    return hr_declare(binder, ((stub_stage *)self)->to, HR_INT64, HR_SHAPE(2),
                      &((stub_stage *)self)->out, err);
}

static hr_status emit_pair(const stub_stage *t, hr_sample *sample, int64_t a, int64_t b,
                           hr_error *err)
{
    int64_t *out = hr_emit(sample, t->out, HR_INT64, HR_SHAPE(2));
    HR_NEED(out, err);
    out[0] = a;
    out[1] = b;
    return HR_OK;
}

static hr_status emit_random_values(const void *self, hr_sample *sample, hr_error *err)
{
    hr_rng sample_rng = sample->rng(sample), shared = sample->batch_rng(sample);
    sample->tally(sample, ((const stub_stage *)self)->counter, 1);
    return emit_pair(self, sample, hr_integer(&sample_rng, 0, 1 << 30),
                     hr_integer(&shared, 0, 1 << 30), err);
}

static hr_status reject_multiples(const void *self, hr_sample *sample, hr_error *err)
{
    sample->rejected = get_id(self, sample->values) % ((const stub_stage *)self)->every == 0;
    return HR_OK;
}

static hr_status keep(const void *self, hr_sample *sample, hr_error *err)
{
    sample->rejected = get_id(self, sample->values) % ((const stub_stage *)self)->every != 1;
    return HR_OK;
}

static hr_status fail_some(const void *self, hr_sample *sample, hr_error *err)
{
    bool bad = (get_id(self, sample->values) + 1) % ((const stub_stage *)self)->every == 0;
    return bad ? hr_fail(err, HR_ERR_DATA, "id: is unlucky") : HR_OK;
}

static hr_status mirror(const void *self, hr_sample *sample, hr_error *err)
{
    const hr_value *partner = sample->row_values(sample, sample->rows - 1 - sample->row);
    return emit_pair(self, sample, get_id(self, partner), sample->rows, err);
}

static hr_status emit_wrong_shape(const void *self, hr_sample *sample, hr_error *err)
{
    HR_NEED(hr_emit(sample, ((const stub_stage *)self)->out, HR_INT64, HR_SHAPE(3)), err);
    return HR_OK;
}

static hr_status count_parts(const void *self, hr_sample *sample, int64_t *count, hr_error *err)
{
    *count = get_id(self, sample->values) % 3;
    return HR_OK;
}

static hr_status take_part(const void *self, hr_sample *sample, hr_error *err)
{
    return emit_pair(self, sample, sample->part, sample->step, err);
}

static hr_status annotate_id(const void *self, hr_sample *sample, hr_bytes *note, hr_error *err)
{
    *note = (hr_bytes){sample->values[((const stub_stage *)self)->id].data, sizeof(int64_t)};
    return HR_OK;
}

static hr_status emit_metadata(const void *self, hr_sample *sample, hr_error *err)
{
    hr_bytes note = sample->note(sample);
    return emit_pair(self, sample, note.size ? *(const int64_t *)note.data : -1, 0, err);
}

/* A deferred grid of id % 3 + 1 by id % 2 + 1, all of id, whose rows are written in parallel. */

typedef struct grid_job {
    const hr_value *value;
    int32_t *out;
} grid_job;

static hr_status write_grid_row(void *argument, int64_t row, hr_worker *worker, hr_error *err)
{
    const grid_job *job = argument;
    for (int64_t i = 0; i < job->value->shape.dims[1]; i++)
        job->out[row * job->value->shape.dims[1] + i] = (int32_t)*(const int64_t *)job->value->data;
    return HR_OK;
}

static hr_status write_grid(const hr_value *value, void *out, hr_worker *worker, hr_error *err)
{
    return worker->parallel(worker, value->shape.dims[0], write_grid_row, &(grid_job){value, out},
                            err);
}

static hr_status bind_grid(void *self, hr_binder *binder, hr_error *err)
{
    stub_stage *t = self;
    HR_PASS(bind_input(self, binder, err));
    return binder->output(binder, &(hr_field){t->to, HR_INT32, 0, HR_DIMS(-1, -1), -7}, &t->out,
                          err);
}

static hr_status grid(const void *self, hr_sample *sample, hr_error *err)
{
    static const hr_deferred deferred = {sizeof deferred, write_grid};
    const stub_stage *t = self;
    int64_t id = get_id(t, sample->values);
    sample->values[t->out] = (hr_value){HR_INT32, HR_DIMS(id % 3 + 1, id % 2 + 1),
                                        sample->values[t->id].data, &deferred};
    return HR_OK;
}

#define STUB_STAGE(word, stage_kind, ...)                                                          \
    &(const hr_stage){                                                                             \
        sizeof(hr_stage),       word,       "A stub.", HR_STAGE_##stage_kind, sizeof(stub_stage),  \
        HR_PARAMS(stub_params), __VA_ARGS__}

typedef struct preset {
    hr_choice flavour;
    int64_t every;
    double fraction;
    hr_ints slice;
} preset;

static const hr_param preset_params[] = {
    HR_PARAM(preset, flavour, "plain", "A set of defaults.", .choices = "plain|spicy",
             .presets = (const char *const[]){nullptr, "{every: 5}"}),
    HR_PARAM(preset, every, "3", "For the filter."),
    HR_PARAM(preset, fraction, "1", "Of the records."),
    HR_PARAM(preset, slice, nullptr, "Skip, take and stated count.", .min_count = 3,
             .max_count = 3),
};

static hr_status build_preset(void *self, hr_recipe *recipe, hr_error *err)
{
    const preset *p = self;
    for (size_t i = 0; p->slice.count && i < recipe->files.count; i++)
        recipe->segment(recipe, &(hr_segment){recipe->files.items[i], p->slice.items[0],
                                              p->slice.items[1], p->slice.items[2]});
    recipe->fraction = p->fraction;
    HR_FEATURE(recipe, "id", HR_INT64);
    if (p->every > 0)
        HR_STAGE(recipe, "drop", HR_ARG("every", p->every));
    HR_STAGE(recipe, "draw");
    HR_STAGE(recipe, "mirror", HR_ARG("to", "partner"));
    return HR_OK;
}

static const hr_pipeline preset_pipeline = {
    sizeof(hr_pipeline),      "preset",    "A stub.", sizeof(preset),
    HR_PARAMS(preset_params), build_preset};

const hr_plugin test_plugin = {
    sizeof(hr_plugin),
    HR_ABI_MAJOR,
    HR_ABI_MINOR,
    "stubs",
    "1",
    HR_LIST(hr_stage, STUB_STAGE("draw", AUGMENT, bind_pair, emit_random_values),
            STUB_STAGE("drop", FILTER, bind_input, reject_multiples),
            STUB_STAGE("keep", FILTER, bind_input, keep),
            STUB_STAGE("fail_some", EXTRACT, bind_input, fail_some),
            STUB_STAGE("mirror", BATCH, bind_pair, mirror),
            STUB_STAGE("cheat", EXTRACT, bind_pair, emit_wrong_shape),
            STUB_STAGE("parts", EXTRACT, bind_pair, take_part, count_parts),
            STUB_STAGE("noted", DECODE, bind_pair, emit_metadata, .annotate = annotate_id),
            STUB_STAGE("grid", DECODE, bind_grid, grid)),
    HR_LIST(hr_pipeline, &preset_pipeline),
    .services = HR_LIST(hr_service, &stub_storage),
};
