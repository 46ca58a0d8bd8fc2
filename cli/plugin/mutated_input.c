#include "mutated_input.h"

#include "synthetic_input.h"

#include <sys/mman.h>
#include <unistd.h>

constexpr size_t HEADER_SIZE = 64; /* most lengths and counts of a format lie in its first bytes */

/* Static, since a process runs only one check, on one worker. */
static _Atomic int64_t mutation_count;
static struct {
    uint8_t *address;
    size_t size;
} mappings[256]; /* a ring, far longer than the mutations that one sample can refer to */

int64_t get_mutation_count(void)
{
    return mutation_count;
}

/* Returns a copy that ends at an inaccessible page, so that reading past its end crashes. */
static uint8_t *copy_before_guard_page(const void *data, size_t size)
{
    const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
    const size_t guard_offset = (size + page_size - 1) / page_size * page_size;
    static size_t next_index;
    auto mapping = &mappings[next_index++ % HR_COUNT(mappings)];
    if (mapping->address)
        munmap(mapping->address, mapping->size);
    mapping->size = guard_offset + page_size;
    uint8_t *address =
        mmap(nullptr, mapping->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mapping->address = address == MAP_FAILED ? nullptr : address;
    if (!mapping->address || mprotect(address + guard_offset, page_size, PROT_NONE) != 0)
        return nullptr;
    return size ? memcpy(address + guard_offset - size, data, size) : address + guard_offset;
}

/* Returns an offset below `size`, which is in the header half of the time. */
static size_t draw_offset(hr_rng *rng, size_t size)
{
    size_t limit = hr_chance(rng, 0.5) ? HR_MIN(size, HEADER_SIZE) : size;
    return (size_t)hr_integer(rng, 0, (int64_t)limit - 1);
}

hr_status mutate_bytes(hr_bytes *bytes, hr_rng *rng, hr_error *err)
{
    const bool truncates = bytes->size == 0 || hr_chance(rng, 0.4);
    const size_t size = truncates && bytes->size ? draw_offset(rng, bytes->size) : bytes->size;
    uint8_t *copy = copy_before_guard_page(bytes->data, size);
    HR_NEED(copy, err);
    *bytes = (hr_bytes){copy, size};
    for (int64_t count = truncates ? 0 : hr_integer(rng, 1, 3); count > 0; count--) {
        const int byte_values[] = {0, 0x7f, 0x80, 0xff, (int)hr_integer(rng, 0, 0xff)};
        const size_t offset = draw_offset(rng, size), length = (size_t)hr_integer(rng, 1, 4);
        memset(copy + offset, byte_values[hr_integer(rng, 0, HR_COUNT(byte_values) - 1)],
               HR_MIN(length, size - offset));
    }
    return HR_OK;
}

/* Shortens the first axis if its size may vary, or else changes one element. */
static hr_status mutate_value(hr_value *value, const hr_field *field, hr_rng *rng,
                              hr_worker *worker, hr_error *err)
{
    static const double extremes[] = {0, -1, 255, 1e9, -0x1p63, 0x1p62, 1e38, NAN, INFINITY};
    const int64_t count = hr_shape_count(&value->shape);
    if (count == 0)
        return HR_OK;
    if (field->shape.rank > 0 && field->shape.dims[0] < 0 && hr_chance(rng, 0.3)) {
        value->shape.dims[0] = hr_integer(rng, 0, value->shape.dims[0] - 1);
        return HR_OK;
    }
    const size_t size = hr_value_size(value), index = (size_t)hr_integer(rng, 0, count - 1);
    void *elements = worker->alloc(worker, size);
    HR_NEED(elements, err);
    value->data = memcpy(elements, value->data, size);
    if (value->dtype == HR_BYTES)
        return mutate_bytes((hr_bytes *)elements + index, rng, err);
    const double extreme = extremes[hr_integer(rng, 0, HR_COUNT(extremes) - 1)];
    hr_number_put(value->dtype, elements, index,
                  hr_number_fits(value->dtype, extreme) ? extreme : 0);
    return HR_OK;
}

typedef struct {
    hr_slot *slots;
    const hr_field **fields;
    int64_t field_count;
} mutate_input;

static hr_status bind_mutation(void *state, hr_binder *binder, hr_error *err)
{
    mutate_input *self = state;
    const hr_slot slot_count = binder->slot_count(binder);
    self->slots = binder->alloc(binder, (size_t)slot_count * sizeof *self->slots);
    self->fields = binder->alloc(binder, (size_t)slot_count * sizeof(hr_field *));
    HR_NEED(self->slots && self->fields, err);
    for (hr_slot slot = 0; slot < slot_count; slot++) {
        const hr_field *field = binder->field(binder, slot);
        if (!field || strcmp(field->name, "record") == 0)
            continue;
        self->fields[self->field_count] = field;
        hr_slot *output = &self->slots[self->field_count++];
        HR_PASS(binder->input(binder, field->name, HR_ANY, HR_ANY, output, err));
        HR_PASS(binder->output(binder, field, output, err));
    }
    return HR_OK;
}

static hr_status mutate_sample(const void *state, hr_sample *sample, hr_error *err)
{
    const mutate_input *self = state;
    /* The passes that count and filter records, before the first batch, run as step 0. */
    if (sample->step == 0 || self->field_count == 0)
        return HR_OK;
    hr_rng rng = sample->rng(sample);
    rng.key[1] ^= (uint64_t)sample->step; /* evaluation repeats its random values in each epoch */
    const int64_t index = hr_integer(&rng, 0, self->field_count - 1);
    mutation_count++;
    return mutate_value(&sample->values[self->slots[index]], self->fields[index], &rng,
                        sample->worker, err);
}

static const hr_stage mutation_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "mutate_input",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(mutate_input),
    .bind = bind_mutation,
    .process = mutate_sample,
};

