/* The stage that decodes arrays from byte strings, which may be compressed. */
#include "stages.h"

#include <isa-l/igzip_lib.h>

/* For estimating the inflated size of an array whose shape varies. */
constexpr int BASE_SIZE_ESTIMATE = 1 << 20;
constexpr int TYPICAL_COMPRESSION_RATIO = 8;

typedef struct {
    const char *field;
    hr_dtype dtype;
    shape_source source;
    bool compressed, big_endian;
    int64_t max_inflated;
    hr_slot slot;
    hr_shape declared; /* of one array */
} decode_raw;

static const hr_param decode_raw_params[] = {
    HR_PARAM(decode_raw, field, nullptr, "Bytes of one array; or of several, all of one shape.",
             .flags = HR_REQUIRED),
    HR_PARAM(decode_raw, dtype, nullptr, "Type of the values.", .choices = HR_DTYPE_CHOICES,
             .flags = HR_REQUIRED),
    HR_PARAM_INCLUDE(decode_raw, source, shape_source_params, nullptr),
    HR_PARAM(decode_raw, compressed, "false", "Each string is a zlib or gzip stream."),
    MAX_INFLATED_PARAM(decode_raw),
    HR_PARAM(decode_raw, big_endian, "false", "Each value starts with its highest byte."),
};

static hr_status decode_raw_bind(void *state, hr_binder *binder, hr_error *err)
{
    decode_raw *self = state;
    if (self->dtype == HR_BYTES)
        return hr_fail(err, HR_ERR_CONFIG, "dtype: a raw array holds numbers, not bytes");
    HR_PASS(binder->input(binder, self->field, HR_BYTES, HR_ANY, &self->slot, err));
    HR_PASS(bind_shape(&self->source, binder, &self->declared, err));
    return declare_decoded_arrays(binder, &self->slot, self->dtype, &self->declared, err);
}

typedef struct {
    struct inflate_state state;
    uint8_t overflow[256 << 10];
} inflater;

static const hr_local per_worker = {sizeof(inflater)};

/* Inflates `packed` into `out`, and sets `size` to the inflated size, or to more than `limit`.
 * Output beyond `capacity` is counted and discarded. */
static hr_status inflate_into(hr_bytes packed, uint8_t *out, size_t capacity, size_t limit,
                              size_t *size, hr_worker *worker, hr_error *err)
{
    inflater *worker_inflater = worker->local(worker, &per_worker);
    HR_NEED(worker_inflater, err);
    struct inflate_state *state = &worker_inflater->state;
    isal_inflate_init(state);
    state->crc_flag = packed.size > 0 && packed.data[0] == 0x1f ? ISAL_GZIP : ISAL_ZLIB;
    state->next_in = (uint8_t *)packed.data;
    state->avail_in = (uint32_t)packed.size;
    for (*size = 0; state->block_state != ISAL_BLOCK_FINISH && *size <= limit;) {
        size_t chunk_size =
            *size < capacity ? HR_MIN(capacity - *size, 1 << 30) : sizeof worker_inflater->overflow;
        state->next_out = *size < capacity ? out + *size : worker_inflater->overflow;
        state->avail_out = (uint32_t)chunk_size;
        if (isal_inflate(state) != ISAL_DECOMP_OK)
            return hr_fail(err, HR_ERR_DATA,
                           "cannot be inflated: it is corrupt, or no zlib or gzip");
        *size += chunk_size - state->avail_out;
        if (state->avail_out == chunk_size && state->block_state != ISAL_BLOCK_FINISH)
            return hr_fail(err, HR_ERR_DATA, "cannot be inflated: it is cut short");
    }
    if (*size <= limit && (state->avail_in > 0 || state->read_in_length >= 8))
        return hr_fail(err, HR_ERR_DATA, "cannot be inflated: other bytes follow the stream");
    return HR_OK;
}

