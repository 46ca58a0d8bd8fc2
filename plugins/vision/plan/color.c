/* Ops that change the values of pixels, but not their positions. */
#include "plan.h"

#include <headrace/numbers.h>

/* ---- Gain, bias and type ---- */

typedef struct {
    image_op op;
    scale_bias_table table;
} scale_bias_op;

static scale_bias_table make_scale_bias_table(scale_bias_params change)
{
    scale_bias_table table = {.clamp = change.clamp};
    for (int64_t i = 0; i < SCALE_BIAS_PERIOD; i++) {
        table.gain[i] = (float)get_channel_value(change.gain, i, 1);
        table.bias[i] = (float)get_channel_value(change.bias, i, 0);
    }
    return table;
}

static const void *read_scale_bias_row(row_reader *self, int64_t y, void *out)
{
    hr_dtype in_type = self->input->op->dtype, out_type = self->op->dtype;
    const void *in = read_row(self->input, y, in_type == out_type ? out : self->input->row_buffer);
    self->kernels->apply_scale_bias(out, out_type, in, in_type, get_row_element_count(self),
                                    &((const scale_bias_op *)self->op)->table);
    return out;
}

static bool export_scale_bias(const image_op *op, export_request request, hr_image_view *view)
{
    const scale_bias_table *table = &((const scale_bias_op *)op)->table;
    hr_image_op scale = {HR_IMAGE_SCALE_BIAS, .params.scale_bias.clamp = table->clamp};
    memcpy(scale.params.scale_bias.gain, table->gain, sizeof scale.params.scale_bias.gain);
    memcpy(scale.params.scale_bias.bias, table->bias, sizeof scale.params.scale_bias.bias);
    return export_op(op->input, request, view) &&
           append_pixelwise_op(request.builder, scale, op->dtype, view);
}

typedef struct {
    image_op op;
    level_shift by;
} shift_op;

static const void *read_shifted_row(row_reader *self, int64_t y, void *out)
{
    self->kernels->shift_levels(out, read_row(self->input, y, out), get_row_element_count(self),
                                &((const shift_op *)self->op)->by);
    return out;
}

/* Sums of levels are exact in float32. */
static bool export_shift(const image_op *op, export_request request, hr_image_view *view)
{
    const level_shift *shift = &((const shift_op *)op)->by;
    hr_image_op scale = {HR_IMAGE_SCALE_BIAS};
    for (int c = 0; c < MAX_CHANNEL_COUNT; c++) {
        scale.params.scale_bias.gain[c] = 1;
        scale.params.scale_bias.bias[c] = (float)(shift->increment[c] - shift->decrement[c]);
    }
    return export_op(op->input, request, view) &&
           append_pixelwise_op(request.builder, scale, HR_UINT8, view);
}

static const image_op *append_shift_op(const image_op *input, hr_reals bias, hr_worker *worker)
{
    static const image_op_type type = {
        sizeof(shift_op), sizeof(row_reader), true, open_input_with_same_request,
        read_shifted_row, export_shift};
    shift_op *self = append_op(input, &type, worker);
    for (int64_t i = 0; self && i < SHIFT_PERIOD; i++) {
        double levels = rint(get_channel_value(bias, i, 0));
        self->by.increment[i] = (uint8_t)(levels > 0 ? HR_MIN(levels, 255) : 0);
        self->by.decrement[i] = (uint8_t)(levels < 0 ? HR_MIN(-levels, 255) : 0);
    }
    return (image_op *)self;
}

static const void *read_widened_row(row_reader *self, int64_t y, void *out)
{
    const void *in = read_input_row(self, y);
    const hr_dtype dtype = self->input->op->dtype;
    for (size_t i = 0, size = get_row_element_count(self); i < size; i++)
        ((float *)out)[i] = (float)hr_number_at(dtype, in, i);
    return out;
}

const image_op *append_scale_bias_op(const image_op *input, hr_dtype dtype,
                                     scale_bias_params change, hr_worker *worker)
{
    static const image_op_type widen = {sizeof(image_op), sizeof(row_reader), true,
                                        open_input_with_same_request, read_widened_row};
    static const image_op_type type = {
        sizeof(scale_bias_op),        sizeof(row_reader),  true,
        open_input_with_same_request, read_scale_bias_row, export_scale_bias};
    if (input && input->dtype == HR_UINT8 && dtype == HR_UINT8 && change.gain.count == 0)
        return append_shift_op(input, change.bias, worker);
    if (input && input->dtype != HR_UINT8 && input->dtype != HR_FLOAT32) {
        image_op *wide = append_op(input, &widen, worker);
        if (wide)
            wide->dtype = HR_FLOAT32;
        input = wide;
    }
    scale_bias_op *self = append_op(input, &type, worker);
    if (self) {
        self->op.dtype = dtype;
        self->table = make_scale_bias_table(change);
    }
    return (image_op *)self;
}

