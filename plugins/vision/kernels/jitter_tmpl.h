/* The colour changes of torchvision's tensor kernels. Part of filter_level.c.
 *
 * They truncate a uint8 image after each change, and the next change amplifies any difference. So
 * the arithmetic here is theirs, operation by operation. `is_levels` is true for uint8. */

constexpr size_t CHUNK_LENGTH = 128;

/* Pixels with their channels apart, for loops that the compiler vectorises. */
typedef struct {
    alignas(32) float planes[3][CHUNK_LENGTH];
    size_t length, channels;
} pixel_chunk;

/* Returns a * b + c, which for levels is rounded once, as in PyTorch. */
SPECIALISED float multiply_add(float a, float b, float c, bool is_levels)
{
    if (!is_levels)
        return a * b + c;
#ifdef __FP_FAST_FMAF
    return fmaf(a, b, c);
#else
    return (float)((double)a * b + c);
#endif
}

/* Rounds down a value that is not negative. */
static inline float truncate_float(float value)
{
    return (float)(int32_t)value;
}

SPECIALISED float clamp_element(float value, bool is_levels)
{
    value = hr_min_float(hr_max_float(value, 0), is_levels ? 255 : 1);
    return is_levels ? truncate_float(value) : value;
}

SPECIALISED float get_grey(const pixel_chunk *chunk, size_t i, bool is_levels)
{
    float grey = chunk->planes[0][i] * 0.2989f;
    grey = multiply_add(chunk->planes[1][i], 0.587f, grey, is_levels);
    grey = multiply_add(chunk->planes[2][i], 0.114f, grey, is_levels);
    return is_levels ? truncate_float(grey) : grey;
}

SPECIALISED float blend_element(float value, float base, double factor, bool is_levels)
{
    return clamp_element(multiply_add(base, (float)(1 - factor), value * (float)factor, is_levels),
                         is_levels);
}

/* `condition ? a : b`, in a form that the compiler cannot turn into a branch. */
static inline float select_float(bool condition, float a, float b)
{
    const uint32_t mask = -(uint32_t)condition;
    return hr_float_of_bits((hr_float_bits(a) & mask) | (hr_float_bits(b) & ~mask));
}

/* Makes the planes hue, saturation and value, and adds `shift` to the hue. */
SPECIALISED void convert_to_shifted_hsv(pixel_chunk *chunk, float shift, bool is_levels)
{
    for (size_t i = 0; i < chunk->length; i++) {
        float rgb[3];
        for (size_t c = 0; c < 3; c++)
            rgb[c] = is_levels ? chunk->planes[c][i] * (float)(1.0 / 255)
                               : clamp_element(chunk->planes[c][i], false);
        const float r = rgb[0], g = rgb[1], b = rgb[2];
        const float v = hr_max_float(hr_max_float(r, g), b);
        const float chroma = v - hr_min_float(hr_min_float(r, g), b);
        const float divisor = hr_max_float(chroma, 0x1p-126f);
        const float start = select_float(v == r, 0, select_float(v == g, 2, 4));
        const float added = select_float(v == r, b, select_float(v == g, r, g));
        const float subtracted = select_float(v == r, g, select_float(v == g, b, r));
        float h = (v - added) / divisor + start - (v - subtracted) / divisor;
        h = h * (float)(1.0 / 6) + 1;
        chunk->planes[0][i] = h - truncate_float(h) + shift;
        chunk->planes[1][i] = chroma / hr_max_float(v, 0x1p-126f);
        chunk->planes[2][i] = v;
    }
}

SPECIALISED void convert_to_rgb(pixel_chunk *chunk, bool is_levels)
{
    for (size_t i = 0; i < chunk->length; i++) {
        const float h = chunk->planes[0][i], s = chunk->planes[1][i], v = chunk->planes[2][i];
        const float sixths = 6 * (h + select_float(h < 0, 1, -truncate_float(h)));
        const int32_t sector = (int32_t)sixths; /* 6, to which it may round, is as 0 */
        const float drop = s * (sixths - (float)sector);
        const float low = (1 - s) * v;
        const float middle = select_float(sector & 1, 1 - drop, drop + (1 - s)) * v;
        /* For each channel, the bits of the sectors in which it is `v`, and `low`. */
        const int32_t bit = 1 << sector;
        constexpr int32_t high_sectors[3] = {0b1100001, 0b0000110, 0b0011000};
        constexpr int32_t low_sectors[3] = {0b0001100, 0b0110000, 0b1000011};
        for (size_t c = 0; c < 3; c++) {
            const float unit =
                hr_min_float(select_float(bit & high_sectors[c], v,
                                          select_float(bit & low_sectors[c], low, middle)),
                             1);
            chunk->planes[c][i] = is_levels ? truncate_float(unit * 255.999f) : unit;
        }
    }
}

SPECIALISED void jitter_chunk(pixel_chunk *chunk, jitter_kind kind, double amount, float mean_grey,
                              bool is_levels)
{
    if (kind == JITTER_BRIGHTNESS || kind == JITTER_CONTRAST) {
        const float base = kind == JITTER_CONTRAST ? mean_grey : 0;
        for (size_t c = 0; c < chunk->channels; c++)
            for (size_t i = 0; i < chunk->length; i++)
                chunk->planes[c][i] = blend_element(chunk->planes[c][i], base, amount, is_levels);
    } else if (chunk->channels == 3 && kind == JITTER_HUE) {
        convert_to_shifted_hsv(chunk, (float)amount, is_levels);
        convert_to_rgb(chunk, is_levels);
    } else if (chunk->channels == 3) {
        for (size_t i = 0; i < chunk->length; i++) {
            const float grey = get_grey(chunk, i, is_levels);
            for (size_t c = 0; c < 3; c++)
                chunk->planes[c][i] = blend_element(chunk->planes[c][i], grey, amount, is_levels);
        }
    }
}

