/* The kernel of random_hsv. Part of level.c, after copy_tmpl.h. */

constexpr size_t HSV_CHUNK_SIZE = 256;

/* Returns the level of a channel whose hue is `distance` sixths, in (-6, 6), from the pixel's. */
static inline uint8_t get_hsv_level(float distance, float value, float chroma)
{
    const float depth = hr_clamp_unit(2 - fabsf(fabsf(distance) - 3));
    return (uint8_t)(int32_t)(value - chroma * depth + 0.5f);
}

static void change_hsv_planes(uint8_t planes[3][HSV_CHUNK_SIZE], size_t count, hsv_change change)
{
    const float shift = 6 * (change.hue - floorf(change.hue));
    for (size_t i = 0; i < count; i++) {
        const int32_t r = planes[0][i], g = planes[1][i], b = planes[2][i];
        const int32_t max = HR_MAX(HR_MAX(r, g), b), chroma = max - HR_MIN(HR_MIN(r, g), b);
        const int32_t hue_times_chroma = r == max   ? g - b + (g < b ? 6 * chroma : 0)
                                         : g == max ? b - r + 2 * chroma
                                                    : r - g + 4 * chroma;
        float hue = (float)hue_times_chroma / (float)HR_MAX(chroma, 1) + shift;
        hue -= hue >= 6 ? 6.0f : 0.0f;
        const float saturation = (float)chroma / (float)HR_MAX(max, 1) * change.saturation;
        const float value = hr_min_float((float)max * change.value, 255);
        const float new_chroma = value * hr_min_float(saturation, 1);
        planes[0][i] = get_hsv_level(hue, value, new_chroma);
        planes[1][i] = get_hsv_level(hue - 2, value, new_chroma);
        planes[2][i] = get_hsv_level(hue - 4, value, new_chroma);
    }
}

static void change_hsv(uint8_t *out, const uint8_t *in, size_t pixels, hsv_change change)
{
    uint8_t planes[3][HSV_CHUNK_SIZE];
    for (size_t start = 0; start < pixels; start += HSV_CHUNK_SIZE) {
        const size_t count = HR_MIN(pixels - start, HSV_CHUNK_SIZE);
        split_channels(planes, HSV_CHUNK_SIZE, in + 3 * start, count, 3, 1);
        change_hsv_planes(planes, count, change);
        uint8_t *restrict to = out + 3 * start;
        for (size_t i = 0; i < count; i++)
            for (size_t c = 0; c < 3; c++)
                to[3 * i + c] = planes[c][i];
    }
}
