/* Kernels that resample along one axis. Part of level.c. */

#ifdef __AVX2__
/* Two RGB pixels at a time, one in each half. Returns the number of pixels written. */
SPECIALISED int64_t horizontal_float_rgb(float *out, const float *in, const taps *columns,
                                         int32_t count)
{
    const int32_t *first = columns->first;
    const float *weights = columns->weights;
    const int64_t outputs = columns->outputs;
    int64_t x = 0;
    for (; x + 3 <= outputs; x += 2, weights += 2 * count) {
        const float *a = in + 3 * (size_t)first[x], *b = in + 3 * (size_t)first[x + 1];
        __m256 total = _mm256_setzero_ps();
        for (int32_t k = 0; k < count; k++) {
            __m256 weight =
                count == 2
                    ? _mm256_permutevar_ps(_mm256_broadcast_ps((const void *)weights),
                                           _mm256_setr_epi32(k, k, k, k, k + 2, k + 2, k + 2, 0))
                    : _mm256_blend_ps(_mm256_set1_ps(weights[k]),
                                      _mm256_set1_ps(weights[count + k]), 0xf0);
            __m256 term = _mm256_mul_ps(_mm256_loadu2_m128(b + 3 * k, a + 3 * k), weight);
            total = k ? _mm256_add_ps(total, term) : term;
        }
        _mm_storeu_ps(out + 3 * x, _mm256_castps256_ps128(total));
        _mm_storeu_ps(out + 3 * x + 3, _mm256_extractf128_ps(total, 1));
    }
    return x;
}

static inline __m256i join_totals(__m256i coarse, __m256i fine)
{
    return _mm256_add_epi32(_mm256_slli_epi32(coarse, HR_FINE_BITS), fine);
}

static inline __m256i convert_to_levels(__m256i totals)
{
    return _mm256_srai_epi32(_mm256_add_epi32(totals, _mm256_set1_epi32(HR_SUM_HALF)), HR_SUM_BITS);
}

/* Four RGB pixels at a time, four taps of each at a time. Returns the number of pixels written. */
SPECIALISED int64_t horizontal_uint8_rgb(uint8_t *out, const uint8_t *in, const taps *columns,
                                         int32_t padded)
{
    /* As 16-bit numbers: four reds and four greens; four blues. */
    const __m256i spread =
        _mm256_setr_epi8(0, -1, 3, -1, 6, -1, 9, -1, 1, -1, 4, -1, 7, -1, 10, -1, 2, -1, 5, -1, 8,
                         -1, 11, -1, -1, -1, -1, -1, -1, -1, -1, -1);
    const __m128i gather = _mm_setr_epi8(0, 1, 8, 2, 3, 10, 4, 5, 12, 6, 7, 14, -1, -1, -1, -1);
    const int32_t *first = columns->first;
    const int64_t outputs = columns->outputs;
    int64_t x = 0;
    for (; outputs >= 4 && x < outputs; x += 4) {
        x = HR_MIN(x, outputs - 4);
        const int16_t *weights = (const int16_t *)columns->weights + x * 2 * padded;
        __m256i totals[4];
#pragma GCC unroll 4
        for (int p = 0; p < 4; p++, weights += 2 * padded) {
            const uint8_t *pixels = in + 3 * (size_t)first[x + p];
            __m256i coarse = _mm256_setzero_si256(), fine = coarse;
            for (int32_t k = 0; k < padded; k += 4) {
                __m256i four = _mm256_shuffle_epi8(
                    _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)(pixels + 3 * k))),
                    spread);
                coarse = _mm256_add_epi32(
                    coarse,
                    _mm256_madd_epi16(four, _mm256_broadcastq_epi64(_mm_loadu_si64(weights + k))));
                fine = _mm256_add_epi32(
                    fine, _mm256_madd_epi16(
                              four, _mm256_broadcastq_epi64(_mm_loadu_si64(weights + padded + k))));
            }
            totals[p] = join_totals(coarse, fine);
        }
        for (int p = 0; p < 4; p += 2)
            totals[p] = convert_to_levels(_mm256_hadd_epi32(totals[p], totals[p + 1]));
        __m256i words = _mm256_packs_epi32(totals[0], totals[2]);
        __m128i bytes =
            _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
        bytes = _mm_shuffle_epi8(bytes, gather);
        _mm_storeu_si64(out + 3 * x, bytes);
        _mm_storeu_si32(out + 3 * x + 8, _mm_srli_si128(bytes, 8));
    }
    return x;
}
#endif

