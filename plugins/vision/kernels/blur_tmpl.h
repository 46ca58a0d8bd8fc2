/* A symmetric separable filter: vertical first, then horizontal. Part of filter_level.c. */

/* A level has this many fraction bits until the end, so that the sum of two fits an int16_t. */
constexpr int BLUR_BITS = 6;

/* As x86's pmulhrsw. */
static inline int32_t multiply_rounded(int32_t value, int16_t weight)
{
    return (value * weight + (1 << 14)) >> 15;
}

#ifdef __AVX2__
static inline __m256i load_16_levels(const void *row, size_t i)
{
    return _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)((const uint8_t *)row + i)));
}

static inline __m256i load_16_words(const int16_t *words)
{
    return _mm256_loadu_si256((const void *)words);
}
#endif

/* The vector loops take 32 elements at a time, and the last 32 may overlap those before. */

static void blur_levels_vertically(int16_t *restrict out, const void *const *centre, size_t size,
                                   const int16_t *weights, int64_t radius)
{
    size_t i = 0;
#ifdef __AVX2__
    for (; size >= 32 && i < size; i += 32) {
        i = HR_MIN(i, size - 32);
        __m256i totals[2] = {};
        for (int64_t k = 0; k <= radius; k++)
            for (size_t v = 0; v < 2; v++) {
                const __m256i pair = _mm256_add_epi16(load_16_levels(centre[-k], i + 16 * v),
                                                      load_16_levels(centre[k], i + 16 * v));
                totals[v] = _mm256_add_epi16(totals[v],
                                             _mm256_mulhrs_epi16(_mm256_slli_epi16(pair, BLUR_BITS),
                                                                 _mm256_set1_epi16(weights[k])));
            }
        for (size_t v = 0; v < 2; v++)
            _mm256_storeu_si256((void *)(out + i + 16 * v), totals[v]);
    }
#endif
    memset(out + i, 0, (size - i) * sizeof *out);
    for (int64_t k = 0; i < size && k <= radius; k++) {
        const uint8_t *above = centre[-k], *below = centre[k];
        for (size_t j = i; j < size; j++)
            out[j] = (int16_t)(out[j] +
                               multiply_rounded((above[j] + below[j]) << BLUR_BITS, weights[k]));
    }
}

static void blur_levels_horizontally(uint8_t *restrict out, const int16_t *centre, size_t size,
                                     const int16_t *weights, int64_t radius, int64_t channels)
{
    size_t i = 0;
#ifdef __AVX2__
    for (; size >= 32 && i < size; i += 32) {
        i = HR_MIN(i, size - 32);
        const __m256i half = _mm256_set1_epi16(1 << (BLUR_BITS - 1));
        __m256i totals[2] = {half, half};
        for (int64_t k = 0; k <= radius; k++)
            for (size_t v = 0; v < 2; v++) {
                const int16_t *words = centre + i + 16 * v;
                const __m256i pair = _mm256_add_epi16(load_16_words(words - k * channels),
                                                      load_16_words(words + k * channels));
                totals[v] = _mm256_add_epi16(
                    totals[v], _mm256_mulhrs_epi16(pair, _mm256_set1_epi16(weights[k])));
            }
        const __m256i levels = _mm256_packus_epi16(_mm256_srai_epi16(totals[0], BLUR_BITS),
                                                   _mm256_srai_epi16(totals[1], BLUR_BITS));
        _mm256_storeu_si256((void *)(out + i), _mm256_permute4x64_epi64(levels, 0xd8));
    }
#endif
    for (; i < size; i++) {
        const int16_t *word = centre + i;
        int32_t total = 1 << (BLUR_BITS - 1);
        for (int64_t k = 0; k <= radius; k++)
            total += multiply_rounded(word[-k * channels] + word[k * channels], weights[k]);
        out[i] = hr_clamp_level(total >> BLUR_BITS);
    }
}

static void add_weighted_pair(float *restrict out, const float *a, const float *b, size_t size,
                              float weight)
{
    for (size_t i = 0; i < size; i++)
        out[i] += (a[i] + b[i]) * weight;
}

static void blur_window(const void *user, const hr_window *window, void *out)
{
    const blur_filter *filter = user;
    const int64_t radius = window->radius_x, channels = window->channels;
    const size_t size = (size_t)(window->width * channels), margin = (size_t)(radius * channels);
    const void *const *centre_row = window->rows + radius;
    if (window->dtype == HR_UINT8) {
        int16_t *words = window->scratch;
        blur_levels_vertically(words, centre_row, size + 2 * margin, filter->fixed_weights, radius);
        blur_levels_horizontally(out, words + margin, size, filter->fixed_weights, radius,
                                 channels);
        return;
    }
    float *row = memset(window->scratch, 0, (size + 2 * margin) * sizeof *row);
    memset(out, 0, size * sizeof *row);
    for (int64_t k = 0; k <= radius; k++)
        add_weighted_pair(row, centre_row[-k], centre_row[k], size + 2 * margin,
                          filter->weights[k]);
    for (int64_t k = 0; k <= radius; k++)
        add_weighted_pair(out, row + margin - k * channels, row + margin + k * channels, size,
                          filter->weights[k]);
}
