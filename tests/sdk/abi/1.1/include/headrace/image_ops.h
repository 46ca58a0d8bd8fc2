/* Image operations as plain data, since ABI 1.1. A deferred image exports itself as a list of these
 * (hr_deferred.export_frame), and a device back end executes them. headrace/pixel_math.h defines
 * their arithmetic. */
#ifndef HEADRACE_IMAGE_OPS_H
#define HEADRACE_IMAGE_OPS_H

#include <headrace/pixel_math.h>
#include <headrace/vision.h>

/* Pixels in device memory. Strides are in bytes, and may be zero or negative, so a crop, a flip, a
 * transposition or a constant image needs no operation. */
struct hr_image_view {
    uint64_t address; /* of element (0, 0, 0); an exporter may only add offsets to it */
    int64_t row_stride, pixel_stride, channel_stride;
    int64_t height, width;
    int32_t channels;
    hr_dtype dtype;
    bool is_planar; /* the value's axes are [channels, height, width] */
};

/* Returns the view of `region`, which lies inside `view`. */
static inline hr_image_view hr_crop_view(hr_image_view view, hr_rect region)
{
    view.address += (uint64_t)(region.y * view.row_stride + region.x * view.pixel_stride);
    view.height = region.height;
    view.width = region.width;
    return view;
}

/* Each comment names the member of `params` that the operation reads. */
enum {
    HR_IMAGE_COPY = 0,
    HR_IMAGE_PASTE = 1,      /* paste: inputs[1] over inputs[0] */
    HR_IMAGE_GATHER = 2,     /* gather: output (x, y) is input (columns[x], rows[y]) */
    HR_IMAGE_RESAMPLE_X = 3, /* taps */
    HR_IMAGE_RESAMPLE_Y = 4, /* taps */
    /* scale_bias: if inputs[1] has channels, its one pixel replaces `bias`. */
    HR_IMAGE_SCALE_BIAS = 5,
    HR_IMAGE_BLEND = 6,            /* amount: the weight of inputs[0] */
    HR_IMAGE_ROTATE_HUE = 7,       /* amount: in revolutions */
    HR_IMAGE_SCALE_SATURATION = 8, /* amount */
    HR_IMAGE_CONVERT_TO_GREY = 9,
    /* Output (x, y) is the float32 sum of elements x, x + HR_SUM_LANES, ... of row y. */
    HR_IMAGE_SUM_ROWS = 10,
    HR_IMAGE_CONTRAST_BIAS = 11, /* contrast: one pixel, from the result of HR_IMAGE_SUM_ROWS */
};

typedef struct hr_image_op {
    int32_t opcode;
    hr_image_view inputs[2], output;
    union {
        struct {
            int64_t x, y;
        } paste;
        struct {
            uint64_t columns, rows; /* addresses of int32_t indices */
        } gather;
        /* Output i is a weighted sum of `count` inputs from first[i] on. The types select the
         * arithmetic: float32; uint8 to uint8, with Pillow's weights; or with two taps, uint8 to
         * int16 along y and int16 to uint8 along x. */
        struct {
            uint64_t first, weights; /* addresses */
            int32_t count, weights_size;
        } taps;
        struct {
            float gain[4], bias[4];
            bool clamp; /* a float32 result, to [0, 1] */
        } scale_bias;
        struct {
            hr_contrast change;
            int64_t pixel_count;
        } contrast;
        float amount;
    } params;
} hr_image_op;

/* Collects the operations of one frame. Each function returns false if the device cannot do what is
 * asked, or has no memory for it. The exporter then returns false, and the CPU computes the value.
 */
struct hr_image_builder {
    uint32_t struct_size;
    hr_worker *worker;
    /* Copies `count` blocks of `size` bytes, which lie `stride` apart, to contiguous device memory.
     */
    bool (*upload)(hr_image_builder *builder, const void *data, size_t size, size_t count,
                   size_t stride, uint64_t *address);
    /* As the codec HR_CODEC_JPEG decodes `region` to uint8, with no flags. */
    bool (*decode_jpeg)(hr_image_builder *builder, hr_bytes file, hr_rect region, int32_t channels,
                        hr_image_view *result);
    /* Only the sizes and the type of op->output are read. `result` may be one of the inputs. */
    bool (*append_op)(hr_image_builder *builder, const hr_image_op *op, hr_image_view *result);
};

#endif
