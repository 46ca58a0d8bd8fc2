/* Kernels of the operations of RandAugment and TrivialAugment. Part of level.c. */

static void compute_luma(uint8_t *restrict out, const uint8_t *restrict in, size_t pixels)
{
    for (size_t i = 0; i < 3 * pixels; i += 3)
        out[i] = out[i + 1] = out[i + 2] = (uint8_t)hr_compute_luma(in[i], in[i + 1], in[i + 2]);
}

static void smooth_row(uint8_t *restrict out, const uint8_t *const rows[3], size_t size,
                       size_t channels)
{
    const uint8_t *above = rows[0], *row = rows[1], *below = rows[2];
    for (size_t i = channels; i + channels < size; i++) {
        size_t left = i - channels, right = i + channels;
        uint16_t total = (uint16_t)(above[left] + above[i] + above[right] + row[left] + 5 * row[i] +
                                    row[right] + below[left] + below[i] + below[right] + 6);
        out[i] = (uint8_t)(total / 13);
    }
}

static void enhance_row(uint8_t *restrict out, const uint8_t *in, const uint8_t *base_image,
                        size_t size, float factor)
{
    for (size_t i = 0; i < size; i++) {
        int32_t level = (int32_t)((float)base_image[i] + factor * (float)(in[i] - base_image[i]));
        out[i] = hr_clamp_level(level);
    }
}

/* Between the two passes, a level has this many fraction bits, so that it fits 16 with overshoot.
 */
#define SAMPLE_BITS 6
#define SAMPLE_HALF (1 << (HR_WEIGHT_BITS + SAMPLE_BITS - 1))

#ifdef __AVX2__
/* Filters four RGB pixels of each of two rows, one row in each 128-bit lane. */
static inline __m256i filter_horizontally(const uint8_t *upper, const uint8_t *lower,
                                          const int16_t *weights)
{
    const __m256i pairs = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1));
    const __m256i later_pairs = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1));
    __m256i pixels = _mm256_loadu2_m128i((const void *)lower, (const void *)upper);
    return _mm256_add_epi32(
        _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, pairs),
                          _mm256_broadcastd_epi32(_mm_loadu_si32(weights))),
        _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, later_pairs),
                          _mm256_broadcastd_epi32(_mm_loadu_si32(weights + 2))));
}

/* Writes a fourth byte too. */
static inline void sample_rgb(uint8_t *out, const uint8_t *in, size_t stride,
                              const int16_t *horizontal, const int16_t *vertical)
{
    enum { DROPPED = HR_WEIGHT_BITS - SAMPLE_BITS };
    __m256i even = filter_horizontally(in, in + 2 * stride, horizontal);
    __m256i odd = filter_horizontally(in + stride, in + 3 * stride, horizontal);
    __m256i halves = _mm256_madd_epi16(
        _mm256_blend_epi16(_mm256_srai_epi32(even, DROPPED), _mm256_slli_epi32(odd, 16 - DROPPED),
                           0xaa),
        _mm256_blend_epi32(_mm256_broadcastd_epi32(_mm_loadu_si32(vertical)),
                           _mm256_broadcastd_epi32(_mm_loadu_si32(vertical + 2)), 0xf0));
    __m128i total =
        _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    total = _mm_srai_epi32(_mm_add_epi32(total, _mm_set1_epi32(SAMPLE_HALF)),
                           HR_WEIGHT_BITS + SAMPLE_BITS);
    total = _mm_packs_epi32(total, total);
    _mm_storeu_si32(out, _mm_packus_epi16(total, total));
}
#endif

SPECIALISED void sample_pixels(uint8_t *restrict out, const sample_line *initial_line,
                               size_t pixels, size_t channels)
{
    sample_line line = *initial_line;
    for (size_t i = 0; i < pixels; i++, line.x += line.dx, line.y += line.dy, out += channels) {
        const uint8_t *in = get_first_tap(&line, channels);
        const int16_t *horizontal = line.weights[get_phase(line.x)],
                      *vertical = line.weights[get_phase(line.y)];
#ifdef __AVX2__
        if (channels == 3 && i + 1 < pixels) {
            sample_rgb(out, in, line.stride, horizontal, vertical);
            continue;
        }
#endif
        for (size_t c = 0; c < channels; c++) {
            int32_t total = SAMPLE_HALF;
            for (size_t row = 0; row < 4; row++) {
                int32_t sum = 0;
                for (size_t k = 0; k < 4; k++)
                    sum += in[row * line.stride + k * channels + c] * horizontal[k];
                total += (sum >> (HR_WEIGHT_BITS - SAMPLE_BITS)) * vertical[row];
            }
            out[c] = (uint8_t)HR_MIN(HR_MAX(total >> (HR_WEIGHT_BITS + SAMPLE_BITS), 0), 255);
        }
    }
}

static void sample_along_line(uint8_t *out, const sample_line *line, size_t pixels, size_t channels)
{
    if (channels == 3)
        sample_pixels(out, line, pixels, 3);
    else
        sample_pixels(out, line, pixels, channels);
}
