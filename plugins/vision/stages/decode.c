/* Stages that make images and clips: decode_image and pick_frames. */
#include "../geometry_group.h"
#include "../plan/plan.h"
#include "../tags.h"
#include "codecs.h"
#include "stages.h"

typedef struct {
    const char *from, *to;
    int64_t channels, max_pixels, max_scans, max_frames;
    hr_choice dtype, dct;
    bool values, orient;
    hr_ints size;
    hr_texts codecs;

    hr_decoding options;
    hr_slot bytes, image;
} decode_image;

static const hr_param decode_image_params[] = {
    HR_PARAM(decode_image, from, "image", "Bytes of an image, or a list of them for a clip."),
    HR_PARAM(decode_image, to, nullptr, "Field to make instead of `from`, if of another name."),
    HR_PARAM(decode_image, channels, "3", "1 for grey, 2 with alpha, 3 for RGB, 4 with alpha.",
             .min = 1, .max = 4),
    HR_PARAM(decode_image, dtype, "uint8", "Type of the result.", .choices = "uint8|uint16"),
    HR_PARAM(decode_image, values, "false",
             "The pixels are labels or measurements: keep palette indices, and scale nothing."),
    HR_PARAM(decode_image, dct, "accurate", "JPEG's inverse DCT: Pillow's, or TensorFlow's.",
             .choices = "accurate|fast"),
    HR_PARAM(decode_image, orient, "false", "Apply the EXIF orientation."),
    SIZE_PARAM(decode_image, "Size that every image has. Any other is a bad record.", 0),
    HR_IMAGE_LIMIT_PARAMS(decode_image, max_pixels, max_scans),
    HR_PARAM(decode_image, max_frames, "1048576", "Maximum frames of a clip.", .min = 1,
             .max = 0x1p30, .flags = HR_LIMIT),
    HR_PARAM(decode_image, codecs, nullptr,
             "Other plugins' codecs to try before JPEG and PNG, by name. All others come after."),
};

/* Loading a plugin adds formats, but only the config can change how JPEG and PNG are decoded. */
static hr_status find_codecs(decode_image *self, hr_binder *binder, hr_error *err)
{
    size_t service_count = 0, count = 0;
    while (binder->service_at(binder, HR_CODEC_PREFIX, service_count))
        service_count++;
    const hr_codec **codecs =
        binder->alloc(binder, (self->codecs.count + service_count + 3) * sizeof(hr_codec *));
    HR_NEED(codecs, err);
    for (; count < self->codecs.count; count++) {
        char id[128];
        const void *table;
        snprintf(id, sizeof id, HR_CODEC_PREFIX "%s", self->codecs.items[count]);
        HR_PASS(binder->service(binder, id, &table, err));
        codecs[count] = table;
    }
    codecs[count++] = &jpeg_codec;
    codecs[count++] = &png_codec;
    for (size_t i = 0; i < service_count; i++) {
        const hr_codec *codec = binder->service_at(binder, HR_CODEC_PREFIX, i);
        size_t index = 0;
        while (index < count && codecs[index] != codec)
            index++;
        if (index == count)
            codecs[count++] = codec;
    }
    self->options.codecs = codecs;
    return HR_OK;
}

static hr_status decode_image_bind(void *state, hr_binder *binder, hr_error *err)
{
    decode_image *self = state;
    self->options = (hr_decoding){
        .struct_size = sizeof(hr_decoding),
        .channels = (int32_t)self->channels,
        .dtype = self->dtype ? HR_UINT16 : HR_UINT8,
        .flags = (self->dct ? HR_DECODE_FAST : 0) | (self->values ? HR_DECODE_VALUES : 0),
        .orient = self->orient,
        .max_pixels = self->max_pixels,
        .max_scans = self->max_scans,
        .max_frames = self->max_frames,
    };
    HR_PASS(find_codecs(self, binder, err));

    HR_PASS(binder->input(binder, self->from, HR_BYTES, HR_ANY, &self->bytes, err));
    hr_field field = *binder->field(binder, self->bytes);
    if (field.shape.rank > 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' has shape %s, but an image is one byte string, and a clip a list",
                       self->from, hr_shape_format(&field.shape).text);
    binder->no_notes = field.shape.rank > 0;
    hr_extent size = get_size_extent(self->size, -1);
    field.name = self->to ? self->to : self->from;
    field.dtype = self->options.dtype;
    field.shape = field.shape.rank
                      ? HR_SHAPE(field.shape.dims[0], size.height, size.width, self->channels)
                      : HR_SHAPE(size.height, size.width, self->channels);
    HR_PASS(binder->output(binder, &field, &self->image, err));
    if (self->image != self->bytes)
        binder->drop(binder, self->bytes);

    static const char *const channel_tags[] = {"grey", "grey", "rgb", "rgba"};
    return binder->tag(binder, self->image, HR_TAG_IMAGE,
                       self->values ? "values" : channel_tags[self->channels - 1], err);
}

