/* Kernels of affine and perspective warps. Part of level.c. */

SPECIALISED void locate_line(int32_t *restrict indices, uint32_t *restrict fractions,
                             projected_line line, int32_t count, bool is_affine)
{
    for (int32_t i = 0; i < count; i++) {
        const double column = line.first_column + (double)i;
        const double w = is_affine ? 1 : line.dw * column + line.w;
        double x = (line.dx * column + line.x) / w, y = (line.dy * column + line.y) / w;
        const bool is_inside = (w > 0) & (x >= 0) & (x < line.width) & (y >= 0) & (y < line.height);
        x = is_inside ? x + line.shift : line.origin_x;
        y = is_inside ? y + line.shift : line.fill_y;
        const int32_t left = (int32_t)x, top = (int32_t)y;
        indices[i] = (top - line.origin_y) * line.stride + (left - line.origin_x);
        fractions[i] = (uint32_t)((int32_t)((x - left) * FRACTION_ONE) |
                                  (int32_t)((y - top) * FRACTION_ONE) << 16);
    }
}

static void locate_points(int32_t *indices, uint32_t *fractions, const projected_line *line,
                          int32_t count)
{
    if (line->dw == 0 && line->w == 1)
        locate_line(indices, fractions, *line, count, true);
    else
        locate_line(indices, fractions, *line, count, false);
}

SPECIALISED void gather_fixed_size(uint8_t *restrict out, const sample_points *points, size_t size)
{
    const uint8_t *pixels = points->pixels;
    const int32_t *indices = points->indices;
    for (size_t i = 0, count = points->count; i < count; i++)
        memcpy(out + i * size, pixels + (size_t)indices[i] * size, size);
}

static void gather_points(void *out, const sample_points *points, size_t pixel_size)
{
    switch (pixel_size) {
    case 1: gather_fixed_size(out, points, 1); break;
    case 3: gather_fixed_size(out, points, 3); break;
    case 4: gather_fixed_size(out, points, 4); break;
    default: gather_fixed_size(out, points, pixel_size); break;
    }
}

/* `a` and `b` are levels with HR_WIDE_BITS fraction bits. */
static inline int32_t interpolate_wide(int32_t a, int32_t b, int32_t fraction)
{
    return a + (((b - a) * fraction + FRACTION_ONE / 2) >> 15);
}

#ifdef __AVX2__
static inline __m256i interpolate_wide_16(__m256i a, __m256i b, __m256i fractions)
{
    return _mm256_add_epi16(a, _mm256_mulhrs_epi16(_mm256_sub_epi16(b, a), fractions));
}

/* Returns 8 bytes from each of 4 offsets. */
static inline __m256i load_pixel_pairs(const uint8_t *pixels, const size_t offsets[4])
{
    __m256i pairs[4];
    for (int k = 0; k < 4; k++)
        pairs[k] = _mm256_broadcastq_epi64(_mm_loadu_si64(pixels + offsets[k]));
    return _mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0x0c),
                              _mm256_blend_epi32(pairs[2], pairs[3], 0xc0), 0xf0);
}

/* Interpolates the 4 points from `first` on, of up to 4 channels. It writes 16 bytes. */
SPECIALISED void interpolate_4_points(uint8_t *out, const sample_points *points, size_t first,
                                      size_t channels)
{
    /* These move each channel of a pair's left or right pixel to the high byte of an int16_t. */
    const __m256i left = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(-1, 0, -1, 1, -1, 2, -1, 3, -1, 8, -1, 9, -1, 10, -1, 11));
    const __m256i right = _mm256_add_epi8(left, _mm256_set1_epi16((int16_t)(channels << 8)));
    size_t offsets[4];
    for (size_t k = 0; k < 4; k++)
        offsets[k] = (size_t)points->indices[first + k] * channels;
    const __m256i fractions =
        _mm256_cvtepu32_epi64(_mm_loadu_si128((const void *)(points->fractions + first)));
    const __m256i x = _mm256_shufflehi_epi16(_mm256_shufflelo_epi16(fractions, 0), 0);
    const __m256i y = _mm256_shufflehi_epi16(_mm256_shufflelo_epi16(fractions, 0x55), 0x55);
    __m256i rows[2];
    for (size_t row = 0; row < 2; row++) {
        const __m256i pairs = load_pixel_pairs(
            (const uint8_t *)points->pixels + row * points->stride * channels, offsets);
        rows[row] = interpolate_wide_16(_mm256_srli_epi16(_mm256_shuffle_epi8(pairs, left), 1),
                                        _mm256_srli_epi16(_mm256_shuffle_epi8(pairs, right), 1), x);
    }
    const __m256i levels = _mm256_mulhrs_epi16(interpolate_wide_16(rows[0], rows[1], y),
                                               _mm256_set1_epi16(FRACTION_ONE >> HR_WIDE_BITS));
    const __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(levels), _mm256_extracti128_si256(levels, 1));
    const __m128i compact =
        channels == 3 ? _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1)
                      : _mm_setr_epi32(0x0c080400, -1, -1, -1);
    _mm_storeu_si128((void *)out, channels == 4 ? bytes : _mm_shuffle_epi8(bytes, compact));
}
#endif

SPECIALISED void interpolate_levels(uint8_t *restrict out, sample_points points, size_t channels)
{
    size_t i = 0;
#ifdef __AVX2__
    if (channels == 1 || channels == 3 || channels == 4)
        for (; (points.count - i) * channels >= 16; i += 4)
            interpolate_4_points(out + i * channels, &points, i, channels);
#endif
    for (; i < points.count; i++) {
        const uint8_t *top = (const uint8_t *)points.pixels + (size_t)points.indices[i] * channels;
        const uint8_t *bottom = top + points.stride * channels;
        const int32_t x = points.fractions[i] & 0xffff, y = (int32_t)(points.fractions[i] >> 16);
        for (size_t c = 0; c < channels; c++) {
            const int32_t level = interpolate_wide(
                interpolate_wide(top[c] << HR_WIDE_BITS, top[channels + c] << HR_WIDE_BITS, x),
                interpolate_wide(bottom[c] << HR_WIDE_BITS, bottom[channels + c] << HR_WIDE_BITS,
                                 x),
                y);
            out[i * channels + c] = (uint8_t)((level + (1 << (HR_WIDE_BITS - 1))) >> HR_WIDE_BITS);
        }
    }
}

static void interpolate_points_uint8(void *out, const sample_points *points, size_t channels)
{
    switch (channels) {
    case 1: interpolate_levels(out, *points, 1); break;
    case 3: interpolate_levels(out, *points, 3); break;
    default: interpolate_levels(out, *points, channels); break;
    }
}

SPECIALISED void interpolate_floats(float *restrict out, sample_points points, size_t channels)
{
    for (size_t i = 0; i < points.count; i++, out += channels) {
        const float *top = (const float *)points.pixels + (size_t)points.indices[i] * channels;
        const float *bottom = top + points.stride * channels;
        const float x = (float)(points.fractions[i] & 0xffff) / FRACTION_ONE;
        const float y = (float)(points.fractions[i] >> 16) / FRACTION_ONE;
        for (size_t c = 0; c < channels; c++) {
            const float upper = top[c] + (top[channels + c] - top[c]) * x;
            const float lower = bottom[c] + (bottom[channels + c] - bottom[c]) * x;
            out[c] = upper + (lower - upper) * y;
        }
    }
}

static void interpolate_points_float(void *out, const sample_points *points, size_t channels)
{
    if (channels == 3)
        interpolate_floats(out, *points, 3);
    else
        interpolate_floats(out, *points, channels);
}
