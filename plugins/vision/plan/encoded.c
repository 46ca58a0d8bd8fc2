/* Encoded images as the source of a plan. */
#include "codecs.h"
#include "plan.h"

typedef struct {
    image_op op;
    const hr_bytes *files; /* one for each frame */
    const hr_decoding *options;
    const char *name;
    bool clip;
    int32_t orientation; /* of the first frame */
    hr_bytes metadata;   /* of a still image */
    bool converts_values;
    bool stores_colors; /* as channels, not in a palette */
    hr_note_writer *metadata_writer;
} encoded;

typedef struct {
    row_reader base;
    hr_codec_rows rows;
} encoded_reader;

/* Gives `default_value` if `member` is 0, or lies beyond the struct_size of `options`. */
#define GET_LIMIT(options, member, default_value)                                                  \
    ((options)->struct_size > offsetof(hr_decoding, member) && (options)->member                   \
         ? (options)->member                                                                       \
         : (default_value))

static const hr_codec *const builtin_codecs[] = {&jpeg_codec, &png_codec,  &webp_codec,
                                                 &bmp_codec,  &gif_codec,  &ppm_codec,
                                                 &tiff_codec, &avif_codec, nullptr};

static bool is_builtin_codec(const hr_codec *codec)
{
    const hr_codec *const *builtin = builtin_codecs;
    while (*builtin && *builtin != codec)
        builtin++;
    return *builtin;
}

static const hr_codec *find_codec_in(const hr_codec *const *codecs, hr_bytes file)
{
    for (; codecs && *codecs; codecs++)
        if ((*codecs)->recognise(file))
            return *codecs;
    return nullptr;
}

