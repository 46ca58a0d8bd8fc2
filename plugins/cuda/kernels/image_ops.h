/* The operations of headrace/image_ops.h, with a thread for each output pixel. */
#pragma once

#include "platform.h"

/* The output pixel that a thread computes. */
typedef struct pixel_task {
    const hr_image_op *op;
    int32_t x, y;
    uint32_t *error_flag;
} pixel_task;

DEVICE_FUNCTION float load_number(const hr_image_view *view, int32_t x, int32_t y, int32_t channel)
{
    return hr_load_element(get_element(view, x, y, channel), view->dtype, 0);
}

DEVICE_FUNCTION uint8_t *get_output(pixel_task p, int32_t channel)
{
    return get_element(&p.op->output, p.x, p.y, channel);
}

DEVICE_FUNCTION void store_number(pixel_task p, int32_t channel, float value)
{
    if (isnan(value)) /* the CPU would give it other bits */
        *p.error_flag = 1;
    hr_store_element(get_output(p, channel), p.op->output.dtype, 0, value);
}

/* ---- Moving pixels ---- */

DEVICE_FUNCTION void copy_pixel(pixel_task p, const hr_image_view *input, int32_t x, int32_t y)
{
    const size_t size = hr_dtype_size(input->dtype);
    for (int32_t c = 0; c < input->channels; c++) {
        const uint8_t *in = get_element(input, x, y, c);
        uint8_t *out = get_output(p, c);
        switch (size) {
        case 1: *out = *in; break;
        case 2: *(uint16_t *)out = *(const uint16_t *)in; break;
        case 4: *(uint32_t *)out = *(const uint32_t *)in; break;
        default: *(uint64_t *)out = *(const uint64_t *)in; break;
        }
    }
}

DEVICE_FUNCTION void paste_pixel(pixel_task p)
{
    const hr_image_view *inputs = p.op->inputs;
    const int64_t x = p.x - p.op->params.paste.x, y = p.y - p.op->params.paste.y;
    if (x >= 0 && x < inputs[1].width && y >= 0 && y < inputs[1].height)
        copy_pixel(p, &inputs[1], (int32_t)x, (int32_t)y);
    else
        copy_pixel(p, &inputs[0], p.x, p.y);
}

DEVICE_FUNCTION void gather_pixel(pixel_task p)
{
    copy_pixel(p, &p.op->inputs[0], GET_POINTER(int32_t, p.op->params.gather.columns)[p.x],
               GET_POINTER(int32_t, p.op->params.gather.rows)[p.y]);
}

/* ---- Resampling ---- */

/* The inputs of one output element. */
typedef struct tap_list {
    const uint8_t *first;
    int64_t stride;
    const void *weights;
    int32_t count;
} tap_list;

DEVICE_FUNCTION const uint8_t *get_tap(tap_list taps, int32_t k)
{
    return taps.first + k * taps.stride;
}

DEVICE_FUNCTION float weigh_float(tap_list taps, int32_t k)
{
    return *(const float *)get_tap(taps, k) * ((const float *)taps.weights)[k];
}

/* In the order of the CPU's loops, which add rows in pairs. */
DEVICE_FUNCTION float sum_floats(tap_list taps, bool is_vertical)
{
    float sum = weigh_float(taps, 0);
    for (int32_t k = 1; k < taps.count;) {
        const bool is_pair = is_vertical && (taps.count - k) % 2 == 0;
        sum += is_pair ? weigh_float(taps, k) + weigh_float(taps, k + 1) : weigh_float(taps, k);
        k += 1 + is_pair;
    }
    return sum;
}

DEVICE_FUNCTION uint8_t sum_levels(tap_list taps)
{
    int32_t sum = HR_SUM_HALF;
    for (int32_t k = 0; k < taps.count; k++)
        sum += *get_tap(taps, k) * hr_get_full_weight((const int16_t *)taps.weights, taps.count, k);
    return hr_sum_to_level(sum);
}

DEVICE_FUNCTION void resample_pixel(pixel_task p, bool is_vertical)
{
    const hr_image_view *input = &p.op->inputs[0];
    const int32_t index = is_vertical ? p.y : p.x, count = p.op->params.taps.count;
    const int32_t first = GET_POINTER(int32_t, p.op->params.taps.first)[index];
    const int16_t *weights =
        GET_POINTER(int16_t, p.op->params.taps.weights +
                                 (size_t)index * (size_t)p.op->params.taps.weights_size);
    ASSERT_IN_BOUNDS(first + count <= (is_vertical ? input->height : input->width));
    for (int32_t c = 0; c < input->channels; c++) {
        const tap_list taps = {
            get_element(input, is_vertical ? p.x : first, is_vertical ? first : p.y, c),
            is_vertical ? input->row_stride : input->pixel_stride, weights, count};
        const uint8_t *last = get_tap(taps, count - 1);
        if (input->dtype == HR_FLOAT32)
            store_number(p, c, sum_floats(taps, is_vertical));
        else if (p.op->output.dtype == HR_INT16)
            *(int16_t *)get_output(p, c) = hr_interpolate_to_wide(*taps.first, *last, weights[1]);
        else if (input->dtype == HR_INT16)
            *get_output(p, c) = hr_interpolate_from_wide(*(const int16_t *)taps.first,
                                                         *(const int16_t *)last, weights);
        else
            *get_output(p, c) = sum_levels(taps);
    }
}