static const hr_plugin mutation_plugin = {sizeof mutation_plugin,
                                          HR_ABI_MAJOR,
                                          HR_ABI_MINOR,
                                          "check",
                                          HR_VERSION,
                                          HR_LIST(hr_stage, &mutation_stage)};

/* The caller owns `*stages`. */
static hr_status describe_stages(const hr_config *config, json_t **stages, hr_error *err)
{
    char *json;
    HR_PASS(hr_describe(config, &json, err));
    json_auto_t *description = result_parse(json);
    json_t *source = json_array_get(json_object_get(description, "sources"), 0);
    HR_NEED(*stages = json_incref(json_object_get(source, "stages")), err);
    return HR_OK;
}

static hr_status describe_pipeline_stages(const hr_config *config, json_t **stages, hr_error *err)
{
    hr_config *copy = hr_config_copy(config);
    HR_NEED(copy, err);
    hr_status status = hr_config_set(copy, nullptr, "{stages: []}", err);
    if (status == HR_OK)
        status = describe_stages(copy, stages, err);
    hr_config_free(copy);
    return status;
}

hr_status add_mutation_stage(hr_config *config, hr_error *err)
{
    if (hr_config_has(config, "mix"))
        return hr_fail(err, HR_ERR_CONFIG, "is a mix; name a config for each of its entries");
    json_auto_t *stages = nullptr, *pipeline_stages = nullptr;
    HR_PASS(describe_stages(config, &stages, err));
    HR_PASS(hr_config_add_plugin(config, &mutation_plugin, err));
    if (hr_config_has(config, "pipeline") &&
        describe_pipeline_stages(config, &pipeline_stages, err) == HR_OK &&
        json_array_size(pipeline_stages) > 0) {
        char edit[512];
        snprintf(edit, sizeof edit, "{insert: mutate_input, before: '%s#1'}",
                 json_object_iter_key(json_object_iter(json_array_get(pipeline_stages, 0))));
        return hr_config_append(config, "edit", edit, err);
    }
    HR_NEED(json_array_insert_new(stages, 0, json_string(mutation_stage.name)) == 0, err);
    return config_set_json(config, "stages", json_incref(stages), err);
}
