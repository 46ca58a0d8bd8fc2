#include "pipeline/sample.h"

#include "base/hash.h"
#include "base/system.h"
#include "dataset/listing_reader.h"
#include "pipeline/stored_metadata.h"

#include <Random123/philox.h>

/* ---- What stages call ---- */

static philox4x32_ctr_t run_philox(uint64_t key, uint64_t low, uint64_t high)
{
    philox4x32_ctr_t counter = {
        {(uint32_t)low, (uint32_t)(low >> 32), (uint32_t)high, (uint32_t)(high >> 32)}};
    return philox4x32(counter, ((philox4x32_key_t){{(uint32_t)key, (uint32_t)(key >> 32)}}));
}

static uint64_t generate_bits(hr_rng *rng)
{
    philox4x32_ctr_t bits = run_philox(rng->key[0], rng->drawn++, rng->key[1]);
    return (uint64_t)bits.v[1] << 32 | bits.v[0];
}

static hr_rng make_keyed_rng(uint64_t stage_key, rng_key key)
{
    uint64_t rest =
        hash_number(hash_number((uint64_t)key.epoch, (uint64_t)key.attempt), (uint64_t)key.copy);
    philox4x32_ctr_t bits = run_philox(stage_key, (uint64_t)key.position, rest);
    return (hr_rng){generate_bits,
                    {(uint64_t)bits.v[1] << 32 | bits.v[0], (uint64_t)bits.v[3] << 32 | bits.v[2]}};
}

static hr_rng api_rng(const hr_sample *api)
{
    sample *s = (sample *)api;
    s->has_used_rng = true;
    if (s->stage >= s->graph->stages.items + s->graph->record_stage_count)
        return make_keyed_rng(s->stage->key, s->key);
    const int64_t *record = api->values[RECORD_SLOT].data;
    return make_keyed_rng(s->stage->key, (rng_key){s->key.epoch, *record});
}

static hr_rng api_batch_rng(const hr_sample *api)
{
    sample *s = (sample *)api;
    s->has_used_rng = true;
    return make_keyed_rng(s->stage->key, (rng_key){s->batch_epoch, s->batch_position, .copy = -1});
}

static void api_add_to_counter(hr_sample *api, int32_t counter, int64_t amount)
{
    sample *s = (sample *)api;
    if (s->counter_values && counter >= 0 && (size_t)counter < s->graph->counters.count)
        s->counter_values[counter] += amount;
}

static const hr_value *api_row_values(const hr_sample *api, int64_t row)
{
    const sample *s = (const sample *)api;
    bool allowed = s->stage->entry->stage.kind == HR_STAGE_BATCH && row >= 0 && row < api->rows;
    return allowed ? s->rows[row] : nullptr;
}

static hr_bytes api_get_note(hr_sample *api)
{
    sample *s = (sample *)api;
    api->note_writer = nullptr;
    if (!s->stage->metadata || !s->may_read_metadata)
        return (hr_bytes){};
    cache_entry *entry = &s->stage->metadata[s->location.shard->position];
    if (entry->table.data)
        return read_metadata(entry, s->location.number, s->checksum, api->worker);
    return read_cached_metadata(s->stage->metadata_cache, s->record, s->checksum, api->worker,
                                &api->note_writer);
}

hr_status sample_check_draw(const sample *s, hr_error *err)
{
    if (s->stage->draws_samples)
        return HR_OK;
    return hr_fail(err, HR_ERR_PLUGIN, "calls draw_sample, but not use_other_samples in `bind`");
}

/* Outside a loader's step there is no selection to draw from. */
static hr_status api_draw_own_sample(hr_sample *api, hr_rng *rng, const hr_value **values,
                                     hr_error *err)
{
    const sample *s = (const sample *)api;
    rng->bits(rng);
    *values = s->stage_inputs;
    return sample_check_draw(s, err);
}

/* ---- What the host calls ---- */