const image_op *append_cast_op(const image_op *input, hr_dtype dtype, hr_worker *worker)
{
    return input && input->dtype == dtype
               ? input
               : append_scale_bias_op(input, dtype, (scale_bias_params){0}, worker);
}

/* ---- Contrast, which buffers the frame to compute its mean ---- */

typedef struct {
    image_op op;
    hr_contrast change;
    bool clamp;
} contrast;

typedef struct {
    row_reader base;
    const void **rows;
    scale_bias_table table;
} contrast_reader;

static hr_status open_contrast(row_reader *base, hr_error *err)
{
    contrast_reader *self = (contrast_reader *)base;
    const contrast *params = (const contrast *)base->op;
    const image_op *image = base->op;
    HR_PASS(open_input(base, get_full_region(image), false, err));
    self->rows = read_all_rows(base->input);
    HR_NEED(self->rows, err);

    double sums[SCALE_BIAS_PERIOD] = {0}, bias[MAX_CHANNEL_COUNT];
    const bool levels = image->input->dtype == HR_UINT8;
    for (int64_t y = 0; y < image->height; y++)
        if (levels)
            base->kernels->sum_levels(sums, self->rows[y], get_row_element_count(base->input));
        else
            base->kernels->sum_floats(sums, self->rows[y], get_row_element_count(base->input));
    for (int64_t i = image->channels; i < SCALE_BIAS_PERIOD; i++)
        sums[i % image->channels] += sums[i];
    for (int64_t c = 0; c < image->channels; c++)
        bias[c] = hr_get_contrast_bias(params->change, sums[c], image->height * image->width);
    const double gain = params->change.gain * params->change.factor;
    self->table = make_scale_bias_table(
        (scale_bias_params){{&gain, 1}, {bias, (size_t)image->channels}, params->clamp});
    return HR_OK;
}

static const void *read_contrast_row(row_reader *base, int64_t y, void *out)
{
    const contrast_reader *self = (const contrast_reader *)base;
    const image_op *input = base->op->input;
    const uint8_t *in =
        (const uint8_t *)self->rows[y] + (size_t)base->request.region.x * get_pixel_size(input);
    base->kernels->apply_scale_bias(out, HR_FLOAT32, in, input->dtype, get_row_element_count(base),
                                    &self->table);
    return out;
}

static bool export_contrast(const image_op *op, export_request request, hr_image_view *view)
{
    const contrast *params = (const contrast *)op;
    hr_image_builder *builder = request.builder;
    if (!export_region(op->input, request, get_full_region(op), view))
        return false;
    const hr_image_op sum = {
        HR_IMAGE_SUM_ROWS,
        {*view},
        {.height = op->height, .width = HR_SUM_LANES, .channels = 1, .dtype = HR_FLOAT32}};
    hr_image_op bias = {
        HR_IMAGE_CONTRAST_BIAS,
        .output = {.height = 1, .width = 1, .channels = view->channels, .dtype = HR_FLOAT32},
        .params.contrast = {params->change, op->height * op->width}};
    hr_image_op scale = {HR_IMAGE_SCALE_BIAS, .params.scale_bias.clamp = params->clamp};
    for (int c = 0; c < MAX_CHANNEL_COUNT; c++)
        scale.params.scale_bias.gain[c] = (float)(params->change.gain * params->change.factor);
    *view = hr_crop_view(*view, request.region);
    return builder->append_op(builder, &sum, &bias.inputs[0]) &&
           builder->append_op(builder, &bias, &scale.inputs[1]) &&
           append_pixelwise_op(builder, scale, HR_FLOAT32, view);
}

const image_op *append_contrast_op(const image_op *input, scale_bias first, float factor,
                                   bool clamp, hr_worker *worker)
{
    static const image_op_type type = {sizeof(contrast), sizeof(contrast_reader), false,
                                       open_contrast,    read_contrast_row,       export_contrast};
    contrast *self = append_op(input, &type, worker);
    if (self) {
        *self = (contrast){self->op, {first.gain, first.bias, factor}, clamp};
        self->op.dtype = HR_FLOAT32;
    }
    return (image_op *)self;
}

/* ---- Hue, saturation and grey ---- */