static hr_status decode_image_process(const void *state, hr_sample *sample, hr_error *err)
{
    const decode_image *self = state;
    hr_value *image = &sample->values[self->image];
    *image = sample->values[self->bytes];
    hr_bytes metadata = sample->note(sample);
    HR_PASS(defer_decoding_with_metadata(image, self->from, &self->options, metadata,
                                         sample->note_writer, sample->worker, err));

    hr_extent size = hr_image_extent(&image->shape), expected = get_size_extent(self->size, 0);
    if (!self->size.count || (size.height == expected.height && size.width == expected.width))
        return HR_OK;
    if (size.frames == 0)
        return set_plan(
            image,
            append_nearest_resize_op(image->data, expected.height, expected.width, sample->worker),
            err);
    return hr_fail(err, HR_ERR_DATA,
                   "%s: is %" PRId64 " wide and %" PRId64 " high, but `size` says %" PRId64
                   " wide and %" PRId64 " high",
                   self->from, size.width, size.height, expected.width, expected.height);
}

static hr_status decode_image_annotate(const void *state, hr_sample *sample, hr_bytes *metadata,
                                       hr_error *err)
{
    const decode_image *self = state;
    const hr_value *files = &sample->values[self->bytes];
    return build_image_metadata(*(const hr_bytes *)files->data, &self->options, metadata,
                                sample->worker, err);
}

HR_DEFINE_STAGE(decode_image, HR_STAGE_DECODE,
                "Turns bytes into an image, and a list of them into a clip.",
                .annotate = decode_image_annotate);

typedef struct {
    hr_slot slot;
    const hr_field *field;
} frame_field;

typedef struct {
    const char *field, *indices;
    hr_texts also;

    const hr_scene *group;
    hr_slot frame_indices;
    frame_field *frame_fields;
    size_t frame_field_count;
} pick_frames;

static const hr_param pick_frames_params[] = {
    HR_PARAM(pick_frames, field, "image", "Clip to pick from."),
    HR_PARAM(pick_frames, indices, nullptr, "int64 field that lists the frames. -1 is a blank one.",
             .flags = HR_REQUIRED),
    HR_PARAM(pick_frames, also, nullptr, "Fields with one entry for each frame, such as labels."),
};

/* A field that is named twice, or is linked to the clip, must be gathered only once. */
static bool is_gathered(const pick_frames *self, hr_slot slot)
{
    for (size_t i = 0; i < self->frame_field_count; i++)
        if (self->frame_fields[i].slot == slot)
            return true;
    return group_has_frame_axis(self->group, slot);
}

static hr_status pick_frames_bind(void *state, hr_binder *binder, hr_error *err)
{
    pick_frames *self = state;
    HR_PASS(binder->input(binder, self->indices, HR_INT64, 1, &self->frame_indices, err));
    int64_t frames = binder->field(binder, self->frame_indices)->shape.dims[0];
    if (frames == 0)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' lists no frame", self->indices);
    HR_PASS(
        bind_geometry_group(binder, self->field, (hr_extent){.frames = frames}, &self->group, err));

    self->frame_fields = binder->alloc(binder, (self->also.count + 1) * sizeof(frame_field));
    HR_NEED(self->frame_fields, err);
    for (size_t i = 0; i < self->also.count; i++) {
        hr_slot slot;
        HR_PASS(binder->lazy_input(binder, self->also.items[i], HR_ANY, HR_ANY, &slot, err));
        if (is_gathered(self, slot))
            continue;
        hr_field field = *binder->field(binder, slot);
        if (field.shape.rank == 0)
            return hr_fail(err, HR_ERR_CONFIG, "'%s' is one value, not one for each frame",
                           field.name);
        field.shape.dims[0] = frames;
        HR_PASS(binder->output(binder, &field, &slot, err));
        self->frame_fields[self->frame_field_count++] =
            (frame_field){slot, binder->field(binder, slot)};
    }
    return HR_OK;
}

static hr_status pick_frames_process(const void *state, hr_sample *sample, hr_error *err)
{
    const pick_frames *self = state;
    const hr_value *indices = &sample->values[self->frame_indices];
    hr_ints frame_indices = {indices->data, (size_t)indices->shape.dims[0]};
    int64_t frame_count = sample->values[self->group->image].shape.dims[0];
    HR_PASS(select_group_frames(self->group, sample, frame_indices, err));
    for (size_t i = 0; i < self->frame_field_count; i++)
        HR_PASS(select_entries(&sample->values[self->frame_fields[i].slot],
                               self->frame_fields[i].field, frame_indices, frame_count,
                               sample->worker, err));
    return HR_OK;
}

HR_DEFINE_STAGE(pick_frames, HR_STAGE_EXTRACT, "Keeps some frames of a clip. No other is decoded.");
