#include "eigen.h"
#include "fast_math.h"

/* One axis in each row, applied to the channels in their stored order. */
static constexpr float basis[3][3] = {
    {0.51f, 0.56f, 0.65f}, {0.79f, 0.01f, -0.62f}, {0.35f, -0.83f, 0.44f}};
/* An axis, a saturation or a length that does not exceed this is not rescaled. */
static constexpr float epsilon = 0.01f;

static bool is_neutral_curve(color_curve curve)
{
    return curve.exponent == 1 && curve.factor == 1 && curve.offset == 0;
}

bool is_neutral_eigen_color(const eigen_coefficients *coefficients)
{
    bool is_neutral = coefficients->angle == 0 && is_neutral_curve(coefficients->saturation) &&
                      is_neutral_curve(coefficients->length);
    for (int axis = 0; axis < 3; axis++)
        is_neutral &= is_neutral_curve(coefficients->axes[axis]);
    return is_neutral;
}

static inline float compute_dot(const float a[3], const float b[3])
{
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/* Returns element `index` from 0 to 255. 8-bit pixels give the same value in every type. */
static inline float load_level(const stored_array *image, size_t index)
{
    if (image->dtype == HR_UINT8)
        return image->data[index];
    if (image->dtype == HR_FLOAT32) {
        float value;
        memcpy(&value, image->data + index * sizeof value, sizeof value);
        return value * (float)image->to_levels;
    }
    double value;
    memcpy(&value, image->data + index * sizeof value, sizeof value);
    return (float)(value * image->to_levels);
}

color_statistics measure_color_statistics(const stored_array images[2])
{
    size_t pixel_count = (size_t)images->height * (size_t)images->width;
    double sums[3] = {};
    color_statistics result = {};
    for (const stored_array *image = images; image < images + 2; image++)
        for (size_t i = 0; i < 3 * pixel_count; i += 3) {
            const float pixel[3] = {load_level(image, i), load_level(image, i + 1),
                                    load_level(image, i + 2)};
            for (int axis = 0; axis < 3; axis++) {
                float value = compute_dot(basis[axis], pixel);
                sums[axis] += value;
                result.max_magnitude[axis] = HR_MAX(fabsf(value), result.max_magnitude[axis]);
            }
        }
    for (int axis = 0; axis < 3; axis++) {
        result.mean[axis] = (float)(sums[axis] / (2 * 255 * (double)pixel_count));
        result.max_magnitude[axis] /= 255;
    }
    return result;
}

/* `base` is not negative. Unlike powf, this gives the same bits with every C library. */
static inline float compute_power(float base, float exponent)
{
    float power = fast_exp2(clamp_float(exponent * fast_log2(base), -125, 125));
    return base > 0 ? power : 0;
}

static inline float apply_positive_curve(float value, color_curve curve)
{
    return clamp_float(compute_power(value, curve.exponent) + curve.offset, 0, INFINITY) *
           curve.factor;
}

/* Projects the pixels on `axis`, and applies its curve about the mean. Returns the unit of `out`,
 * which is the axis's largest magnitude unless that is negligible. */
static float project_axis(float *restrict out, const planes *pixels, int32_t count, int axis,
                          const eigen_color *params)
{
    const float unit = params->statistics.max_magnitude[axis], mean = params->statistics.mean[axis];
    const color_curve curve = params->coefficients.axes[axis];
    for (int32_t i = 0; i < count; i++)
        out[i] = compute_dot(basis[axis], (float[]){pixels->channel[0][i], pixels->channel[1][i],
                                                    pixels->channel[2][i]});
    if (!(unit > epsilon))
        return 1;
    for (int32_t i = 0; i < count; i++) {
        float deviation = (out[i] - mean) / unit;
        float curved = copysignf(compute_power(fabsf(deviation), curve.exponent), deviation);
        out[i] = (curved + curve.offset) * curve.factor + mean / unit;
    }
    return unit;
}

void apply_eigen_color(planes *pixels, int32_t count, const eigen_color *params)
{
    const eigen_coefficients coefficients = params->coefficients;
    const color_statistics statistics = params->statistics;
    const float *limits = statistics.max_magnitude, max_length = sqrtf(compute_dot(limits, limits));
    const float cosine = (float)cos((double)coefficients.angle);
    const float sine = (float)sin((double)coefficients.angle);
    planes projected;
    float units[3];
    for (int axis = 0; axis < 3; axis++)
        units[axis] = project_axis(projected.channel[axis], pixels, count, axis, params);

    for (int32_t i = 0; i < count; i++) {
        float first = projected.channel[1][i], second = projected.channel[2][i];
        float color[3] = {projected.channel[0][i] * units[0],
                          (first * cosine - second * sine) * units[1],
                          (first * sine + second * cosine) * units[2]};
        float target_length =
            max_length * apply_positive_curve(sqrtf(compute_dot(color, color)) / max_length,
                                              coefficients.length);

        float saturation = sqrtf(first * first + second * second);
        float gain = apply_positive_curve(saturation, coefficients.saturation) / saturation;
        for (int axis = 1; axis < 3; axis++)
            color[axis] *= saturation > epsilon ? gain : 1;

        float length = sqrtf(compute_dot(color, color));
        bool is_rescaled = (max_length > epsilon) & (length > epsilon);
        for (int axis = 0; axis < 3; axis++) {
            float rescaled = HR_MIN(color[axis] * (target_length / length), limits[axis]);
            color[axis] = is_rescaled ? rescaled : color[axis];
        }
        for (int c = 0; c < 3; c++)
            pixels->channel[c][i] = clamp_float(
                compute_dot((float[]){basis[0][c], basis[1][c], basis[2][c]}, color), 0, 1);
    }
}
