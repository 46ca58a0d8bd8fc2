/* Built against the headers of ABI 1.1, beside it, and never changed: every later 1.x host must run
 * it. Its files are "ROWS" followed by records of four grey pixels. */
#include <headrace/plugin.h>
#include <headrace/vision.h>

enum { MAGIC_SIZE = 4, ROW_SIZE = 4 };

/* ---- The container ---- */

static int32_t probe_format(const char *uri, hr_bytes first_bytes)
{
    return first_bytes.size >= MAGIC_SIZE && !memcmp(first_bytes.data, "ROWS", MAGIC_SIZE) ? 90 : 0;
}

static hr_status build_index(hr_indexer *indexer, hr_error *err)
{
    for (uint64_t offset = MAGIC_SIZE; offset < indexer->reader->file_size; offset += ROW_SIZE) {
        uint32_t row;
        HR_PASS(indexer->reader->read(indexer->reader, offset, &row, ROW_SIZE, err));
        indexer->add_record(indexer, ROW_SIZE, row);
    }
    return HR_OK;
}

static bool validate_index(const hr_shard *shard)
{
    return shard->table.size == 0;
}

static hr_byte_range locate_record(const hr_shard *shard, int64_t record)
{
    return (hr_byte_range){MAGIC_SIZE + (uint64_t)record * ROW_SIZE, ROW_SIZE};
}

static hr_status list_entries(const hr_shard *shard, hr_record *record, hr_worker *worker,
                              hr_error *err)
{
    hr_entry *entry = worker->alloc(worker, sizeof *entry);
    hr_bytes *value = worker->alloc(worker, sizeof *value);
    HR_NEED(entry && value, err);
    *value = record->payload;
    *entry = (hr_entry){"row", HR_BYTES, .values = value, .count = 1};
    record->entries = entry;
    record->entry_count = 1;
    record->is_example = true;
    return HR_OK;
}

static const hr_container container = {
    sizeof container, "rows",         "Rows of pixels.", "rows1",      probe_format,
    build_index,      validate_index, locate_record,     list_entries,
};

/* ---- A stage that reads a file, draws a sample and adds an operation on a neighbourhood ---- */

typedef struct {
    const char *offset_file;
    const hr_vision *vision;
    hr_bytes offset;
    hr_slot image, other;
} shift_left;

static const hr_param shift_left_params[] = {
    HR_PARAM(shift_left, offset_file, "offset", "A file whose first byte is added to each pixel."),
};

static hr_status shift_left_bind(void *state, hr_binder *binder, hr_error *err)
{
    shift_left *self = state;
    HR_PASS(binder->service(binder, HR_VISION, (const void **)&self->vision, err));
    HR_PASS(binder->read_file(binder, self->offset_file, &self->offset, err));
    HR_PASS(binder->use_other_samples(binder, err));
    HR_PASS(binder->lazy_input(binder, "image", HR_UINT8, 3, &self->image, err));
    hr_field field = *binder->field(binder, self->image);
    HR_PASS(binder->output(binder, &field, &self->image, err));
    field.name = "other";
    return binder->output(binder, &field, &self->other, err);
}

static void copy_right_neighbors(const void *user, const hr_window *window, void *out)
{
    for (int64_t x = 0; x < window->width; x++)
        ((uint8_t *)out)[x] = ((const uint8_t *)window->rows[0])[x + 2] + *(const uint8_t *)user;
}

static hr_status shift_left_process(const void *state, hr_sample *sample, hr_error *err)
{
    const shift_left *self = state;
    const hr_value *other;
    hr_rng rng = sample->rng(sample);
    HR_PASS(sample->draw_sample(sample, &rng, &other, err));
    sample->values[self->other] = other[self->image];
    const hr_neighborhood operation = {
        sizeof operation, 1, 0, HR_BORDER_REPLICATE, copy_right_neighbors, self->offset.data};
    return self->vision->map_neighborhood(&sample->values[self->image], &operation, sample->worker,
                                          err);
}

HR_DEFINE_STAGE(shift_left, HR_STAGE_AUGMENT, "Moves each pixel one column to the left.");

/* ---- A pipeline with an insertion point ---- */

static hr_status build_pipeline(void *self, hr_recipe *recipe, hr_error *err)
{
    HR_FEATURE(recipe, .name = "image", .key = "row", .dtype = HR_UINT8, .raw = true,
               .shape = HR_DIMS(1, ROW_SIZE, 1));
    recipe->mark_insertion_point(recipe);
    recipe->stage(recipe, "shift_left", NULL);
    return HR_OK;
}

static const hr_pipeline pipeline = {.struct_size = sizeof pipeline,
                                     .name = "shifted_rows",
                                     .help = "Shifted rows of pixels.",
                                     .build = build_pipeline};

HR_PLUGIN(.name = "frozen_1_1", .version = "1.0", .containers = HR_LIST(hr_container, &container),
          .stages = HR_LIST(hr_stage, &shift_left_stage),
          .pipelines = HR_LIST(hr_pipeline, &pipeline));
