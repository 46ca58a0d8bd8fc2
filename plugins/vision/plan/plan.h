/* Deferred images. A plan is a chain of constant ops, each of which points to the one before it,
 * so values share ops and an edit only adds one.
 *
 * To run a plan, its last op is opened for one region of one frame. It opens its input
 * for the region that it needs in turn, down to the decoder. Rows are then pulled through the chain
 * one at a time. A pixel never depends on the region, so fusing stages cannot change a byte. */
#pragma once

#include "../kernels/kernels.h"

#include <headrace/image_ops.h>

typedef struct image_op image_op;
typedef struct row_reader row_reader;

/* The pixels that a caller requests from an op. */
typedef struct {
    int64_t frame;
    hr_rect region; /* not empty */
    bool mirrored;  /* each row from right to left */
    hr_worker *worker;
    const bool *rows_read; /* as in hr_codec_request */
} read_request;

/* The same for a device. Its result is the view of `region`. */
typedef struct {
    int64_t frame;
    hr_rect region;
    hr_image_builder *builder;
} export_request;

typedef struct {
    size_t op_size, reader_size; /* of structs that start with an op, and with a reader */
    bool supports_mirroring;     /* whether it serves a mirrored request itself */
    hr_status (*open)(row_reader *self, hr_error *err);
    /* Returns the region's part of row `y` of the image: in `out`, or in memory that lasts as long
     * as the reader and has ROW_SLACK. Any order works; sequential access is fastest. */
    const void *(*row)(row_reader *self, int64_t y, void *out);
    /* Appends the device operations that give the same pixels as `row`. Null, or a result of
     * false, leaves the plan to the CPU. */
    bool (*export)(const image_op *op, export_request request, hr_image_view *view);
} image_op_type;

struct image_op {
    const image_op_type *type;
    const image_op *input; /* null for a source */
    hr_dtype dtype;
    int64_t frames, height, width, channels;
    const int64_t *frame_indices; /* if set, each frame's number in `input`, or -1 */
};

/* An open op. It lasts as long as the worker's memory. */
struct row_reader {
    const image_op *op;
    read_request request;
    const kernels *kernels;
    row_reader *input; /* set by open_input */
    void *row_buffer;  /* holds one row */
};

static inline size_t get_pixel_size(const image_op *image)
{
    return (size_t)image->channels * hr_dtype_size(image->dtype);
}

static inline size_t get_row_element_count(const row_reader *self)
{
    return (size_t)(self->request.region.width * self->op->channels);
}

static inline size_t get_row_size(const row_reader *self)
{
    return (size_t)self->request.region.width * get_pixel_size(self->op);
}

static inline hr_rect get_full_region(const image_op *image)
{
    return (hr_rect){0, 0, image->width, image->height};
}

/* Returns the intersection, which has a side of 0 or less if it is empty. */
static inline hr_rect intersect_regions(hr_rect a, hr_rect b)
{
    int64_t x = HR_MAX(a.x, b.x), y = HR_MAX(a.y, b.y);
    return (hr_rect){x, y, HR_MIN(a.x + a.width, b.x + b.width) - x,
                     HR_MIN(a.y + a.height, b.y + b.height) - y};
}

static inline bool is_empty_region(hr_rect region)
{
    return region.width <= 0 || region.height <= 0;
}

/* ---- Values (value.c) ---- */

/* Sets `plan` to the plan of an image or a clip, deferred or not. */
hr_status get_plan(const hr_value *value, const image_op **plan, hr_worker *worker, hr_error *err);
/* Returns the plan of a value that set_plan made, or null for any other value. */
const image_op *find_plan(const hr_value *value);
/* Makes `value` the deferred result of `plan`, at the same rank. A null `plan` is out of memory. */
hr_status set_plan(hr_value *value, const image_op *plan, hr_error *err);
/* The same, with the channels first. No op can follow. */
hr_status set_planar_plan(hr_value *value, const image_op *plan, hr_error *err);
hr_shape move_channels_first(hr_shape shape);

/* ---- Running (reader.c) ---- */