typedef struct {
    image_op op;
    rgb_operation change;
    float amount;
} rgb_op;

static const void *read_rgb_row(row_reader *self, int64_t y, void *out)
{
    const rgb_op *image = (const rgb_op *)self->op;
    const kernels *kernel_table = self->kernels;
    const float *in = read_input_row(self, y);
    size_t pixels = (size_t)self->request.region.width;
    switch (image->change) {
    case ROTATE_HUE: kernel_table->rotate_hue(out, in, pixels, image->amount); break;
    case SCALE_SATURATION: kernel_table->scale_saturation(out, in, pixels, image->amount); break;
    case CONVERT_TO_GREY: kernel_table->convert_to_grey(out, in, pixels); break;
    }
    return out;
}

static bool export_rgb(const image_op *op, export_request request, hr_image_view *view)
{
    static const int32_t opcodes[] = {[ROTATE_HUE] = HR_IMAGE_ROTATE_HUE,
                                      [SCALE_SATURATION] = HR_IMAGE_SCALE_SATURATION,
                                      [CONVERT_TO_GREY] = HR_IMAGE_CONVERT_TO_GREY};
    const rgb_op *self = (const rgb_op *)op;
    const hr_image_op change = {opcodes[self->change], .params.amount = self->amount};
    return export_op(op->input, request, view) &&
           append_pixelwise_op(request.builder, change, HR_FLOAT32, view);
}

const image_op *append_rgb_op(const image_op *input, rgb_operation change, float amount,
                              hr_worker *worker)
{
    static const image_op_type type = {sizeof(rgb_op), sizeof(row_reader),
                                       true,           open_input_with_same_request,
                                       read_rgb_row,   export_rgb};
    if (input && input->channels == 1)
        return input;
    rgb_op *self = append_op(input, &type, worker);
    if (self)
        *self = (rgb_op){self->op, change, amount};
    return (image_op *)self;
}

/* ---- Blending ---- */

typedef struct {
    image_op op;
    const image_op *other;
    float fraction;
} blend_op;

typedef struct {
    row_reader base;
    row_reader *other;
} blend_reader;

static hr_status open_blend(row_reader *self, hr_error *err)
{
    HR_PASS(open_input_with_same_request(self, err));
    return open_op(((const blend_op *)self->op)->other, self->request,
                   &((blend_reader *)self)->other, err);
}

static const void *read_blend_row(row_reader *self, int64_t y, void *out)
{
    row_reader *other = ((blend_reader *)self)->other;
    const void *a = read_input_row(self, y), *b = read_row(other, y, other->row_buffer);
    float fraction = ((const blend_op *)self->op)->fraction;
    if (self->op->dtype == HR_UINT8)
        self->kernels->blend_uint8(out, a, b, get_row_element_count(self), fraction);
    else
        self->kernels->blend_float(out, a, b, get_row_element_count(self), fraction);
    return out;
}

static bool export_blend(const image_op *op, export_request request, hr_image_view *view)
{
    const blend_op *self = (const blend_op *)op;
    hr_image_op blend = {HR_IMAGE_BLEND, .params.amount = self->fraction};
    return export_op(op->input, request, view) &&
           export_op(self->other, request, &blend.inputs[1]) &&
           append_pixelwise_op(request.builder, blend, op->dtype, view);
}

const image_op *append_blend_op(const image_op *input, const image_op *other, float fraction,
                                hr_worker *worker)
{
    static const image_op_type type = {sizeof(blend_op), sizeof(blend_reader), false,
                                       open_blend,       read_blend_row,       export_blend};
    blend_op *self = other ? append_op(input, &type, worker) : nullptr;
    if (self)
        *self = (blend_op){self->op, other, fraction};
    return (image_op *)self;
}

/* ---- Another plugin's function ---- */

typedef struct {
    image_op op;
    hr_row_function function;
    const void *user;
} map_op;

static const void *read_mapped_row(row_reader *self, int64_t y, void *out)
{
    const map_op *image = (const map_op *)self->op;
    image->function(image->user, read_input_row(self, y), out, self->request.region.x, y,
                    self->request.region.width);
    return out;
}

const image_op *append_map_op(const image_op *input, hr_row_function function, const void *user,
                              hr_worker *worker)
{
    static const image_op_type type = {sizeof(map_op), sizeof(row_reader), false,
                                       open_input_with_same_request, read_mapped_row};
    map_op *self = append_op(input, &type, worker);
    if (self)
        *self = (map_op){self->op, function, user};
    return (image_op *)self;
}
