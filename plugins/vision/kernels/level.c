/* One instruction set's kernels: this file is compiled once for each, with LEVEL set to its name.
 *
 * Portable C defines each kernel. Where it vectorises poorly, a loop of intrinsics comes first
 * and does the same arithmetic in the same order, and the portable loop handles the remainder. */
#include "kernels.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

/* For a function that is inlined and specialised for each constant argument. */
#define SPECIALISED static inline __attribute__((always_inline))

#include "augment_tmpl.h"
#include "color_tmpl.h"
#include "copy_tmpl.h"
#include "hsv_tmpl.h"
#include "projection_tmpl.h"
#include "resample_tmpl.h"

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define QUOTE_(word) #word
#define QUOTE(word) QUOTE_(word)

const kernels JOIN(kernels_, LEVEL) = {
    .name = QUOTE(LEVEL),
    .apply_scale_bias = apply_scale_bias,
    .shift_levels = shift_levels,
    .blend_float = blend_float,
    .blend_uint8 = blend_uint8,
    .sum_floats = sum_floats,
    .sum_levels = sum_levels,
    .rotate_hue = rotate_hue,
    .scale_saturation = scale_saturation,
    .convert_to_grey = convert_to_grey,
    .compute_luma = compute_luma,
    .smooth_row = smooth_row,
    .enhance_row = enhance_row,
    .sample_along_line = sample_along_line,
    .change_hsv = change_hsv,
    .locate_points = locate_points,
    .gather_points = gather_points,
    .interpolate_points_uint8 = interpolate_points_uint8,
    .interpolate_points_float = interpolate_points_float,
    .horizontal_float = horizontal_float,
    .horizontal_uint8 = horizontal_uint8,
    .vertical_float = vertical_float,
    .vertical_uint8 = vertical_uint8,
    .vertical_wide = vertical_wide,
    .horizontal_wide = horizontal_wide,
    .reverse_pixels = reverse_pixels,
    .split_channels = split_channels,
    .stream_bytes = stream_bytes,
    .end_stream = end_stream,
};
