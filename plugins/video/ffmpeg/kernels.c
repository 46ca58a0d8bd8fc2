/* Each loop is simple enough for the compiler to vectorise. */
#include "kernels.h"

constexpr size_t CHUNK_SIZE = 1024;

#define ALWAYS_INLINE [[gnu::always_inline]] static inline

ALWAYS_INLINE uint16_t get_sample(const uint8_t *row, size_t index, bool is_16_bit)
{
    return is_16_bit ? ((const uint16_t *)row)[index] : row[index];
}

/* Loads `count` pixels of a plane, from pixel `first` on. */
ALWAYS_INLINE void load_samples(uint16_t *restrict out, const uint8_t *restrict row, size_t first,
                                size_t count, bool is_16_bit, bool is_subsampled)
{
    if (is_subsampled)
        for (size_t i = 0; i < (count + 1) / 2; i++)
            out[2 * i] = out[2 * i + 1] = get_sample(row, first / 2 + i, is_16_bit);
    else
        for (size_t i = 0; i < count; i++)
            out[i] = get_sample(row, first + i, is_16_bit);
}

/* Returns (sample - zero) * scale * gain / 2^16, in 16-bit arithmetic throughout. */
ALWAYS_INLINE int16_t apply_gain(uint16_t sample, int16_t zero, int16_t scale, int16_t gain)
{
    return (int16_t)((int16_t)((sample - zero) * scale) * gain >> 16);
}

ALWAYS_INLINE uint8_t to_level(int16_t sum)
{
    const int16_t level = (int16_t)((int16_t)(sum + LEVEL_UNIT / 2) >> LEVEL_FRACTION_BITS);
    const int16_t positive = (int16_t)(level < 0 ? 0 : level);
    return (uint8_t)(positive > 255 ? 255 : positive);
}

ALWAYS_INLINE void convert_yuv(uint8_t rgb[restrict][CHUNK_SIZE],
                               uint16_t yuv[restrict][CHUNK_SIZE], size_t count, color_matrix m)
{
    for (size_t i = 0; i < count; i++) {
        const int16_t y = apply_gain(yuv[0][i], m.black, m.luma_scale, m.luma_gain);
        const uint16_t u = yuv[1][i], v = yuv[2][i];
        rgb[0][i] = to_level((int16_t)(y + apply_gain(v, m.neutral, m.chroma_scale, m.v_to_red)));
        rgb[1][i] = to_level((int16_t)(y + apply_gain(u, m.neutral, m.chroma_scale, m.u_to_green) +
                                       apply_gain(v, m.neutral, m.chroma_scale, m.v_to_green)));
        rgb[2][i] = to_level((int16_t)(y + apply_gain(u, m.neutral, m.chroma_scale, m.u_to_blue)));
    }
}

ALWAYS_INLINE void interleave(uint8_t *restrict out, uint8_t rgb[restrict][CHUNK_SIZE],
                              size_t count)
{
    for (size_t i = 0; i < count; i++)
        for (size_t c = 0; c < 3; c++)
            out[3 * i + c] = rgb[c][i];
}

void CONVERT_ROW(uint8_t *out, const plane_rows *in, size_t width, const color_matrix *matrix)
{
    alignas(64) uint16_t samples[3][CHUNK_SIZE];
    alignas(64) uint8_t rgb[3][CHUNK_SIZE];
    for (size_t first = 0; first < width; first += CHUNK_SIZE) {
        const size_t count = width - first < CHUNK_SIZE ? width - first : CHUNK_SIZE;
        for (size_t c = 0; c < 3; c++) {
            const bool is_subsampled = c > 0 && in->is_subsampled;
            if (in->is_16_bit)
                load_samples(samples[c], in->planes[c], first, count, true, is_subsampled);
            else
                load_samples(samples[c], in->planes[c], first, count, false, is_subsampled);
        }
        if (matrix->is_rgb)
            for (size_t c = 0; c < 3; c++)
                for (size_t i = 0; i < count; i++)
                    rgb[c][i] = to_level(
                        apply_gain(samples[c][i], 0, matrix->luma_scale, matrix->luma_gain));
        else
            convert_yuv(rgb, samples, count, *matrix);
        interleave(out + 3 * first, rgb, count);
    }
}