static void horizontal_float(void *out_row, const void *in_row, const taps *columns,
                             int64_t channels)
{
    float *restrict out = out_row;
    const int32_t count = columns->count;
    int64_t x = 0;
#ifdef __AVX2__
    if (channels == 3)
        x = count == 2   ? horizontal_float_rgb(out, in_row, columns, 2)
            : count == 3 ? horizontal_float_rgb(out, in_row, columns, 3)
            : count == 4 ? horizontal_float_rgb(out, in_row, columns, 4)
                         : horizontal_float_rgb(out, in_row, columns, count);
#endif
    for (; x < columns->outputs; x++) {
        const float *in = (const float *)in_row + columns->first[x] * channels;
        const float *weights = (const float *)columns->weights + x * count;
        for (int64_t c = 0; c < channels; c++) {
            float total = in[c] * weights[0];
            for (int32_t k = 1; k < count; k++)
                total += in[k * channels + c] * weights[k];
            out[x * channels + c] = total;
        }
    }
}

static void horizontal_uint8(void *out_row, const void *in_row, const taps *columns,
                             int64_t channels)
{
    uint8_t *restrict out = out_row;
    const int32_t count = columns->count, padded = hr_pad_tap_count(count);
    int64_t x = 0;
#ifdef __AVX2__
    if (channels == 3)
        x = padded == 4    ? horizontal_uint8_rgb(out, in_row, columns, 4)
            : padded == 8  ? horizontal_uint8_rgb(out, in_row, columns, 8)
            : padded == 12 ? horizontal_uint8_rgb(out, in_row, columns, 12)
                           : horizontal_uint8_rgb(out, in_row, columns, padded);
#endif
    for (; x < columns->outputs; x++) {
        const uint8_t *in = (const uint8_t *)in_row + columns->first[x] * channels;
        const int16_t *weights = (const int16_t *)columns->weights + x * 2 * padded;
        for (int64_t c = 0; c < channels; c++) {
            int32_t total = HR_SUM_HALF;
            for (int32_t k = 0; k < count; k++)
                total += in[k * channels + c] * hr_get_full_weight(weights, count, k);
            out[x * channels + c] = hr_sum_to_level(total);
        }
    }
}

/* Two rows at a time, in loops that the compiler vectorises. */
static void vertical_float(void *out_row, const void *const *rows, const void *row_weights,
                           int32_t count, size_t size)
{
    float *restrict out = out_row;
    const float *weights = row_weights, *a = rows[0];
    int32_t k = 2 - count % 2;
    if (k == 1) {
        for (size_t i = 0; i < size; i++)
            out[i] = a[i] * weights[0];
    } else {
        const float *b = rows[1];
        for (size_t i = 0; i < size; i++)
            out[i] = a[i] * weights[0] + b[i] * weights[1];
    }
    for (; k < count; k += 2) {
        const float *b = rows[k], *c = rows[k + 1];
        for (size_t i = 0; i < size; i++)
            out[i] += b[i] * weights[k] + c[i] * weights[k + 1];
    }
}

static void vertical_uint8(void *out_row, const void *const *rows, const void *row_weights,
                           int32_t count, size_t size)
{
    uint8_t *restrict out = out_row;
    const int16_t *weights = row_weights;
    size_t i = 0;
#ifdef __AVX2__
    const __m256i zero = _mm256_setzero_si256();
    for (; size >= 32 && i < size; i += 32) {
        i = HR_MIN(i, size - 32);
        __m256i totals[4] = {0}, fine[4] = {0};
        for (int32_t k = 0; k < count; k += 2) {
            /* After an odd count comes a weight of zero. */
            const uint8_t *upper = rows[k], *lower = rows[HR_MIN(k + 1, count - 1)];
            __m256i a = _mm256_loadu_si256((const void *)(upper + i));
            __m256i b = _mm256_loadu_si256((const void *)(lower + i));
            __m256i weight = _mm256_broadcastd_epi32(_mm_loadu_si32(weights + k));
            __m256i rest =
                _mm256_broadcastd_epi32(_mm_loadu_si32(weights + hr_pad_tap_count(count) + k));
            __m256i pairs[2] = {_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)};
            for (int v = 0; v < 4; v++) {
                __m256i words = v % 2 ? _mm256_unpackhi_epi8(pairs[v / 2], zero)
                                      : _mm256_unpacklo_epi8(pairs[v / 2], zero);
                totals[v] = _mm256_add_epi32(totals[v], _mm256_madd_epi16(words, weight));
                fine[v] = _mm256_add_epi32(fine[v], _mm256_madd_epi16(words, rest));
            }
        }
        for (int v = 0; v < 4; v++)
            totals[v] = convert_to_levels(join_totals(totals[v], fine[v]));
        _mm256_storeu_si256((void *)(out + i),
                            _mm256_packus_epi16(_mm256_packs_epi32(totals[0], totals[1]),
                                                _mm256_packs_epi32(totals[2], totals[3])));
    }
