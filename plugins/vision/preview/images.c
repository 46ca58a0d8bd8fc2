/* Converts images, clips and masks of any type and layout to RGB tiles. */
#include "../tags.h"
#include "canvas.h"
#include "layers.h"

#include <headrace/numbers.h>
#include <headrace/vision.h>

/* An array seen as [frames, height, width, channels]. */
typedef struct {
    const hr_value *value;
    int64_t frames, height, width, channels;
    bool planar;
} image_view;

static bool make_image_view(const hr_field *field, const hr_value *value, image_view *out)
{
    int32_t rank = value->shape.rank;
    if (rank < 2 || rank > 4 || value->dtype == HR_BYTES || hr_shape_count(&value->shape) <= 0)
        return false;
    const int64_t *dims = value->shape.dims + (rank == 4);
    int64_t frames = rank == 4 ? value->shape.dims[0] : 1;
    if (rank == 2)
        *out = (image_view){value, 1, dims[0], dims[1], 1};
    else if (hr_field_has_tag(field, HR_TAG_LAYOUT, "CHW"))
        *out = (image_view){value, frames, dims[1], dims[2], dims[0], true};
    else
        *out = (image_view){value, frames, dims[0], dims[1], dims[2]};
    return true;
}

static double get_element(const image_view *v, int64_t frame, int64_t pixel, int64_t channel)
{
    int64_t pixels = v->height * v->width;
    int64_t inside = v->planar ? channel * pixels + pixel : pixel * v->channels + channel;
    return hr_number_at(v->value->dtype, v->value->data,
                        (size_t)(frame * pixels * v->channels + inside));
}

/* Measurements have no white level, so their range is mapped to 0 ... 255. */
static level_scale compute_range_scale(const image_view *v)
{
    double low = INFINITY, high = -INFINITY;
    for (int64_t i = 0; i < hr_shape_count(&v->value->shape); i++) {
        double number = hr_number_at(v->value->dtype, v->value->data, (size_t)i);
        if (isfinite(number)) {
            low = fmin(low, number);
            high = fmax(high, number);
        }
    }
    double gain = high > low ? (high - low) / 255 : 1;
    return (level_scale){{gain, gain, gain}, {low, low, low}};
}

static void paint_frame(const image_view *v, int64_t frame, const level_scale *s, bool reversed,
                        uint8_t *rgb)
{
    for (int64_t pixel = 0; pixel < v->height * v->width; pixel++)
        for (int64_t c = 0; c < 3; c++) {
            int64_t stored = v->channels < 3 ? 0 : reversed ? 2 - c : c;
            double level =
                (get_element(v, frame, pixel, stored) - s->bias[stored]) / s->gain[stored];
            *rgb++ = (uint8_t)lrint(fmin(fmax(level, 0), 255));
        }
}

static void add_image(sample_preview *self, const hr_field *field, const image_view *v,
                      int64_t max_frames)
{
    level_scale s = hr_field_has_tag(field, HR_TAG_IMAGE, "values") ? compute_range_scale(v)
                                                                    : read_level_scale(field);
    int64_t shown = HR_MIN(v->frames, max_frames);
    for (int64_t i = 0; i < shown; i++) {
        int64_t frame = i * (v->frames - 1) / HR_MAX(shown - 1, 1);
        tile *added = add_tile(self, field->name, v->value->shape.rank == 4 ? frame : -1, v->height,
                               v->width);
        if (added)
            paint_frame(v, frame, &s, hr_field_has_tag(field, HR_TAG_IMAGE, "bgr"),
                        added->image.rgb);
    }
}

/* Raw arrays have no tags. A float array counts as an image only if no field is tagged as one. */
static bool looks_like_image(const sample_preview *self, const hr_field *field, const image_view *v)
{
    if (field->shape.rank < 3 || (v->channels != 1 && v->channels != 3))
        return false;
    if (field->dtype <= HR_INT64 || field->dtype == HR_BOOL)
        return field->dtype == HR_UINT8;
    for (size_t i = 0; i < self->count; i++)
        if (hr_field_tag(self->arrays[i].field, HR_TAG_IMAGE))
            return false;
    return v->height >= 8 && v->width >= 8;
}

static bool is_shown(const sample_preview *self, const hr_field *field, const image_view *v)
{
    const char *masked = hr_field_tag(field, HR_TAG_MASK);
    hr_value image;
    if (masked)
        return !self->api.find(&self->api, masked, &image);
    if (hr_field_has_tag(field, HR_TAG_IMAGE, "values"))
        return !hr_field_tag(field, HR_TAG_PREVIEW);
    return hr_field_tag(field, HR_TAG_IMAGE) || looks_like_image(self, field, v);
}

void add_images(sample_preview *self, int64_t frames)
{
    for (size_t i = 0; i < self->count; i++) {
        const hr_field *field = self->arrays[i].field;
        image_view v;
        if (make_image_view(field, &self->values[i], &v) && is_shown(self, field, &v))
            add_image(self, field, &v, frames);
    }
}

/* Tints each pixel by its value in `mask`, or by `*object` if that is given. Zero is not tinted. */
static void tint_by_mask(hr_picture *image, const image_view *mask, int64_t frame,
                         const int64_t *object)
{
    uint8_t *pixel = image->rgb;
    for (int64_t y = 0; y < image->height; y++)
        for (int64_t x = 0; x < image->width; x++, pixel += 3) {
            int64_t pixel_index =
                y * mask->height / image->height * mask->width + x * mask->width / image->width;
            double number = get_element(mask, frame, pixel_index, 0);
            if (number != 0 && fabs(number) < 0x1p53)
                blend_pixel(pixel, get_palette_color(object ? *object : (int64_t)number), 128);
        }
}

void add_masks(sample_preview *self)
{
    for (size_t i = 0; i < self->count; i++) {
        const char *image = hr_field_tag(self->arrays[i].field, HR_TAG_MASK);
        image_view mask;
        self->has_detail |= image != nullptr;
        if (!image || !make_image_view(self->arrays[i].field, &self->values[i], &mask))
            continue;
        for (tile *t = self->tiles; t; t = t->next) {
            if (strcmp(t->name, image) != 0)
                continue;
            if (mask.value->shape.rank < 4)
                tint_by_mask(&t->image, &mask, 0, nullptr);
            else if (t->frame < 0) /* a stack, with a mask for each object */
                for (int64_t object = 0; object < mask.frames; object++)
                    tint_by_mask(&t->image, &mask, object, &object);
            else if (t->frame < mask.frames)
                tint_by_mask(&t->image, &mask, t->frame, nullptr);
        }
    }
}
