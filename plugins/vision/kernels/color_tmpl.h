/* Per-pixel kernels. Part of level.c. */

#ifdef __AVX2__
SPECIALISED __m256 load_8(const void *in, hr_dtype dtype, size_t i)
{
    if (dtype == HR_FLOAT32)
        return _mm256_loadu_ps((const float *)in + i);
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64((const uint8_t *)in + i)));
}

static inline __m128i narrow_to_bfloat16(__m256 values)
{
    __m256i bits = _mm256_castps_si256(values), upper = _mm256_srli_epi32(bits, 16);
    __m256i half =
        _mm256_add_epi32(_mm256_and_si256(upper, _mm256_set1_epi32(1)), _mm256_set1_epi32(0x7fff));
    __m256i result =
        _mm256_blendv_epi8(_mm256_srli_epi32(_mm256_add_epi32(bits, half), 16),
                           _mm256_or_si256(upper, _mm256_set1_epi32(0x40)),
                           _mm256_castps_si256(_mm256_cmp_ps(values, values, _CMP_UNORD_Q)));
    return _mm_packus_epi32(_mm256_castsi256_si128(result), _mm256_extracti128_si256(result, 1));
}

SPECIALISED void store_period(void *out, hr_dtype dtype, size_t i, const __m256 values[3])
{
    if (dtype == HR_UINT8) {
        __m256i levels[3];
        for (size_t v = 0; v < 3; v++) /* packing saturates, unless the conversion overflows */
            levels[v] = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255), values[v]));
        __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(levels[0], levels[1]),
                                            _mm256_packs_epi32(levels[2], levels[2]));
        bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        _mm_storeu_si128((void *)((uint8_t *)out + i), _mm256_castsi256_si128(bytes));
        _mm_storeu_si64((uint8_t *)out + i + 16, _mm256_extracti128_si256(bytes, 1));
        return;
    }
    for (size_t v = 0; v < 3; v++, i += 8) {
        if (dtype == HR_FLOAT32)
            _mm256_storeu_ps((float *)out + i, values[v]);
        else
            _mm_storeu_si128((void *)((uint16_t *)out + i),
                             dtype == HR_FLOAT16
                                 ? _mm256_cvtps_ph(values[v], _MM_FROUND_TO_NEAREST_INT)
                                 : narrow_to_bfloat16(values[v]));
    }
}
#endif

SPECIALISED void scale_bias_between_types(void *out, hr_dtype out_type, const void *in,
                                          hr_dtype in_type, size_t size,
                                          const scale_bias_table *table, bool clamp)
{
    size_t i = 0;
#ifdef __AVX2__
    __m256 gain[3], bias[3];
    for (size_t v = 0; v < 3; v++) {
        gain[v] = _mm256_loadu_ps(table->gain + 8 * v);
        bias[v] = _mm256_loadu_ps(table->bias + 8 * v);
    }
    for (; i + SCALE_BIAS_PERIOD <= size; i += SCALE_BIAS_PERIOD) {
        __m256 values[3];
        for (size_t v = 0; v < 3; v++) {
            values[v] =
                _mm256_add_ps(_mm256_mul_ps(load_8(in, in_type, i + 8 * v), gain[v]), bias[v]);
            if (clamp)
                values[v] =
                    _mm256_min_ps(_mm256_set1_ps(1), _mm256_max_ps(_mm256_setzero_ps(), values[v]));
        }
        store_period(out, out_type, i, values);
    }
#endif
    for (; i < size; i += SCALE_BIAS_PERIOD)
        for (size_t k = 0; k < HR_MIN(size - i, SCALE_BIAS_PERIOD); k++) {
            float value = hr_load_element(in, in_type, i + k) * table->gain[k] + table->bias[k];
            hr_store_element(out, out_type, i + k, clamp ? hr_clamp_unit(value) : value);
        }
}

SPECIALISED void scale_bias_from_type(void *out, hr_dtype out_type, const void *in,
                                      hr_dtype in_type, size_t size, const scale_bias_table *table)
{
    switch (out_type) {
    case HR_UINT8: scale_bias_between_types(out, HR_UINT8, in, in_type, size, table, false); break;
    case HR_FLOAT16:
        scale_bias_between_types(out, HR_FLOAT16, in, in_type, size, table, false);
        break;
    case HR_BFLOAT16:
        scale_bias_between_types(out, HR_BFLOAT16, in, in_type, size, table, false);
        break;
    default:
        if (table->clamp)
            scale_bias_between_types(out, HR_FLOAT32, in, in_type, size, table, true);
        else
            scale_bias_between_types(out, HR_FLOAT32, in, in_type, size, table, false);
    }
}

static void apply_scale_bias(void *out, hr_dtype out_type, const void *in, hr_dtype in_type,
                             size_t size, const scale_bias_table *table)
{
    if (in_type == HR_UINT8)
        scale_bias_from_type(out, out_type, in, HR_UINT8, size, table);
    else
        scale_bias_from_type(out, out_type, in, HR_FLOAT32, size, table);
}

static void shift_levels(void *out_row, const void *in_row, size_t size, const level_shift *by)
{
    uint8_t *out = out_row;
    const uint8_t *in = in_row;
    size_t i = 0;
#ifdef __AVX2__
    for (; i + SHIFT_PERIOD <= size; i += SHIFT_PERIOD)
        for (size_t k = 0; k < SHIFT_PERIOD; k += 32) {
            __m256i levels = _mm256_loadu_si256((const void *)(in + i + k));
            levels =
                _mm256_adds_epu8(levels, _mm256_loadu_si256((const void *)(by->increment + k)));
            levels =
                _mm256_subs_epu8(levels, _mm256_loadu_si256((const void *)(by->decrement + k)));
            _mm256_storeu_si256((void *)(out + i + k), levels);
        }
#endif
    for (; i < size; i += SHIFT_PERIOD)
        for (size_t k = 0; k < HR_MIN(size - i, SHIFT_PERIOD); k++)
            out[i + k] = hr_clamp_level(in[i + k] + by->increment[k] - by->decrement[k]);
}