static hr_status report_unknown_format(hr_bytes file, const hr_decoding *options, hr_error *err)
{
    if (file.size == 0)
        return hr_fail(err, HR_ERR_DATA, "is empty, and so no image");
    hr_error_set(err, "is in no known image format (JPEG, PNG, WebP, BMP, GIF, PPM, TIFF, AVIF");
    for (const hr_codec *const *codec = options->codecs; codec && *codec; codec++)
        if (!is_builtin_codec(*codec))
            hr_error_append(err, ", %s", (*codec)->name);
    hr_error_append(err, "): its %zu bytes start with \"", file.size);
    for (size_t i = 0; i < HR_MIN(file.size, 12); i++) {
        uint8_t byte = file.data[i];
        hr_error_append(err, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    hr_error_append(err, "\"");
    return HR_ERR_DATA;
}

static const hr_codec *find_codec(hr_bytes file, const hr_decoding *options)
{
    const hr_codec *codec = find_codec_in(options->codecs, file);
    return codec ? codec : find_codec_in(builtin_codecs, file);
}

static hr_status read_header(hr_bytes file, const hr_decoding *options, hr_codec_header *header,
                             hr_worker *worker, hr_error *err)
{
    const hr_codec *codec = find_codec(file, options);
    if (!codec)
        return report_unknown_format(file, options, err);
    HR_PASS(codec->read_header(file, header, worker, err));
    if (!options->orient || header->orientation < 1 || header->orientation > 8)
        header->orientation = 1;
    int64_t limit = GET_LIMIT(options, max_pixels, HR_MAX_PIXELS);
    if ((int64_t)header->width * header->height > limit)
        return hr_fail(err, HR_ERR_DATA,
                       "is %d wide and %d high, more than the %" PRId64 " pixels of max_pixels",
                       header->width, header->height, limit);
    return HR_OK;
}

/* The metadata starts with its codec's name, since another config may select another codec. */
static hr_status prepend_codec_name(const hr_codec *codec, hr_bytes codec_metadata,
                                    hr_bytes *metadata, hr_worker *worker, hr_error *err)
{
    if (codec_metadata.size == 0)
        return HR_OK;
    size_t name_size = strlen(codec->name) + 1;
    uint8_t *named = worker->alloc(worker, name_size + codec_metadata.size);
    HR_NEED(named, err);
    memcpy(mempcpy(named, codec->name, name_size), codec_metadata.data, codec_metadata.size);
    *metadata = (hr_bytes){named, name_size + codec_metadata.size};
    return HR_OK;
}

hr_status build_image_metadata(hr_bytes file, const hr_decoding *options, hr_bytes *metadata,
                               hr_worker *worker, hr_error *err)
{
    const hr_codec *codec = find_codec(file, options);
    if (!codec || !codec->annotate)
        return HR_OK;
    hr_codec_header header;
    hr_bytes codec_metadata = {0};
    HR_PASS(read_header(file, options, &header, worker, err));
    HR_PASS(codec->annotate(file, &codec_metadata, worker, err));
    return prepend_codec_name(codec, codec_metadata, metadata, worker, err);
}

static hr_bytes get_codec_metadata(const hr_codec *codec, hr_bytes metadata)
{
    size_t name_size = strlen(codec->name) + 1;
    if (metadata.size <= name_size || memcmp(metadata.data, codec->name, name_size) != 0)
        return (hr_bytes){0};
    return (hr_bytes){metadata.data + name_size, metadata.size - name_size};
}

/* Checks a later frame's header against the first's, which was read when the op was created. */
static hr_status check_frame(const encoded *source, int64_t frame, hr_worker *worker, hr_error *err)
{
    if (frame == 0)
        return HR_OK;
    const image_op *image = &source->op;
    hr_codec_header header = {};
    HR_PASS(read_header(source->files[frame], source->options, &header, worker, err));
    if (header.width != image->width || header.height != image->height)
        return hr_fail(err, HR_ERR_DATA,
                       "is %d wide and %d high, but frame 0 is %" PRId64 " wide and %" PRId64
                       " high: a clip's frames must have one size",
                       header.width, header.height, image->width, image->height);
    if (header.orientation != source->orientation)
        return hr_fail(err, HR_ERR_DATA, "has EXIF orientation %d, but frame 0 has %d",
                       header.orientation, source->orientation);
    return HR_OK;
}

static hr_status decode_region(encoded_reader *self, hr_error *err)
{
    const encoded *source = (const encoded *)self->base.op;
    const image_op *image = &source->op;
    const read_request *requested = &self->base.request;
    hr_bytes file = source->files[requested->frame];
    HR_PASS(check_frame(source, requested->frame, requested->worker, err));
    const hr_codec *codec = find_codec(file, source->options);
    hr_note_writer *writer = source->metadata_writer;
    hr_bytes codec_metadata = {}, metadata = {};
    hr_codec_request request = {.struct_size = sizeof request,
                                .x = (int32_t)requested->region.x,
                                .y = (int32_t)requested->region.y,
                                .width = (int32_t)requested->region.width,
                                .height = (int32_t)requested->region.height,
                                .channels = (int32_t)image->channels,
                                .dtype = image->dtype,
                                .flags = source->options->flags,
                                .max_memory = hr_codec_memory(image->width * image->height),
                                .note = get_codec_metadata(codec, source->metadata),
                                .rows_read = requested->rows_read,
                                .max_scans = GET_LIMIT(source->options, max_scans, HR_MAX_SCANS),
                                .new_note = writer ? &codec_metadata : nullptr};
    HR_PASS(codec->decode(file, &request, &self->rows, requested->worker, err));
    HR_PASS(prepend_codec_name(codec, codec_metadata, &metadata, requested->worker, err));
    if (writer)
        writer->write(writer, metadata, requested->worker);
    return HR_OK;
}

/* Adds the source field to the error: the host adds only the output field, which may differ. */
static hr_status open_encoded(row_reader *self, hr_error *err)
{
    const encoded *source = (const encoded *)self->op;
    hr_status status = decode_region((encoded_reader *)self, err);
    if (source->clip)
        HR_TRY(status, err, "decoding %s, frame %" PRId64, source->name, self->request.frame);
    HR_TRY(status, err, "decoding %s", source->name);
    return HR_OK;
}

static const void *read_encoded_row(row_reader *self, int64_t y, void *out)
{
    const hr_codec_rows *rows = &((encoded_reader *)self)->rows;
    return rows->data + (size_t)(y - self->request.region.y) * rows->stride;
}

/* The CPU reports any error. */
static bool export_encoded(const image_op *op, export_request request, hr_image_view *view)
{
    const encoded *source = (const encoded *)op;
    const hr_bytes file = source->files[request.frame];
    hr_image_builder *builder = request.builder;
    hr_error ignored;
    return op->dtype == HR_UINT8 && source->options->flags == 0 &&
           find_codec(file, source->options) == &jpeg_codec &&
           check_frame(source, request.frame, builder->worker, &ignored) == HR_OK &&
           builder->decode_jpeg(builder, file, request.region, (int32_t)op->channels, view);
}

static const image_op_type encoded_type = {sizeof(encoded), sizeof(encoded_reader), false,
                                           open_encoded,    read_encoded_row,       export_encoded};

orientation_transform get_orientation_transform(int32_t orientation)
{
    /* Orientations 5 to 8 are 1 to 4 of the transposed image. */
    int32_t flip_mode = (orientation - 1) % 4;
    return (orientation_transform){orientation > 4, flip_mode == 1 || flip_mode == 2,
                                   flip_mode >= 2};
}

const image_op *apply_orientation(const image_op *image, int32_t orientation, hr_worker *worker)
{
    orientation_transform transform = get_orientation_transform(orientation);
    if (transform.transposes)
        image = append_warp_op(image, image->width, image->height, (affine){.xy = 1, .yx = 1},
                               (hr_reals){0}, worker);
    if (transform.flips_horizontally)
        image = append_flip_op(image, false, worker);
    return transform.flips_vertically ? append_flip_op(image, true, worker) : image;
}

static bool converts_values(const hr_codec_header *header, const hr_decoding *options,
                            int64_t channel_count)
{
    if (options->flags & HR_DECODE_VALUES)
        return false;
    bool is_color = header->channels >= 3;
    int32_t depth = header->indexed ? 8 : header->depth;
    return (is_color && channel_count < 3) || depth != (options->dtype == HR_UINT16 ? 16 : 8);
}

static const encoded *find_encoded_source(const hr_value *value)
{
    const image_op *plan = find_plan(value);
    while (plan && plan->input)
        plan = plan->input;
    return plan && plan->type == &encoded_type ? (const encoded *)plan : nullptr;
}

bool has_converted_values(const hr_value *value)
{
    const encoded *source = find_encoded_source(value);
    return source && source->converts_values;
}

hr_status require_grey_source(const hr_value *value, hr_worker *worker, hr_error *err)
{
    const encoded *source = find_encoded_source(value);
    if (!source || !source->stores_colors || source->op.channels >= 3)
        return HR_OK;
    encoded colors = *source;
    colors.op.channels = 3;
    const size_t size = hr_dtype_size(colors.op.dtype);
    for (int64_t frame = 0; frame < colors.op.frames; frame++) {
        row_reader *rows;
        const read_request request = {
            .frame = frame, .region = get_full_region(&colors.op), .worker = worker};
        HR_PASS(open_op(&colors.op, request, &rows, err));
        for (int64_t y = 0; y < colors.op.height; y++) {
            const uint8_t *pixel = read_row(rows, y, rows->row_buffer);
            for (int64_t x = 0; x < colors.op.width; x++, pixel += 3 * size)
                if (memcmp(pixel, pixel + size, 2 * size) != 0)
                    return hr_fail(err, HR_ERR_DATA,
                                   "%s: the pixel (%" PRId64 ", %" PRId64
                                   ") is a colour, not a class "
                                   "number: save the masks with one channel or with a palette",
                                   source->name, x, y);
        }
    }
    return HR_OK;
}

hr_status defer_decoding_with_metadata(hr_value *value, const char *name,
                                       const hr_decoding *options, hr_bytes metadata,
                                       hr_note_writer *metadata_writer, hr_worker *worker,
                                       hr_error *err)
{
    if (value->dtype != HR_BYTES || value->shape.rank > 1)
        return hr_fail(err, HR_ERR_PLUGIN, "%s: only bytes, or a list of them, can be decoded",
                       name);
    const hr_bytes *files = value->data;
    bool clip = value->shape.rank == 1;
    int64_t frames = clip ? value->shape.dims[0] : 1;
    int64_t limit = GET_LIMIT(options, max_frames, HR_MAX_FRAMES);
    if (frames > limit)
        return hr_fail(err, HR_ERR_DATA,
                       "%s: has %" PRId64 " frames, more than max_frames, which is %" PRId64, name,
                       frames, limit);
    hr_codec_header header = {.width = 1, .height = 1, .orientation = 1};
    if (frames > 0)
        HR_TRY(read_header(files[0], options, &header, worker, err), err, "%s%s", name,
               clip ? ", frame 0" : "");

    encoded *self = create_source_op(&encoded_type, options->dtype,
                                     (hr_extent){frames, header.height, header.width},
                                     options->channels ? options->channels : 3, worker);
    HR_NEED(self, err);
    *self = (encoded){
        .op = self->op,
        .files = files,
        .options = options,
        .name = name,
        .clip = clip,
        .orientation = header.orientation,
        .metadata = metadata,
        .converts_values = frames > 0 && converts_values(&header, options, self->op.channels),
        .stores_colors = header.channels >= 3 && !header.indexed,
        .metadata_writer = metadata_writer,
    };
    value->shape.rank += 3;
    return set_plan(value, apply_orientation(&self->op, header.orientation, worker), err);
}

hr_status defer_decoding(hr_value *value, const char *name, const hr_decoding *options,
                         hr_worker *worker, hr_error *err)
{
    return defer_decoding_with_metadata(value, name, options, (hr_bytes){0}, nullptr, worker, err);
}
