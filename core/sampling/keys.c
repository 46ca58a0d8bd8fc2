#include "sampling/keys.h"

#include "base/hash.h"
#include "base/system.h"
#include "source/record_pass.h"
#include "source/work_hash.h"

#include <headrace/numbers.h>

typedef struct key_pass {
    record_pass records;
    key_table *keys;
    atomic_bool has_found_random_stage; /* which invalidates the plan */

    /* Of the segment that is being computed. */
    int64_t *table;
    int64_t first_row;
} key_pass;

static int64_t get_first_row(const key_pass *pass, int64_t record)
{
    const source *s = pass->records.source;
    return s->first_samples && !pass->keys->plan.is_per_record ? s->first_samples[record] : record;
}

/* ---- One record, on a worker ---- */

static int64_t get_double_bits(double number)
{
    int64_t bits;
    number += 0.0; /* the bits of -0.0 are KEY_REJECTED */
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

static int64_t get_scalar_key(const hr_value *value, key_kind kind)
{
    if (value->dtype == HR_BYTES) {
        const hr_bytes *text = value->data;
        return (int64_t)(hash_number(text->size, crc64_ecma_refl(0, text->data, text->size)) >> 1);
    }
    double number = hr_number_at(value->dtype, value->data, 0);
    if (kind == KEY_WEIGHT || (value->dtype > HR_INT64 && value->dtype != HR_BOOL))
        return get_double_bits(number);
    return hr_dtype_size(value->dtype) == 8 ? *(const int64_t *)value->data : (int64_t)number;
}

static hr_status read_key(const key_column *column, sample *s, int64_t *key, hr_error *err)
{
    hr_value *value = &s->api.values[column->slot];
    const hr_shape *shape = &value->shape;
    if (column->kind == KEY_LENGTH) {
        *key = shape->rank ? shape->dims[0] : (int64_t)((const hr_bytes *)value->data)->size;
    } else if (column->kind == KEY_SIZE) {
        const int64_t *sides = shape->dims + (shape->rank == 4);
        *key = HR_MIN(sides[0], INT32_MAX) << 32 | HR_MIN(sides[1], INT32_MAX);
    } else if (hr_shape_count(shape) != 1) {
        return hr_fail(err, HR_ERR_CONFIG, "%s: the field \"%s\" has %" PRId64 " values, not one",
                       column->setting, column->field_name, hr_shape_count(shape));
    } else {
        HR_PASS(hr_value_realize(value, s->api.worker, err));
        *key = get_scalar_key(value, column->kind);
    }
    return HR_OK;
}

static hr_status read_keys(const key_plan *plan, sample *s, size_t stage_count, int64_t *row,
                           hr_error *err)
{
    for (size_t i = 0; i < plan->column_count && !s->api.rejected; i++)
        if (plan->columns[i].stage_count == stage_count)
            HR_PASS(read_key(&plan->columns[i], s, &row[i], err));
    return HR_OK;
}

/* Runs the needed ones of stages first ... end - 1, and reads the keys that they make. */
static hr_status run_needed_stages(key_pass *pass, sample *s, size_t first, size_t end,
                                   int64_t copy, int64_t *row, hr_error *err)
{
    const key_plan *plan = &pass->keys->plan;
    for (size_t i = first; i < end && !s->api.rejected; i++) {
        bound_stage *stage = &s->graph->stages.items[i];
        if (!plan->is_needed[i])
            continue;
        s->has_used_rng = false;
        s->key.copy = i >= s->graph->first_copied_stage ? copy : 0;
        hr_status status = sample_run(s, i, i + 1, err);
        if (s->has_used_rng && !stage->entry->stage.user && !stage->is_random) {
            stage->is_random = true;
            pass->has_found_random_stage = true;
            return fail_interrupted(err);
        }
        HR_PASS(status);
        HR_PASS(read_keys(plan, s, i + 1, row, err));
    }
    return HR_OK;
}

/* Continues from stage `first` on a copy of `record`. A sample is kept if all its copies are. */
static hr_status run_sample(key_pass *pass, const sample *record, size_t first, int64_t *row,
                            bool *is_rejected, hr_error *err)
{
    const key_plan *plan = &pass->keys->plan;
    const graph *g = record->graph;
    for (int64_t copy = plan->depends_on_position ? g->copies : 1; copy-- > 0 && !*is_rejected;) {
        ARENA_SCOPE(&get_worker(record->api.worker)->scratch);
        sample s = *record;
        HR_PASS(sample_copy_values(&s, record->api.values, err));
        HR_PASS(run_needed_stages(pass, &s, first, plan->stage_count, copy, row, err));
        *is_rejected = s.api.rejected;
    }
    return HR_OK;
}

static hr_status compute_rows(record_pass *records, sample *record, hr_status record_status,
                              hr_error *err)
{
    key_pass *pass = (key_pass *)records;
    const key_table *keys = pass->keys;
    const graph *g = record->graph;
    const int64_t number = records->record_offset + record->location.number;
    const int64_t first = get_first_row(pass, number), end = get_first_row(pass, number + 1);
    /* The samples of a record share the stages that precede its division. */
    size_t shared_count =
        g->counting && !keys->plan.depends_on_position
            ? HR_MIN((size_t)(g->counting - g->stages.items), keys->plan.stage_count)
            : 0;
    int64_t row[MAX_KEY_COLUMNS] = {};
    if (record_status == HR_OK && first < end)
        record_status = read_keys(&keys->plan, record, 0, row, err);
    if (record_status == HR_OK && first < end)
        record_status = run_needed_stages(pass, record, 0, shared_count, 0, row, err);
    for (int64_t index = first; index < end; index++) {
        bool is_rejected = record->api.rejected;
        hr_status status = record_status;
        record->api.part = index - first;
        record->key.position = index;
        if (status == HR_OK && shared_count < keys->plan.stage_count)
            status = run_sample(pass, record, shared_count, row, &is_rejected, err);
        if (status != HR_OK && status != HR_ERR_DATA)
            return status;
        int64_t *stored = pass->table + (size_t)(index - pass->first_row) * keys->width;
        for (size_t i = 0; i < keys->width; i++)
            stored[i] = status != HR_OK ? KEY_BAD_RECORD : is_rejected ? KEY_REJECTED : row[i];
    }
    return HR_OK;
}

/* ---- The cache ---- */

static int64_t get_segment_end(const dataset *d, const segment *seg)
{
    return HR_MIN(seg[1].first, d->record_count);
}

static hr_status compute_segment(record_pass *records, size_t index, hr_error *err)
{
    key_pass *pass = (key_pass *)records;
    key_segment *rows = &pass->keys->segments[index];
    const segment *seg = rows->segment;
    SCOPED(buffer_free) byte_buffer table = {malloc(rows->table_size), rows->table_size};
    HR_NEED(pass->table = (int64_t *)table.data, err);
    pass->first_row = rows->first;
    records->record_offset = seg->first - seg->skip;
    /* Metadata may declare records beyond a file's truncation. */
    for (size_t i = 0; i < table.size / sizeof(int64_t); i++)
        pass->table[i] = KEY_BAD_RECORD;
    int64_t record_count = clamp(seg->shard->record_count - seg->skip, 0,
                                 get_segment_end(&records->source->dataset, seg) - seg->first);
    HR_PASS(for_each_record(records, (record_location){seg->shard, seg->skip}, record_count, err));
    return cache_finish(&rows->entry, &table, err);
}

static bool validate_keys(void *argument, hr_bytes table)
{
    return table.size == ((const key_segment *)argument)->table_size;
}

static hr_status hash_plan(const source *s, const key_plan *plan, work_hash *hash, hr_error *err)
{
    work_description work = {plan->stage_count, plan->is_needed,
                             .rng_stage_count = plan->depends_on_position ? plan->stage_count : 0};
    /* Training and evaluation share the keys that only deterministic filters make. */
    for (size_t i = 0; i < plan->stage_count; i++)
        work.is_training |= s->recipe.api.training && plan->is_needed[i] &&
                            !s->graph.stages.items[i].entry->stage.is_deterministic;
    HR_PASS(hash_work(s, &work, hash, err));
    hash->value = hash_number(hash->value, plan->is_per_record);
    if (plan->depends_on_position)
        hash->value = hash_number(hash_number(hash->value, (uint64_t)s->graph.source),
                                  (uint64_t)s->graph.copies);
    for (const key_column *c = plan->columns; c < plan->columns + plan->column_count; c++) {
        uint64_t needed_count = 0;
        for (size_t i = 0; i < c->stage_count; i++)
            needed_count += plan->is_needed[i];
        hash->value =
            hash_number(hash_number(hash_text(hash->value, c->field_name), c->kind), needed_count);
    }
    return HR_OK;
}

static uint64_t hash_segment(const key_pass *pass, const segment *seg, uint64_t hash)
{
    const source *s = pass->records.source;
    const int64_t end = get_segment_end(&s->dataset, seg);
    hash = hash_number(hash_number(hash, (uint64_t)seg->skip), (uint64_t)(end - seg->first));
    for (int64_t record = seg->first; s->first_samples && record < end; record++)
        hash = hash_number(
            hash, (uint64_t)(get_first_row(pass, record + 1) - get_first_row(pass, record)));
    if (pass->keys->plan.depends_on_position)
        hash = hash_number(hash_number(hash, (uint64_t)seg->first),
                           (uint64_t)get_first_row(pass, seg->first));
    return hash;
}

static hr_status load_segments(key_pass *pass, hr_error *err)
{
    source *s = pass->records.source;
    context *c = s->context;
    key_table *keys = pass->keys;
    const dataset *d = &s->dataset;
    work_hash hash;
    HR_PASS(hash_plan(s, &keys->plan, &hash, err));
    keys->current = keys->segments = ARENA_NEW(&c->arena, key_segment, d->segment_count + 1);
    cache_entry **entries = ARENA_NEW(&c->arena, cache_entry *, d->segment_count);
    HR_NEED(keys->segments && entries, err);
    for (const segment *seg = d->segments;
         seg < d->segments + d->segment_count && seg->first < d->record_count; seg++) {
        key_segment *rows = &keys->segments[keys->segment_count];
        rows->first = get_first_row(pass, seg->first);
        rows->count = get_first_row(pass, get_segment_end(d, seg)) - rows->first;
        rows->segment = seg;
        rows->table_size = (size_t)rows->count * keys->width * sizeof(int64_t);
        if (rows->count == 0)
            continue;
        HR_PASS(cache_init(&rows->entry, &c->arena, get_result_location(s, hash.is_cacheable),
                           &seg->shard->file, "keys1", hash_segment(pass, seg, hash.value), err));
        rows->entry.validator = (cache_validator){validate_keys, rows};
        entries[keys->segment_count++] = &rows->entry;
    }
    return complete_entries(&pass->records, entries, keys->segment_count, compute_segment, err);
}

hr_status key_table_open(key_table *keys, source *s, hr_error *err)
{
    keys->width = HR_MAX(1, keys->plan.column_count);
    for (;;) {
        HR_PASS(plan_keys(s, &keys->plan, err));
        if (keys->plan.column_count == 0 && !keys->plan.has_filters)
            return HR_OK;
        HR_PASS(dataset_index(&s->dataset, &s->context->reporter, err));
        key_pass pass = {make_record_pass(s, "computing keys", compute_rows), keys};
        pass.records.task.total = s->dataset.record_count;
        hr_status status = load_segments(&pass, err);
        record_pass_close(&pass.records);
        if (!pass.has_found_random_stage)
            return status;
        key_table_close(keys);
    }
}

void key_table_close(key_table *keys)
{
    for (size_t i = 0; i < keys->segment_count; i++)
        cache_close(&keys->segments[i].entry);
    keys->segments = nullptr;
    keys->segment_count = 0;
}

void key_table_seek(key_table *keys, int64_t row)
{
    size_t low = 0, high = keys->segment_count - 1;
    while (low < high) {
        size_t middle = (low + high + 1) / 2;
        if (keys->segments[middle].first <= row)
            low = middle;
        else
            high = middle - 1;
    }
    keys->current = &keys->segments[low];
}