static void blend_float(float *restrict out, const float *a, const float *b, size_t size,
                        float fraction)
{
    for (size_t i = 0; i < size; i++)
        out[i] = hr_blend_floats(a[i], b[i], fraction);
}

static void blend_uint8(uint8_t *restrict out, const uint8_t *a, const uint8_t *b, size_t size,
                        float fraction)
{
    const int16_t weight = hr_quantize_blend_weight(fraction);
    size_t i = 0;
#ifdef __AVX2__
    const __m256i zero = _mm256_setzero_si256();
    for (; i + 32 <= size; i += 32) {
        __m256i to = _mm256_loadu_si256((const void *)(a + i));
        __m256i from = _mm256_loadu_si256((const void *)(b + i));
        __m256i levels[2] = {_mm256_unpacklo_epi8(from, zero), _mm256_unpackhi_epi8(from, zero)};
        __m256i ends[2] = {_mm256_unpacklo_epi8(to, zero), _mm256_unpackhi_epi8(to, zero)};
        for (int v = 0; v < 2; v++)
            levels[v] = _mm256_add_epi16(levels[v],
                                         _mm256_mulhrs_epi16(_mm256_sub_epi16(ends[v], levels[v]),
                                                             _mm256_set1_epi16(weight)));
        _mm256_storeu_si256((void *)(out + i), _mm256_packus_epi16(levels[0], levels[1]));
    }
#endif
    for (; i < size; i++)
        out[i] = hr_blend_levels(a[i], b[i], weight);
}

static void sum_floats(double *sums, const float *in, size_t size)
{
    float partial[SCALE_BIAS_PERIOD] = {0};
    size_t i = 0;
#ifdef __AVX2__
    __m256 totals[3] = {_mm256_setzero_ps(), _mm256_setzero_ps(), _mm256_setzero_ps()};
    for (; i + SCALE_BIAS_PERIOD <= size; i += SCALE_BIAS_PERIOD)
        for (size_t v = 0; v < 3; v++)
            totals[v] = _mm256_add_ps(totals[v], _mm256_loadu_ps(in + i + 8 * v));
    for (size_t v = 0; v < 3; v++)
        _mm256_storeu_ps(partial + 8 * v, totals[v]);
#endif
    for (; i < size; i += SCALE_BIAS_PERIOD)
        for (size_t k = 0; k < HR_MIN(size - i, SCALE_BIAS_PERIOD); k++)
            partial[k] += in[i + k];
    for (size_t k = 0; k < SCALE_BIAS_PERIOD; k++)
        sums[k] += partial[k];
}

static void sum_levels(double *sums, const uint8_t *in, size_t size)
{
    enum { LANES = 2 * SCALE_BIAS_PERIOD, CHUNK_SIZE = 256 * LANES }; /* 16 bits hold 256 levels */
    for (size_t start = 0; start < size; start += CHUNK_SIZE) {
        uint16_t partial[LANES] = {0};
        size_t i = start, end = HR_MIN(size, start + CHUNK_SIZE);
#ifdef __AVX2__
        __m256i totals[3] = {_mm256_setzero_si256(), _mm256_setzero_si256(),
                             _mm256_setzero_si256()};
        for (; i + LANES <= end; i += LANES)
            for (size_t v = 0; v < 3; v++)
                totals[v] = _mm256_add_epi16(totals[v], _mm256_cvtepu8_epi16(_mm_loadu_si128(
                                                            (const void *)(in + i + 16 * v))));
        for (size_t v = 0; v < 3; v++)
            _mm256_storeu_si256((void *)(partial + 16 * v), totals[v]);
#endif
        for (; i < end; i += LANES)
            for (size_t k = 0; k < HR_MIN(end - i, LANES); k++)
                partial[k] += in[i + k];
        for (size_t k = 0; k < SCALE_BIAS_PERIOD; k++)
            sums[k] += partial[k] + partial[k + SCALE_BIAS_PERIOD];
    }
}

static inline hr_rgb load_rgb(const float *in)
{
    return (hr_rgb){in[0], in[1], in[2]};
}

static inline void store_rgb(float *out, hr_rgb pixel)
{
    out[0] = pixel.r;
    out[1] = pixel.g;
    out[2] = pixel.b;
}

static void rotate_hue(float *restrict out, const float *restrict in, size_t pixels,
                       float revolutions)
{
    for (size_t i = 0; i < 3 * pixels; i += 3)
        store_rgb(out + i, hr_rotate_hue(load_rgb(in + i), revolutions));
}

static void scale_saturation(float *restrict out, const float *restrict in, size_t pixels,
                             float factor)
{
    for (size_t i = 0; i < 3 * pixels; i += 3)
        store_rgb(out + i, hr_scale_saturation(load_rgb(in + i), factor));
}

static void convert_to_grey(float *restrict out, const float *restrict in, size_t pixels)
{
    for (size_t i = 0; i < 3 * pixels; i += 3)
        out[i] = out[i + 1] = out[i + 2] = hr_compute_grey(load_rgb(in + i));
}