/* ---- Changing values ---- */

DEVICE_FUNCTION void scale_pixel(pixel_task p)
{
    const hr_image_view *inputs = p.op->inputs;
    const bool clamps = p.op->params.scale_bias.clamp && p.op->output.dtype == HR_FLOAT32;
    for (int32_t c = 0; c < inputs[0].channels; c++) {
        const float bias =
            inputs[1].channels ? load_number(&inputs[1], 0, 0, c) : p.op->params.scale_bias.bias[c];
        const float value =
            load_number(&inputs[0], p.x, p.y, c) * p.op->params.scale_bias.gain[c] + bias;
        store_number(p, c, clamps ? hr_clamp_unit(value) : value);
    }
}

DEVICE_FUNCTION void blend_pixel(pixel_task p)
{
    const hr_image_view *inputs = p.op->inputs;
    const float weight = p.op->params.amount;
    for (int32_t c = 0; c < inputs[0].channels; c++) {
        const uint8_t *a = get_element(&inputs[0], p.x, p.y, c);
        const uint8_t *b = get_element(&inputs[1], p.x, p.y, c);
        if (inputs[0].dtype == HR_UINT8)
            *get_output(p, c) = hr_blend_levels(*a, *b, hr_quantize_blend_weight(weight));
        else
            store_number(p, c, hr_blend_floats(*(const float *)a, *(const float *)b, weight));
    }
}

DEVICE_FUNCTION void change_rgb(pixel_task p)
{
    const hr_image_view *input = &p.op->inputs[0];
    hr_rgb pixel = {load_number(input, p.x, p.y, 0), load_number(input, p.x, p.y, 1),
                    load_number(input, p.x, p.y, 2)};
    if (p.op->opcode == HR_IMAGE_ROTATE_HUE)
        pixel = hr_rotate_hue(pixel, p.op->params.amount);
    else if (p.op->opcode == HR_IMAGE_SCALE_SATURATION)
        pixel = hr_scale_saturation(pixel, p.op->params.amount);
    else
        pixel.r = pixel.g = pixel.b = hr_compute_grey(pixel);
    store_number(p, 0, pixel.r);
    store_number(p, 1, pixel.g);
    store_number(p, 2, pixel.b);
}

/* A lane's sum of uint8 levels is below 2^24, and so is exact in float32. */
DEVICE_FUNCTION void sum_lane(pixel_task p)
{
    const hr_image_view *input = &p.op->inputs[0];
    float sum = 0;
    for (int32_t x = p.x / input->channels; x < input->width; x += HR_SUM_LANES / input->channels)
        sum += load_number(input, x, p.y, p.x % input->channels);
    store_number(p, 0, sum);
}

DEVICE_FUNCTION void compute_contrast_bias(pixel_task p)
{
    const hr_image_view *row_sums = &p.op->inputs[0];
    const int32_t channels = p.op->output.channels;
    for (int32_t c = 0; c < channels; c++) {
        double sum = 0;
        for (int32_t lane = c; lane < HR_SUM_LANES; lane += channels) {
            double lane_sum = 0;
            for (int32_t y = 0; y < row_sums->height; y++)
                lane_sum += *(const float *)get_element(row_sums, lane, y, 0);
            sum += lane_sum;
        }
        store_number(p, c,
                     (float)hr_get_contrast_bias(p.op->params.contrast.change, sum,
                                                 p.op->params.contrast.pixel_count));
    }
}

KERNEL(run_image_ops, TILE_THREAD_COUNT)
{
    /* In shared memory, the compiler knows that stores to the output do not change it. */
    SHARED hr_image_op op;
    FOR_EACH_THREAD (thread)
        if (thread < sizeof op / sizeof(uint64_t))
            memcpy((uint64_t *)&op + thread, (const uint64_t *)&tasks[blockIdx.x]->op + thread,
                   sizeof(uint64_t));
    const uint32_t width = (uint32_t)op.output.width;
    FOR_EACH_ITEM (pixel, get_pixel_count(&op.output)) {
        const pixel_task p = {&op, (int32_t)((uint32_t)pixel % width),
                              (int32_t)((uint32_t)pixel / width), error_flag};
        switch (op.opcode) {
        case HR_IMAGE_COPY: copy_pixel(p, &op.inputs[0], p.x, p.y); break;
        case HR_IMAGE_PASTE: paste_pixel(p); break;
        case HR_IMAGE_GATHER: gather_pixel(p); break;
        case HR_IMAGE_RESAMPLE_X: resample_pixel(p, false); break;
        case HR_IMAGE_RESAMPLE_Y: resample_pixel(p, true); break;
        case HR_IMAGE_SCALE_BIAS: scale_pixel(p); break;
        case HR_IMAGE_BLEND: blend_pixel(p); break;
        case HR_IMAGE_SUM_ROWS: sum_lane(p); break;
        case HR_IMAGE_CONTRAST_BIAS: compute_contrast_bias(p); break;
        default: change_rgb(p); break;
        }
    }
}