#endif
    enum { BLOCK = 256 };
    for (; i < size; i += BLOCK) {
        size_t block = HR_MIN(size - i, BLOCK);
        int32_t totals[BLOCK];
        for (size_t j = 0; j < block; j++)
            totals[j] = HR_SUM_HALF;
        for (int32_t k = 0; k < count; k++)
            for (size_t j = 0; j < block; j++)
                totals[j] +=
                    ((const uint8_t *)rows[k])[i + j] * hr_get_full_weight(weights, count, k);
        for (size_t j = 0; j < block; j++)
            out[i + j] = hr_sum_to_level(totals[j]);
    }
}

static void vertical_wide(void *out_row, const void *const *rows, const void *row_weights,
                          int32_t count, size_t size)
{
    int16_t *restrict out = out_row;
    const uint8_t *a = rows[0], *b = rows[count - 1];
    const int16_t weight = ((const int16_t *)row_weights)[1];
    size_t i = 0;
#ifdef __AVX2__
    /* mulhrs takes 15 bits of fraction, which hold -1 but not 1. */
    const __m256i negated = _mm256_set1_epi16((int16_t)(-2 * weight));
    for (; size >= 16 && i < size; i += 16) {
        i = HR_MIN(i, size - 16);
        __m256i upper = _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)(a + i)));
        __m256i lower = _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)(b + i)));
        __m256i fall = _mm256_slli_epi16(_mm256_sub_epi16(upper, lower), HR_WIDE_BITS);
        _mm256_storeu_si256((void *)(out + i),
                            _mm256_add_epi16(_mm256_slli_epi16(upper, HR_WIDE_BITS),
                                             _mm256_mulhrs_epi16(fall, negated)));
    }
#endif
    for (; i < size; i++)
        out[i] = hr_interpolate_to_wide(a[i], b[i], weight);
}

static void horizontal_wide(void *out_row, const void *in_row, const taps *columns,
                            int64_t channels)
{
    uint8_t *restrict out = out_row;
    const int16_t *in = in_row, *weights = columns->weights;
    const int32_t *first = columns->first;
    const int64_t outputs = columns->outputs;
    int64_t x = 0;
#ifdef __AVX2__
    const float unit = 1.0f / (1 << (HR_WEIGHT_BITS + HR_WIDE_BITS));
    /* Pixels p and p + 4 share a vector: two reds, two greens and two blues of each. */
    const __m256i pair = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 6, 7, 2, 3, 8, 9, 4, 5, 10, 11, -1, -1, -1, -1));
    const __m256i pack = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    for (; channels == 3 && outputs >= 8 && x < outputs; x += 8) {
        x = HR_MIN(x, outputs - 8);
        __m256 eight = _mm256_loadu_ps((const void *)(weights + 2 * x));
        __m256i levels[4];
        for (int p = 0; p < 4; p++) {
            __m256i pixels = _mm256_loadu2_m128i((const void *)(in + 3 * (size_t)first[x + p + 4]),
                                                 (const void *)(in + 3 * (size_t)first[x + p]));
            __m256i weight = _mm256_castps_si256(_mm256_permutevar_ps(eight, _mm256_set1_epi32(p)));
            __m256i total = _mm256_madd_epi16(_mm256_shuffle_epi8(pixels, pair), weight);
            levels[p] =
                _mm256_cvtps_epi32(_mm256_mul_ps(_mm256_cvtepi32_ps(total), _mm256_set1_ps(unit)));
        }
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(levels[0], levels[1]),
                                            _mm256_packs_epi32(levels[2], levels[3]));
        bytes = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(bytes, pack),
                                            _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7));
        _mm_storeu_si128((void *)(out + 3 * x), _mm256_castsi256_si128(bytes));
        _mm_storeu_si64(out + 3 * x + 16, _mm256_extracti128_si256(bytes, 1));
    }
#endif
    for (; x < outputs; x++)
        for (int64_t c = 0; c < channels; c++) {
            const int16_t *left = in + first[x] * channels + c;
            out[x * channels + c] = hr_interpolate_from_wide(
                *left, left[(columns->count - 1) * channels], weights + 2 * x);
        }
}
