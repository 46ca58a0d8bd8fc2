#include "taps.h"

/* The scale and the radius of Pillow's filters, in input pixels. */
static double get_filter_scale(const axis *part)
{
    return HR_MAX((double)part->inputs / (double)part->outputs, 1);
}

static double get_filter_radius(const axis *part)
{
    return get_filter_scale(part) * (part->filter == HR_FILTER_BICUBIC ? 2 : 1);
}

/* Keys' cubic with a = -0.5, or a triangle. */
static double get_filter_weight(hr_filter filter, double distance)
{
    double x = fabs(distance);
    if (filter != HR_FILTER_BICUBIC)
        return x < 1 ? 1 - x : 0;
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/* The compute_*_weights functions fill the `weights` of one output, and return its first input
 * index. */

static int64_t compute_pillow_weights(const axis *part, int64_t output, int32_t count,
                                      double *weights)
{
    double centre = ((double)output + 0.5) * ((double)part->inputs / (double)part->outputs);
    double start = centre - get_filter_radius(part) + 0.5, shrink = 1 / get_filter_scale(part),
           total = 0;
    int64_t first = HR_MIN((int64_t)HR_MAX(start, 0), part->inputs - count);
    for (int32_t k = 0; k < count; k++) {
        weights[k] = get_filter_weight(part->filter, ((double)(first + k) - centre + 0.5) * shrink);
        total += weights[k];
    }
    for (int32_t k = 0; k < count; k++)
        weights[k] /= total;
    return first;
}

/* Returns the input coordinate of an output, with pixel centres at integers. A resize computes it
 * in float32, as TensorFlow does. */
static double get_input_coordinate(const axis *part, int64_t output)
{
    if (part->step > 0)
        return part->origin + ((double)output + 0.5) * part->step - 0.5;
    float scale = (float)part->inputs / (float)part->outputs;
    return part->filter == HR_FILTER_LEGACY ? (float)output * scale
                                            : ((float)output + 0.5f) * scale - 0.5f;
}

static int64_t compute_two_tap_weights(const axis *part, int64_t output, int32_t count,
                                       double *weights)
{
    weights[0] = 1;
    if (count == 1)
        return 0;
    const double at = fmax(get_input_coordinate(part, output), 0);
    int64_t first = HR_MIN((int64_t)at, part->inputs - 2);
    weights[1] = HR_MIN(at - (double)first, 1);
    weights[0] = 1 - weights[1];
    return first;
}

static size_t get_weights_size(const axis *part, int32_t count)
{
    if (!part->fixed_point)
        return (size_t)count * sizeof(float);
    return 2 * sizeof(int16_t) * (has_two_taps(part->filter) ? 1 : (size_t)hr_pad_tap_count(count));
}

/* `out` must be zeroed. */
static void store_weights(const axis *part, const double *weights, int32_t count, void *out)
{
    int16_t *fixed = out;
    if (!part->fixed_point) {
        for (int32_t k = 0; k < count; k++)
            ((float *)out)[k] = (float)weights[k];
    } else if (has_two_taps(part->filter)) {
        fixed[0] = (int16_t)lrint(weights[0] * (1 << HR_WEIGHT_BITS));
        fixed[1] = (int16_t)((1 << HR_WEIGHT_BITS) - fixed[0]);
    } else {
        for (int32_t k = 0; k < count; k++) {
            double scaled = weights[k] * (1 << (HR_WEIGHT_BITS + HR_FINE_BITS));
            int32_t rounded = (int32_t)(scaled + copysign(0.5, scaled));
            fixed[k] = (int16_t)(rounded >> HR_FINE_BITS);
            fixed[hr_pad_tap_count(count) + k] = (int16_t)(rounded & ((1 << HR_FINE_BITS) - 1));
        }
    }
}

hr_status make_taps(const axis *part, taps *result, input_range *read, hr_worker *worker,
                    hr_error *err)
{
    const bool two = has_two_taps(part->filter);
    const int64_t widest = two ? 2 : (int64_t)ceil(2 * get_filter_radius(part));
    const int32_t count = (int32_t)HR_MIN(widest, part->inputs);
    const size_t length = (size_t)part->length, size = get_weights_size(part, count);
    int32_t *first = worker->alloc(worker, length * sizeof *first);
    uint8_t *stored = worker->alloc(worker, length * size);
    double *weights = worker->alloc(worker, (size_t)count * sizeof *weights);
    HR_NEED(first && stored && weights, err);
    memset(stored, 0, length * size);

    int64_t input = 0;
    for (size_t i = 0; i < length; i++) {
        size_t slot = part->reversed ? length - 1 - i : i;
        int64_t output = part->start + (int64_t)i;
        input = two ? compute_two_tap_weights(part, output, count, weights)
                    : compute_pillow_weights(part, output, count, weights);
        if (i == 0)
            read->start = input;
        first[slot] = (int32_t)(input - read->start);
        store_weights(part, weights, count, stored + slot * size);
    }
    read->length = input + count - read->start;
    *result = (taps){part->length, count, size, first, stored};
    return HR_OK;
}
