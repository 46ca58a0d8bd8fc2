#include "canvas.h"

#include <stb/stb_image_resize.h>
#include <stb/stb_truetype.h>

/* The build defines the path. */
static const unsigned char preview_font[] = {
#embed PREVIEW_FONT
};

constexpr int MAX_GLYPH = 64;
constexpr int ELLIPSIS = 0x2026;
constexpr int REPLACEMENT = 0xfffd;

color get_palette_color(int64_t number)
{
    static const color colors[] = {0xffd43b, 0x4dabf7, 0xff6b6b, 0x69db7c, 0xda77f2,
                                   0xffa94d, 0x3bc9db, 0xf783ac, 0xc0eb75, 0x9775fa,
                                   0x38d9a9, 0xffc9c9, 0xa5d8ff};
    return colors[(uint64_t)number % HR_COUNT(colors)];
}

void blend_pixel(uint8_t *pixel, color paint, int opacity)
{
    for (int c = 0; c < 3; c++) {
        int level = (int)(paint >> (16 - 8 * c) & 255);
        pixel[c] = (uint8_t)((level * opacity + pixel[c] * (255 - opacity) + 127) / 255);
    }
}

canvas get_subcanvas(const canvas *parent, hr_rect area)
{
    int64_t left = HR_MAX(area.x, 0), right = HR_MIN(area.x + area.width, parent->width);
    int64_t top = HR_MAX(area.y, 0), bottom = HR_MIN(area.y + area.height, parent->height);
    if (left >= right || top >= bottom)
        return (canvas){parent->rgb, parent->stride, 0, 0};
    return (canvas){parent->rgb + (size_t)top * parent->stride + (size_t)left * 3, parent->stride,
                    right - left, bottom - top};
}

void fill_rect(const canvas *self, hr_rect area, color paint, int opacity)
{
    canvas part = get_subcanvas(self, area);
    for (int64_t y = 0; y < part.height; y++)
        for (int64_t x = 0; x < part.width; x++)
            blend_pixel(part.rgb + (size_t)y * part.stride + (size_t)x * 3, paint, opacity);
}

void stroke_rect(const canvas *self, hr_rect area, int64_t thickness, color paint, int opacity)
{
    int64_t inner = area.height - 2 * thickness, right = area.x + area.width - thickness;
    const hr_rect sides[] = {{area.x, area.y, area.width, thickness},
                             {area.x, area.y + thickness + inner, area.width, thickness},
                             {area.x, area.y + thickness, thickness, inner},
                             {right, area.y + thickness, thickness, inner}};
    for (size_t i = 0; i < HR_COUNT(sides); i++)
        fill_rect(self, sides[i], paint, opacity);
}

hr_status draw_image(const canvas *self, const hr_picture *image, hr_error *err)
{
    /* The box filter copies pixels at the same size, and keeps their edges sharp when enlarging. */
    HR_NEED(stbir_resize_uint8_generic(
                image->rgb, (int)image->width, (int)image->height, 0, self->rgb, (int)self->width,
                (int)self->height, (int)self->stride, 3, STBIR_ALPHA_CHANNEL_NONE, 0,
                STBIR_EDGE_CLAMP, STBIR_FILTER_BOX, STBIR_COLORSPACE_LINEAR, nullptr),
            err);
    return HR_OK;
}

typedef struct {
    stbtt_fontinfo info;
    float scale;
} font;

static font load_font(int64_t size)
{
    font f;
    stbtt_InitFont(&f.info, preview_font, 0);
    f.scale = stbtt_ScaleForPixelHeight(&f.info, (float)size);
    return f;
}

/* Consumes one code point from UTF-8 text. */
static int read_code_point(const char **text)
{
    int code = (uint8_t)(*(*text)++);
    if (code < 0x80)
        return HR_MAX(code, ' ');
    int continuation_count = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : code >= 0xc0;
    if (!continuation_count)
        return REPLACEMENT;
    for (code &= 0x3f >> continuation_count; continuation_count > 0; continuation_count--) {
        if ((**text & 0xc0) != 0x80)
            return REPLACEMENT;
        code = code << 6 | (*(*text)++ & 0x3f);
    }
    return code;
}

static float get_advance(const font *f, int character)
{
    int units;
    stbtt_GetCodepointHMetrics(&f->info, character, &units, nullptr);
    return (float)units * f->scale;
}

int64_t measure_text(const char *text, int64_t size)
{
    font f = load_font(size);
    float width = 0;
    while (*text)
        width += get_advance(&f, read_code_point(&text));
    return (int64_t)ceilf(width);
}

static void draw_character(const canvas *self, const font *f, int character, float x,
                           int64_t baseline, color paint)
{
    float shift = x - floorf(x);
    int left, top, right, bottom;
    stbtt_GetCodepointBitmapBoxSubpixel(&f->info, character, f->scale, f->scale, shift, 0, &left,
                                        &top, &right, &bottom);
    int width = HR_MIN(right - left, MAX_GLYPH), height = HR_MIN(bottom - top, MAX_GLYPH);
    uint8_t coverage[MAX_GLYPH * MAX_GLYPH] = {0};
    stbtt_MakeCodepointBitmapSubpixel(&f->info, coverage, width, height, MAX_GLYPH, f->scale,
                                      f->scale, shift, 0, character);
    for (int row = 0; row < height; row++)
        for (int column = 0; column < width; column++)
            fill_rect(self,
                      (hr_rect){(int64_t)floorf(x) + left + column, baseline + top + row, 1, 1},
                      paint, coverage[row * MAX_GLYPH + column]);
}

void draw_text(const canvas *self, int64_t x, int64_t y, const char *text, int64_t size,
               color paint)
{
    font f = load_font(size);
    int ascent;
    stbtt_GetFontVMetrics(&f.info, &ascent, nullptr, nullptr);
    int64_t baseline = y + lrintf((float)ascent * f.scale);
    bool fits = x + measure_text(text, size) <= self->width;
    float pen = (float)x, limit = (float)self->width - get_advance(&f, ELLIPSIS);
    while (*text) {
        int character = read_code_point(&text);
        if (!fits && pen + get_advance(&f, character) > limit) {
            draw_character(self, &f, ELLIPSIS, pen, baseline, paint);
            return;
        }
        draw_character(self, &f, character, pen, baseline, paint);
        pen += get_advance(&f, character);
    }
}