/* Loads `chunk->length` pixels from pixel `start` on. */
SPECIALISED void load_chunk(pixel_chunk *restrict chunk, const void *restrict in, size_t start,
                            bool is_levels)
{
    const hr_dtype dtype = is_levels ? HR_UINT8 : HR_FLOAT32;
    size_t i = 0;
    if (chunk->channels == 1) {
        for (; i < chunk->length; i++)
            chunk->planes[0][i] = hr_load_element(in, dtype, start + i);
        return;
    }
#ifdef __AVX2__
    /* The lower half holds bytes 0 to 15 of eight pixels, and the upper half bytes 8 to 23. */
    const __m256i reds = _mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13);
    for (; is_levels && i + 8 <= chunk->length; i += 8) {
        const uint8_t *pixels = (const uint8_t *)in + 3 * (start + i);
        const __m256i bytes = _mm256_loadu2_m128i((const void *)(pixels + 8), (const void *)pixels);
        for (int32_t c = 0; c < 3; c++) {
            const __m256i indices = _mm256_add_epi32(reds, _mm256_set1_epi32(c - 256));
            _mm256_store_ps(chunk->planes[c] + i,
                            _mm256_cvtepi32_ps(_mm256_shuffle_epi8(bytes, indices)));
        }
    }
#endif
    for (; i < chunk->length; i++)
        for (size_t c = 0; c < 3; c++)
            chunk->planes[c][i] = hr_load_element(in, dtype, 3 * (start + i) + c);
}

SPECIALISED void store_chunk(void *restrict out, const pixel_chunk *restrict chunk, size_t start,
                             bool is_levels)
{
    const hr_dtype dtype = is_levels ? HR_UINT8 : HR_FLOAT32;
    size_t i = 0;
    if (chunk->channels == 1) {
        for (; i < chunk->length; i++)
            hr_store_element(out, dtype, start + i, chunk->planes[0][i]);
        return;
    }
#ifdef __AVX2__
    const __m256i packing = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, -1, -1, -1, -1));
    for (; is_levels && i + 8 <= chunk->length; i += 8) {
        __m256i bytes = _mm256_setzero_si256();
        for (int c = 0; c < 3; c++)
            bytes = _mm256_or_si256(
                bytes, _mm256_slli_epi32(_mm256_cvttps_epi32(_mm256_load_ps(chunk->planes[c] + i)),
                                         8 * c));
        bytes = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(bytes, packing),
                                            _mm256_setr_epi32(0, 1, 2, 4, 5, 6, 3, 7));
        uint8_t *pixels = (uint8_t *)out + 3 * (start + i);
        _mm_storeu_si128((void *)pixels, _mm256_castsi256_si128(bytes));
        _mm_storeu_si64(pixels + 16, _mm256_extracti128_si256(bytes, 1));
    }
#endif
    for (; i < chunk->length; i++)
        for (size_t c = 0; c < 3; c++)
            hr_store_element(out, dtype, 3 * (start + i) + c, chunk->planes[c][i]);
}

SPECIALISED void jitter_pixels(void *out, const void *in, size_t pixels, size_t channels,
                               const jitter_list *list, bool is_levels)
{
    pixel_chunk chunk;
    chunk.channels = channels;
    for (size_t start = 0; start < pixels; start += CHUNK_LENGTH) {
        chunk.length = HR_MIN(pixels - start, CHUNK_LENGTH);
        load_chunk(&chunk, in, start, is_levels);
        for (size_t i = 0; i < list->count; i++)
            jitter_chunk(&chunk, list->steps[i].kind, list->steps[i].amount, list->mean_grey,
                         is_levels);
        store_chunk(out, &chunk, start, is_levels);
    }
}

static void apply_jitter(void *out, const void *in, size_t pixels, pixel_format format,
                         const jitter_list *list)
{
    if (format.dtype == HR_UINT8)
        jitter_pixels(out, in, pixels, format.channels, list, true);
    else
        jitter_pixels(out, in, pixels, format.channels, list, false);
}

SPECIALISED double sum_grey_pixels(const void *in, size_t pixels, size_t channels, bool is_levels)
{
    pixel_chunk chunk;
    chunk.channels = channels;
    double total = 0;
    for (size_t start = 0; start < pixels; start += CHUNK_LENGTH) {
        chunk.length = HR_MIN(pixels - start, CHUNK_LENGTH);
        load_chunk(&chunk, in, start, is_levels);
        for (size_t i = 0; channels == 3 && i < chunk.length; i++)
            chunk.planes[0][i] = get_grey(&chunk, i, is_levels);
        int32_t level_total = 0; /* unlike a sum of floats, it may be reordered */
        for (size_t i = 0; i < chunk.length; i++)
            if (is_levels)
                level_total += (int32_t)chunk.planes[0][i];
            else
                total += chunk.planes[0][i];
        total += level_total;
    }
    return total;
}

static double sum_grey(const void *in, size_t pixels, pixel_format format)
{
    return format.dtype == HR_UINT8 ? sum_grey_pixels(in, pixels, format.channels, true)
                                    : sum_grey_pixels(in, pixels, format.channels, false);
}