/* Inflates one of `count` strings. `fixed_size` is the size that the shape implies, or SIZE_MAX. A
 * string that exceeds the estimate is measured first, and then inflated again. */
static hr_status inflate_bytes(const decode_raw *self, hr_bytes *bytes, size_t count,
                               size_t fixed_size, hr_worker *worker, hr_error *err)
{
    size_t limit = HR_MIN(fixed_size, (size_t)self->max_inflated / count), capacity;
    size_t estimate = fixed_size != SIZE_MAX
                          ? fixed_size
                          : BASE_SIZE_ESTIMATE / count + TYPICAL_COMPRESSION_RATIO * bytes->size;
    size_t size = HR_MIN(estimate, limit);
    uint8_t *out;
    do {
        HR_NEED(out = worker->alloc(worker, capacity = size), err);
        HR_PASS(inflate_into(*bytes, out, capacity, limit, &size, worker, err));
    } while (size > capacity && size <= limit);
    if (size > limit && limit == fixed_size)
        return hr_fail(err, HR_ERR_DATA,
                       "inflates to over %zu bytes, which is all that its shape takes", fixed_size);
    if (size > limit)
        return hr_fail(err, HR_ERR_DATA,
                       "inflates to more than max_inflated, which is %" PRId64 " bytes",
                       self->max_inflated);
    *bytes = (hr_bytes){out, size};
    return HR_OK;
}

static hr_status convert_to_host_values(const decode_raw *self, uint8_t *values, size_t size,
                                        hr_error *err)
{
    size_t width = hr_dtype_size(self->dtype);
    if (self->dtype == HR_BOOL)
        return require_bools(values, size, err);
    for (uint8_t *value = values; self->big_endian && value < values + size; value += width)
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            uint8_t moved = value[low];
            value[low] = value[high];
            value[high] = moved;
        }
    return HR_OK;
}

static hr_status decode_arrays(const decode_raw *self, hr_sample *sample, hr_error *err)
{
    const hr_value strings = sample->values[self->slot];
    size_t count = (size_t)hr_shape_count(&strings.shape), width = hr_dtype_size(self->dtype);
    hr_bytes *arrays = sample->worker->alloc(sample->worker, count * sizeof *arrays);
    HR_NEED(arrays, err);
    size_t size = 0, fixed_size = hr_value_size(&(hr_value){self->dtype, self->declared});
    for (size_t i = 0; i < count; i++) {
        arrays[i] = ((const hr_bytes *)strings.data)[i];
        if (self->compressed)
            HR_PASS(inflate_bytes(self, &arrays[i], count, fixed_size, sample->worker, err));
        if (i > 0 && arrays[i].size != size)
            return hr_fail(err, HR_ERR_DATA, "holds arrays of %zu and of %zu bytes", size,
                           arrays[i].size);
        size = arrays[i].size;
    }
    if (size % width != 0)
        return hr_fail(err, HR_ERR_DATA, "holds %zu bytes, but each %s takes %zu", size,
                       hr_dtype_name(self->dtype), width);

    hr_shape shape = self->declared;
    if (count > 0)
        HR_PASS(resolve_shape(&self->source, sample, (int64_t)(size / width), &shape, err));
    uint8_t *out =
        hr_emit(sample, self->slot, self->dtype, get_decoded_shape(strings.shape, &shape));
    HR_NEED(out, err);
    for (size_t i = 0; i < count && size > 0; i++)
        memcpy(out + i * size, arrays[i].data, size);
    return convert_to_host_values(self, out, count * size, err);
}

static hr_status decode_raw_process(const void *state, hr_sample *sample, hr_error *err)
{
    const decode_raw *self = state;
    HR_TRY(decode_arrays(self, sample, err), err, "%s", self->field);
    return HR_OK;
}

HR_DEFINE_STAGE(decode_raw, HR_STAGE_DECODE,
                "Turns byte strings into the arrays of numbers that they hold.");