/* Returns a zeroed op with the type and sizes of `input`; null if that is, or memory runs out. */
void *append_op(const image_op *input, const image_op_type *type, hr_worker *worker);
void *create_source_op(const image_op_type *type, hr_dtype dtype, hr_extent extent,
                       int64_t channels, hr_worker *worker);

hr_status open_op(const image_op *image, read_request requested, row_reader **opened,
                  hr_error *err);
/* Opens the input of `self`, for the same frame. */
hr_status open_input(row_reader *self, hr_rect region, bool mirrored, hr_error *err);
/* The `open` of an op that passes its request on unchanged. */
hr_status open_input_with_same_request(row_reader *self, hr_error *err);

static inline const void *read_row(row_reader *self, int64_t y, void *out)
{
    return self->op->type->row(self, y, out);
}

/* Returns row `y` of the input of `self`, valid until the next call. */
static inline const void *read_input_row(row_reader *self, int64_t y)
{
    return read_row(self->input, y, self->input->row_buffer);
}

static inline void copy_row(row_reader *self, int64_t y, void *out)
{
    const void *row = read_row(self, y, out);
    if (row != out)
        memcpy(out, row, get_row_size(self));
}

/* Returns all rows of the requested region, or null if memory runs out. */
const void **read_all_rows(row_reader *self);

/* ---- Exporting to a device (export.c). Each returns false if the CPU must run the plan. ---- */

[[nodiscard]] bool export_op(const image_op *op, export_request request, hr_image_view *view);
/* Exports `region` of the same frame of `op`. */
[[nodiscard]] bool export_region(const image_op *op, export_request request, hr_rect region,
                                 hr_image_view *view);
/* Appends `device_op`, whose first input is `view`, for a result of the same sizes and of type
 * `dtype`, which replaces `view`. */
[[nodiscard]] bool append_pixelwise_op(hr_image_builder *builder, hr_image_op device_op,
                                       hr_dtype dtype, hr_image_view *view);
/* Pastes `top` over `view`, with its first pixel at (`x`, `y`). */
[[nodiscard]] bool append_paste(hr_image_builder *builder, hr_image_view top, int64_t x, int64_t y,
                                hr_image_view *view);
[[nodiscard]] bool upload_bytes(hr_image_builder *builder, const void *data, size_t size,
                                uint64_t *address);
/* The source op of a value that only a device holds. */
const image_op *create_resident_op(const hr_value *value, hr_worker *worker);

/* ---- Ops. Each gives null if `input` is null or memory runs out, so calls can be chained. ----
 */

/* array.c */
const image_op *create_array_op(const hr_value *value, hr_worker *worker);

/* encoded.c: as hr_vision.decode */
hr_status defer_decoding(hr_value *value, const char *name, const hr_decoding *options,
                         hr_worker *worker, hr_error *err);
/* The same for a still image of which build_image_metadata has built `metadata`. If
 * `metadata_writer` is set, it gets the metadata that decoding finds. */
hr_status defer_decoding_with_metadata(hr_value *value, const char *name,
                                       const hr_decoding *options, hr_bytes metadata,
                                       hr_note_writer *metadata_writer, hr_worker *worker,
                                       hr_error *err);
hr_status build_image_metadata(hr_bytes file, const hr_decoding *options, hr_bytes *metadata,
                               hr_worker *worker, hr_error *err);

/* The operations that display an image upright, in the order of the members. */
typedef struct {
    bool transposes, flips_horizontally, flips_vertically;
} orientation_transform;

/* `orientation` is EXIF's, from 1 to 8. */
orientation_transform get_orientation_transform(int32_t orientation);
const image_op *apply_orientation(const image_op *image, int32_t orientation, hr_worker *worker);

/* Whether `value` is a plan whose source is an encoded image whose stored numbers change when it is
 * decoded: a palette or colours become luma, or samples are scaled to another bit depth. */
bool has_converted_values(const hr_value *value);
/* Returns a bad record if such a source has RGB channels that differ and become luma. To find
 * out, it decodes an RGB file completely. */
hr_status require_grey_source(const hr_value *value, hr_worker *worker, hr_error *err);

