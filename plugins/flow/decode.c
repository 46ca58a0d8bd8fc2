/* The stage `decode_flow`: views a record's three byte strings as arrays, without copying. */
#include "flow.h"
#include "formats.h"
#include "stages.h"

const hr_param original_layout_params[] = {
    HR_PARAM_NAMED("source_height", original_layout, size.height, nullptr,
                   "Height of records in the original format, which store none. By default 384.",
                   .min = MIN_SIDE, .max = MAX_SIDE),
    HR_PARAM_NAMED("source_width", original_layout, size.width, nullptr,
                   "Width of such records. By default 512.", .min = MIN_SIDE, .max = MAX_SIDE),
    HR_PARAM(original_layout, scale, "false",
             "Such records have pixels from 0 to 255, not from 0 to 1."),
};

dimensions get_original_size(const original_layout *layout)
{
    return (dimensions){layout->size.height == HR_UNSET ? CHAIRS_HEIGHT : layout->size.height,
                        layout->size.width == HR_UNSET ? CHAIRS_WIDTH : layout->size.width};
}

typedef struct {
    original_layout original;
    pair_slots pair;
    hr_slot version, height, width;
} decode_flow;

static const hr_param decode_flow_params[] = {
    HR_PARAM_INCLUDE(decode_flow, original, original_layout_params, nullptr),
};

static hr_status bind_integer(hr_binder *binder, const char *name, hr_slot *slot, hr_error *err)
{
    HR_PASS(binder->input(binder, name, HR_INT64, 0, slot, err));
    binder->drop(binder, *slot);
    return HR_OK;
}

static hr_status decode_flow_bind(void *state, hr_binder *binder, hr_error *err)
{
    decode_flow *self = state;
    HR_PASS(bind_pair_inputs(binder, HR_BYTES, 0, &self->pair, err));
    HR_PASS(bind_integer(binder, VERSION_KEY, &self->version, err));
    HR_PASS(bind_integer(binder, "height", &self->height, err));
    HR_PASS(bind_integer(binder, "width", &self->width, err));
    return bind_pair_outputs(binder, (dimensions){-1, -1}, "bgr", &self->pair, err);
}

static int64_t get_integer(const hr_sample *sample, hr_slot slot)
{
    return *(const int64_t *)sample->values[slot].data;
}

/* Sets array->data to the bytes of `field`, whose size must match the array's type and shape. */
static hr_status view_bytes(const hr_value *field, int channels, const char *size_origin,
                            stored_array *array, hr_error *err)
{
    const hr_bytes *bytes = field->data;
    hr_value expected = {array->dtype, HR_DIMS(array->height, array->width, channels)};
    array->data = bytes->data;
    if (bytes->size == hr_value_size(&expected))
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA, "holds %zu bytes, but %s %s takes %zu; %s set that size",
                   bytes->size, hr_dtype_name(expected.dtype),
                   hr_shape_format(&expected.shape).text, hr_value_size(&expected), size_origin);
}

/* Whether a float64 image has fractional values and none above 1. Returns at the first value
 * above 1. */
static bool is_scaled_already(const stored_array *image)
{
    bool has_fractions = false;
    for (size_t i = 0; i < 3 * (size_t)image->height * (size_t)image->width; i++) {
        double value;
        memcpy(&value, image->data + i * sizeof value, sizeof value);
        if (value > 1)
            return false;
        has_fractions |= value > 0 && value < 1;
    }
    return has_fractions;
}

static hr_status decode_flow_process(const void *state, hr_sample *sample, hr_error *err)
{
    const decode_flow *self = state;
    int64_t version = get_integer(sample, self->version);
    bool compact = version == COMPACT_FORMAT;
    if (!compact && version != ORIGINAL_FORMAT)
        return hr_fail(err, HR_ERR_DATA,
                       VERSION_KEY " is %" PRId64 ", but this headrace reads only up to %d",
                       version, COMPACT_FORMAT);
    dimensions size =
        compact ? (dimensions){get_integer(sample, self->height), get_integer(sample, self->width)}
                : get_original_size(&self->original);
    HR_PASS(check_size_limits(size.height, size.width, err));

    const char *size_origin = compact ? "the record's `height` and `width`"
                                      : "the parameters `source_height` and `source_width`";
    stored_array image = {nullptr, compact ? HR_UINT8 : HR_FLOAT64, (int32_t)size.height,
                          (int32_t)size.width, self->original.scale ? 1 : 255};
    stored_pair pair = {{image, image}, {nullptr, HR_FLOAT32, image.height, image.width}};
    const hr_value *values = sample->values;
    for (int i = 0; i < 2; i++)
        HR_TRY(view_bytes(&values[self->pair.image[i]], 3, size_origin, &pair.image[i], err), err,
               "image_%c", 'a' + i);
    HR_TRY(view_bytes(&values[self->pair.flow], 2, size_origin, &pair.flow, err), err, "flow");
    if (!compact && self->original.scale && is_scaled_already(&pair.image[0]))
        return hr_fail(err, HR_ERR_DATA, "image_a: runs from 0 to 1 already; leave `scale` off");
    return defer_pair(sample, &self->pair, &pair, size, nullptr, err);
}

HR_DEFINE_STAGE(
    decode_flow, HR_STAGE_DECODE,
    "Reads image_a, image_b and flow from a record in FlowNet2's format or the compact one.");
