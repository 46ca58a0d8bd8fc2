/* The colour conversion of one row. kernels.c is compiled once for each instruction set, and all
 * give the same bytes. */
#pragma once

#include <stddef.h>
#include <stdint.h>

constexpr int LEVEL_FRACTION_BITS = 5;
constexpr int LEVEL_UNIT = 1 << LEVEL_FRACTION_BITS;

/* A sample contributes (sample - zero) * scale * gain / 2^16 to a channel, in units of which
 * LEVEL_UNIT make a level. The scales make samples of any depth fill 16 bits. */
typedef struct color_matrix {
    int16_t black, neutral; /* the zero of luma, and that of chroma */
    int16_t luma_scale, chroma_scale;
    int16_t luma_gain, v_to_red, u_to_green, v_to_green, u_to_blue;
    bool is_rgb; /* the planes are red, green and blue, which luma_gain scales */
} color_matrix;

typedef struct plane_rows {
    const uint8_t *planes[3];
    bool is_16_bit;
    bool is_subsampled; /* two pixels share each chroma sample */
} plane_rows;

typedef void row_converter(uint8_t *out, const plane_rows *in, size_t width,
                           const color_matrix *matrix);

extern row_converter convert_row_baseline, convert_row_avx2;

static inline row_converter *select_row_converter(void)
{
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2"))
        return convert_row_avx2;
#endif
    return convert_row_baseline;
}