hr_status sample_begin(sample *s, graph *g, worker *w, hr_error *err)
{
    *s = (sample){.api = {.struct_size = sizeof(hr_sample),
                          .worker = &w->api,
                          .values = ARENA_NEW(&w->scratch, hr_value, g->slots.count),
                          .rng = api_rng,
                          .batch_rng = api_batch_rng,
                          .tally = api_add_to_counter,
                          .row_values = api_row_values,
                          .note = api_get_note,
                          .draw_sample = api_draw_own_sample},
                  .graph = g};
    HR_NEED(s->api.values, err);
    return HR_OK;
}

void sample_record_time(sample *s, _Atomic int64_t *timer)
{
    if (s->weight == 0)
        return;
    int64_t now = get_time_ns();
    if (timer)
        *timer += (now - s->clock) * s->weight;
    s->clock = now;
}

static hr_status load_deferred_values(sample *s, hr_value *value, hr_error *err)
{
    worker *w = get_worker(s->api.worker);
    hr_bytes *items = arena_copy(&w->scratch, value->data, hr_value_size(value));
    HR_NEED(value->data = items, err);
    for (int64_t i = 0, count = hr_shape_count(&value->shape); i < count; i++) {
        deferred_file found;
        if (!listing_find_deferred_file(s->location.shard, s->payload, items[i], &found))
            continue;
        uint8_t *content = arena_alloc(&w->scratch, found.size);
        HR_NEED(content, err);
        HR_PASS(listing_read_deferred_file(&found, 0, content, found.size, w, err));
        items[i] = (hr_bytes){content, found.size};
    }
    return HR_OK;
}

/* Reads the deferred files of all features other than ranged inputs. */
static hr_status load_deferred_features(sample *s, hr_error *err)
{
    const graph *g = s->graph;
    for (size_t i = 0; i < g->features->features.count; i++) {
        hr_slot index = g->features->features.items[i].slot;
        if (s->api.values[index].dtype == HR_BYTES && !g->slots.items[index].is_ranged)
            HR_PASS(load_deferred_values(s, &s->api.values[index], err));
    }
    return HR_OK;
}

hr_status sample_parse(sample *s, record_location location, hr_bytes payload, int64_t record,
                       hr_error *err)
{
    const graph *g = s->graph;
    arena *scratch = &get_worker(s->api.worker)->scratch;
    hr_value *values = s->api.values;
    values[RECORD_SLOT] = (hr_value){HR_INT64, .data = arena_copy(scratch, &record, sizeof record)};
    HR_NEED(values[RECORD_SLOT].data, err);
    if (g->builtin_slot_count > SOURCE_SLOT)
        values[SOURCE_SLOT] = (hr_value){HR_INT64, .data = &g->source};
    s->location = location;
    s->payload = payload;
    if (g->payload_slot == HR_NO_SLOT) {
        HR_PASS(
            parse_record(&g->parser, location, payload, get_worker(s->api.worker), values, err));
        return location.shard->options->defers_large_files ? load_deferred_features(s, err) : HR_OK;
    }
    values[g->payload_slot] =
        (hr_value){HR_BYTES, .data = arena_copy(scratch, &payload, sizeof payload)};
    HR_NEED(values[g->payload_slot].data, err);
    return HR_OK;
}

hr_status sample_load(sample *s, record_location location, hr_bytes bytes, int64_t record,
                      hr_error *err)
{
    s->location = location; /* a bad record has one too */
    s->record = record;
    HR_PASS(shard_verify_record(location, &bytes, &s->checksum, err));
    return sample_parse(s, location, bytes, record, err);
}

static hr_status realize_slot(sample *s, hr_slot index, hr_error *err)
{
    HR_TRY(hr_value_realize(&s->api.values[index], s->api.worker, err), err, "%s",
           s->graph->slots.items[index].field->name);
    return HR_OK;
}

hr_status sample_realize(sample *s, hr_error *err)
{
    for (size_t i = 0; i < s->graph->slots.count; i++)
        HR_PASS(realize_slot(s, (hr_slot)i, err));
    return HR_OK;
}

