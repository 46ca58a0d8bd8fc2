/* Caffe's eigen colour stage: curves along the principal axes of colour, then saturation and
 * length. */
#ifndef FLOW_EIGEN_H
#define FLOW_EIGEN_H

#include "kernels.h"

/* Maps x to (x^exponent + offset) * factor. */
typedef struct {
    float exponent, factor, offset;
} color_curve;

typedef struct {
    color_curve axes[3]; /* luminance, then the two chroma axes */
    color_curve saturation, length;
    float angle; /* of the rotation in the chroma plane */
} eigen_coefficients;

/* Statistics of both source images of a pair, in the eigenbasis. */
typedef struct {
    float mean[3], max_magnitude[3];
} color_statistics;

typedef struct {
    eigen_coefficients coefficients;
    color_statistics statistics;
} eigen_color;

constexpr eigen_coefficients neutral_eigen_coefficients = {
    {{1, 1, 0}, {1, 1, 0}, {1, 1, 0}}, {1, 1, 0}, {1, 1, 0}, 0};

bool is_neutral_eigen_color(const eigen_coefficients *coefficients);
color_statistics measure_color_statistics(const stored_array images[2]);
void apply_eigen_color(planes *pixels, int32_t count, const eigen_color *params);

#endif
