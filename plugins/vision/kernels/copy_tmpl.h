/* Kernels that move bytes. Part of level.c. */

SPECIALISED void reverse_sized_pixels(uint8_t *restrict out, const uint8_t *restrict in,
                                      size_t pixels, size_t size)
{
    size_t x = 0;
#ifdef __AVX2__
    /* Five pixels at a time. The load starts one byte before them. */
    const __m128i order = _mm_setr_epi8(13, 14, 15, 10, 11, 12, 7, 8, 9, 4, 5, 6, 1, 2, 3, 0);
    for (; size == 3 && x + 6 <= pixels; x += 5) {
        __m128i bytes = _mm_loadu_si128((const void *)(in + 3 * (pixels - x) - 16));
        _mm_storeu_si128((void *)(out + 3 * x), _mm_shuffle_epi8(bytes, order));
    }
#endif
    for (; x < pixels; x++)
        memcpy(out + x * size, in + (pixels - 1 - x) * size, size);
}

static void reverse_pixels(void *out, const void *in, size_t pixels, size_t pixel_size)
{
    switch (pixel_size) {
    case 1: reverse_sized_pixels(out, in, pixels, 1); break;
    case 3: reverse_sized_pixels(out, in, pixels, 3); break;
    case 4: reverse_sized_pixels(out, in, pixels, 4); break;
    case 12: reverse_sized_pixels(out, in, pixels, 12); break;
    default: reverse_sized_pixels(out, in, pixels, pixel_size); break;
    }
}

#ifdef __AVX2__
/* Of 48 bytes of RGB pixels, picks channel `c`'s from the third that starts at byte `start`. */
SPECIALISED __m256i make_channel_shuffle_mask(int size, int c, int start)
{
    int8_t indices[16];
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) {
        int index = (i / size * 3 + c) * size + i % size - start;
        indices[i] = (int8_t)(index >= 0 && index < 16 ? index : -1);
    }
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)indices));
}
#endif

SPECIALISED void split_sized_channels(uint8_t *restrict out, size_t plane_size,
                                      const uint8_t *restrict in, size_t pixels, size_t channels,
                                      size_t size)
{
    size_t x = 0;
#ifdef __AVX2__
    for (; channels == 3 && x + 32 / size <= pixels; x += 32 / size) {
        const uint8_t *from = in + 3 * size * x;
        __m256i thirds[3];
        for (size_t t = 0; t < 3; t++)
            thirds[t] = _mm256_loadu2_m128i((const void *)(from + 48 + 16 * t),
                                            (const void *)(from + 16 * t));
#pragma GCC unroll 3
        for (int c = 0; c < 3; c++) {
            __m256i plane = _mm256_setzero_si256();
#pragma GCC unroll 3
            for (int t = 0; t < 3; t++)
                plane = _mm256_or_si256(
                    plane, _mm256_shuffle_epi8(thirds[t],
                                               make_channel_shuffle_mask((int)size, c, 16 * t)));
            _mm256_storeu_si256((void *)(out + (size_t)c * plane_size + x * size), plane);
        }
    }
#endif
    for (size_t c = 0; c < channels; c++)
        for (size_t i = x; i < pixels; i++)
            memcpy(out + c * plane_size + i * size, in + (i * channels + c) * size, size);
}

static void split_channels(void *out, size_t plane_size, const void *in, size_t pixels,
                           size_t channels, size_t element_size)
{
    switch (element_size) {
    case 1: split_sized_channels(out, plane_size, in, pixels, channels, 1); break;
    case 2: split_sized_channels(out, plane_size, in, pixels, channels, 2); break;
    default: split_sized_channels(out, plane_size, in, pixels, channels, 4); break;
    }
}

static void stream_bytes(void *destination, const void *source, size_t size)
{
    uint8_t *out = destination;
    const uint8_t *in = source, *end = in + size;
#ifdef __AVX2__
    /* A regular store would fetch its cache line, so the unaligned ends are streamed too. */
    while ((uintptr_t)out % 4 && in < end)
        *out++ = *in++;
    for (; (uintptr_t)out % 32 && end - in >= 4; in += 4, out += 4)
        _mm_stream_si32((void *)out, _mm_cvtsi128_si32(_mm_loadu_si32(in)));
    for (; end - in >= 32; in += 32, out += 32)
        _mm256_stream_si256((void *)out, _mm256_loadu_si256((const void *)in));
    for (; end - in >= 4; in += 4, out += 4)
        _mm_stream_si32((void *)out, _mm_cvtsi128_si32(_mm_loadu_si32(in)));
#endif
    memcpy(out, in, (size_t)(end - in));
}

static void end_stream(void)
{
#ifdef __AVX2__
    _mm_sfence();
#endif
}