/* region.c */
const image_op *append_crop_op(const image_op *input, hr_rect region, hr_worker *worker);
const image_op *append_pad_op(const image_op *input, hr_rect region, hr_reals fill,
                              hr_worker *worker);
const image_op *append_flip_op(const image_op *input, bool vertical, hr_worker *worker);
const image_op *append_frame_selection_op(const image_op *input, hr_ints frames, hr_worker *worker);
/* Returns a row of the reader's region in the colour `fill`, or null if memory runs out. */
void *create_fill_row(const row_reader *self, hr_reals fill);

/* resample.c: of uint8 or float32, or by nearest neighbour of any type */
const image_op *append_resize_op(const image_op *input, int64_t height, int64_t width,
                                 hr_filter filter, hr_worker *worker);

/* Maps (x, y) to (xx * x + xy * y + x0, yx * x + yy * y + y0). Pixel centres lie at halves. */
typedef struct {
    double xx, xy, x0, yx, yy, y0;
} affine;

/* resample.c: bilinear, of uint8 or float32, with the outermost pixels repeated. `to_source` only
 * scales, by positive factors, and shifts. */
const image_op *append_rescale_op(const image_op *input, int64_t height, int64_t width,
                                  affine to_source, hr_worker *worker);

/* nearest.c */
const image_op *append_nearest_resize_op(const image_op *input, int64_t height, int64_t width,
                                         hr_worker *worker);
const image_op *append_warp_op(const image_op *input, int64_t height, int64_t width,
                               affine to_source, hr_reals fill, hr_worker *worker);

/* transform.c */
enum { SAMPLE_NEAREST, SAMPLE_BILINEAR, SAMPLE_BICUBIC };
#define SAMPLING_CHOICES "nearest|bilinear|bicubic"

typedef struct sampling {
    hr_choice filter;
    hr_reals fill;
    int16_t weights[PHASES][4]; /* from prepare_sampling */
} sampling;

/* Returns the map with which Pillow finds nearest neighbours. */
affine round_affine(affine exact);
void prepare_sampling(sampling *self);
/* A warp that samples as Pillow does. Any type but uint8 takes the nearest neighbour. `options`
 * must last as long as the plan. */
const image_op *append_transform_op(const image_op *input, affine to_source,
                                    const sampling *options, hr_worker *worker);

/* paste.c: both images have the same type and shape */
const image_op *append_paste_op(const image_op *input, const image_op *other, hr_rect region,
                                hr_worker *worker);

/* color.c */
typedef struct {
    hr_reals gain, bias; /* as in hr_vision.adjust */
    bool clamp;          /* a float32 result, to [0, 1] */
} scale_bias_params;
typedef struct {
    double gain, bias;
} scale_bias;
typedef enum { ROTATE_HUE, SCALE_SATURATION, CONVERT_TO_GREY } rgb_operation;

/* From any type to uint8, float32, float16 or bfloat16. */
const image_op *append_scale_bias_op(const image_op *input, hr_dtype dtype,
                                     scale_bias_params change, hr_worker *worker);
const image_op *append_cast_op(const image_op *input, hr_dtype dtype, hr_worker *worker);
/* From uint8 or float32 to float32: applies `first`, and then scales the contrast by `factor`. */
const image_op *append_contrast_op(const image_op *input, scale_bias first, float factor,
                                   bool clamp, hr_worker *worker);
/* Of float32. */
const image_op *append_rgb_op(const image_op *input, rgb_operation change, float amount,
                              hr_worker *worker);
/* input * fraction + other * (1 - fraction), for images of the same type and shape. */
const image_op *append_blend_op(const image_op *input, const image_op *other, float fraction,
                                hr_worker *worker);
const image_op *append_map_op(const image_op *input, hr_row_function function, const void *user,
                              hr_worker *worker);

/* Returns the value for channel `c` from a `list` of no value, one, or one for each channel. */
static inline double get_channel_value(hr_reals list, int64_t c, double default_value)
{
    return list.count ? list.items[(size_t)c % list.count] : default_value;
}