hr_status sample_enter(sample *s, const bound_stage *stage, hr_error *err)
{
    s->stage = stage;
    for (size_t i = 0; i < stage->computed_inputs.count; i++)
        HR_PASS(realize_slot(s, stage->computed_inputs.items[i], err));
    if (stage->draws_samples && !s->drawer)
        HR_NEED(s->stage_inputs = arena_copy(&get_worker(s->api.worker)->scratch, s->api.values,
                                             s->graph->slots.count * sizeof(hr_value)),
                err);
    return HR_OK;
}

hr_status sample_copy_values(sample *s, const hr_value *values, hr_error *err)
{
    arena *scratch = &get_worker(s->api.worker)->scratch;
    HR_NEED(s->api.values = arena_copy(scratch, values, s->graph->slots.count * sizeof *values),
            err);
    return HR_OK;
}

hr_status sample_count_parts(sample *s, int64_t *count, hr_error *err)
{
    const bound_stage *stage = s->graph->counting;
    HR_PASS(sample_enter(s, stage, err));
    return stage->entry->stage.count(stage->self, &s->api, count, err);
}

static bool matches_declaration(const hr_value *value, const hr_field *field)
{
    bool same = value->dtype == field->dtype && value->shape.rank == field->shape.rank;
    for (int32_t axis = 0; same && axis < field->shape.rank; axis++)
        same = field->shape.dims[axis] < 0 ? value->shape.dims[axis] >= 0
                                           : value->shape.dims[axis] == field->shape.dims[axis];
    return same;
}

static hr_status check_output(const hr_value *value, const hr_field *field, hr_error *err)
{
    if (value->shape.rank < 0 || value->shape.rank > HR_MAX_RANK ||
        (!value->data && !value->deferred && hr_shape_count(&value->shape) != 0))
        return hr_fail(err, HR_ERR_PLUGIN, "declared \"%s\", but did not set it", field->name);
    if (!matches_declaration(value, field))
        return hr_fail(err, HR_ERR_PLUGIN, "declared \"%s\" as %s %s, but gave %s %s", field->name,
                       hr_dtype_name(field->dtype), hr_shape_format(&field->shape).text,
                       hr_dtype_name(value->dtype), hr_shape_format(&value->shape).text);
    if (value->deferred && value->dtype == HR_BYTES)
        return hr_fail(err, HR_ERR_PLUGIN, "gave \"%s\" as deferred bytes", field->name);
    return HR_OK;
}

static hr_status run_stage(sample *s, const bound_stage *stage, hr_error *err)
{
    const hr_stage *def = &stage->entry->stage;
    HR_PASS(sample_enter(s, stage, err));
    err->message[0] = 0;
    hr_status status = def->process ? def->process(stage->self, &s->api, err) : HR_OK;
    if (status != HR_OK && (status < 0 || status > HR_ERR_USAGE || !err->message[0]))
        return hr_fail(err, HR_ERR_PLUGIN, "failed with status %d, and gave no cause", status);
    if (status == HR_OK && s->api.rejected && def->kind != HR_STAGE_FILTER)
        return hr_fail(err, HR_ERR_PLUGIN, "rejected a sample, but is no filter");
    for (size_t i = 0; status == HR_OK && !s->api.rejected && i < stage->outputs.count; i++) {
        declared out = stage->outputs.items[i];
        status = check_output(&s->api.values[out.slot], out.field, err);
    }
    return status;
}

hr_status sample_run(sample *s, size_t first, size_t end, hr_error *err)
{
    for (size_t i = first; i < end && !s->api.rejected; i++) {
        bound_stage *stage = &s->graph->stages.items[i];
        hr_status status = run_stage(s, stage, err);
        if (status == HR_ERR_PLUGIN)
            HR_TRY(status, err, "stage %s (plugin %s)", stage->entry->name,
                   stage->entry->plugin->def.name);
        HR_TRY(status, err, "stage %s", stage->entry->name);
        sample_record_time(s, &stage->run_ns);
    }
    return HR_OK;
}
