/* The service "vision/1": deferred images, for stages of other plugins.
 *
 * An image is a value of shape [height, width, channels], and a clip one of [frames, height, width,
 * channels], deferred or not. These functions compute no pixel: each points the value at a longer
 * plan, in memory from the worker, and leaves the old one as it was. Take images with
 * binder->lazy_input, or the host runs the plan first.
 *
 *     bind:     binder->service(binder, HR_VISION, (const void **)&self->vision, err);
 *               hr_extent size = {0, 64, 64};
 *               self->vision->bind_scene(binder, "image", size, &self->scene, err);
 *     process:  self->vision->crop(self->scene, sample, (hr_rect){8, 8, 64, 64}, err);
 */
#ifndef HEADRACE_VISION_H
#define HEADRACE_VISION_H

#include <headrace/codec.h>
#include <headrace/stage.h>

#define HR_VISION "vision/1"

/* Tags of an image. */
#define HR_TAG_IMAGE "image"   /* its channels: "rgb", "bgr", "grey", "rgba" or "values" */
#define HR_TAG_LAYOUT "layout" /* "CHW"; absent for channels last */
/* Stored = level * gain + bias, with levels from 0 to 255: one number, or one for each channel with
 * commas between. Without these tags, uint8 holds levels, and a float type levels / 255. */
#define HR_TAG_GAIN "gain"
#define HR_TAG_BIAS "bias"

/* Tags of a field that follows an image's geometry. The value is the image's name. */
#define HR_TAG_TWIN "twin"   /* an image that is resampled and padded as the first is */
#define HR_TAG_MASK "mask"   /* an image of any type, resampled by nearest neighbour */
#define HR_TAG_BOXES "boxes" /* float32 [..., 4]; of a clip, [frames, boxes, 4] */
/* float32 [2, 3]: maps (x, y, 1) in pixels to the source's x and y. */
#define HR_TAG_TO_SOURCE "to_source"

/* Tag of a mask: the number with which it is padded; absent is 0. With HR_MASK_FILL_UNSET, a stage
 * that can pad the mask is a config error. */
#define HR_TAG_MASK_FILL "mask_fill"
#define HR_MASK_FILL_UNSET "unset"

/* Tags of boxes. A row that holds the field's padding four times is no box, and never moves. */
#define HR_TAG_BOX_FORMAT "box_format" /* one of HR_BOX_FORMATS; absent is the first */
#define HR_TAG_BOX_UNIT "box_unit"     /* one of HR_BOX_UNITS; absent is the first */
#define HR_BOX_FORMATS "yxyx|xyxy|xywh|cxcywh"
#define HR_BOX_UNITS "fraction|pixel"

/* Tags of class numbers. */
#define HR_TAG_LABELS "labels"           /* the name of the image or the boxes that they label */
#define HR_TAG_CLASS_NAMES "class_names" /* the names from class 0 on, one on each line */

typedef struct hr_rect {
    int64_t x, y, width, height;
} hr_rect;

/* Sizes. In a declaration, -1 varies by sample, and 0 means unchanged. */
typedef struct hr_extent {
    int64_t frames, height, width;
} hr_extent;

/* The sizes of an image or a clip with its channels last. An image has one frame. */
static inline hr_extent hr_image_extent(const hr_shape *shape)
{
    hr_extent extent = {shape->rank == 4 ? shape->dims[0] : 1, shape->dims[shape->rank - 3],
                        shape->dims[shape->rank - 2]};
    return extent;
}

/* A geometry group: an image and the fields that are linked to its geometry. It lasts as long as
 * the loader. */
typedef struct hr_scene {
    hr_slot image; /* private members follow */
} hr_scene;

typedef struct hr_decoding {
    uint32_t struct_size;
    const hr_codec *const *codecs; /* tried before JPEG and PNG; NULL, or ends with NULL */
    int32_t channels;              /* 1 to 4; 0 is 3 */
    hr_dtype dtype;                /* HR_UINT8 or HR_UINT16 */
    uint32_t flags;                /* of hr_codec_request */
    bool orient;                   /* apply the image's EXIF orientation */
    int64_t max_pixels;            /* in one frame; 0 is HR_MAX_PIXELS */
    int64_t max_scans;             /* as in hr_codec_request */
    int64_t max_frames;            /* in a clip; 0 is HR_MAX_FRAMES */
} hr_decoding;

#define HR_MAX_FRAMES 1048576

typedef int32_t hr_filter;
enum {
    HR_FILTER_BILINEAR = 0,  /* TensorFlow 2's: half-pixel centres, no antialiasing */
    HR_FILTER_LEGACY = 1,    /* TensorFlow 1's bilinear: no half-pixel centres */
    HR_FILTER_ANTIALIAS = 2, /* Pillow's bilinear, and TensorFlow's with antialias */
    HR_FILTER_BICUBIC = 3,   /* Pillow's */
    HR_FILTER_NEAREST = 4,
};
/* The `choices` of a parameter whose member is an hr_filter. */
#define HR_FILTER_CHOICES "bilinear|legacy|antialias|bicubic|nearest"

/* [any worker, concurrent] Computes `pixels` pixels of `out` from those of `in`, which start at
 * (x, y) of the image at this point of the plan. It is the same for each frame. */
typedef void (*hr_row_function)(const void *user, const void *in, void *out, int64_t x, int64_t y,
                                int64_t pixels);

/* Since ABI 1.1. What lies beyond the border of an image whose row is "abcd". */
typedef int32_t hr_border;
enum {
    HR_BORDER_REFLECT = 0,   /* cb|abcd|cb, as in torchvision and OpenCV */
    HR_BORDER_REPLICATE = 1, /* aa|abcd|dd */
};

/* Since ABI 1.1. The input pixels around a part of one output row. */
typedef struct hr_window {
    /* 2 * radius_y + 1 rows, from row y - radius_y down. Each holds width + 2 * radius_x pixels,
     * from column x - radius_x on. */
    const void *const *rows;
    void *scratch;       /* 8 bytes for each element of one of those rows, as for a first pass */
    int64_t x, y, width; /* of the output, in the image at this point of the plan */
    int64_t radius_x, radius_y, channels;
    hr_dtype dtype;
} hr_window;

#define HR_MAX_RADIUS 1024

/* Since ABI 1.1. An operation in which each pixel depends on the input pixels around it. */
typedef struct hr_neighborhood {
    uint32_t struct_size;
    int64_t radius_x, radius_y; /* from 0 to HR_MAX_RADIUS */
    hr_border border;
    /* [any worker, concurrent] Computes window->width pixels of `out`. */
    void (*function)(const void *user, const hr_window *window, void *out);
    const void *user; /* must last as long as the sample */
} hr_neighborhood;

/* Every operation keeps the element type, so a uint8 image is rounded and clamped by each. */
typedef struct hr_vision {
    uint32_t struct_size;

    /* Turns bytes into an image, or a list of them into a clip, reading one header. `name` is for
     * messages; like `options`, it must last as long as the sample. */
    hr_status (*decode)(hr_value *value, const char *name, const hr_decoding *options,
                        hr_worker *worker, hr_error *err);
    /* value * gain + bias, of uint8 or float32. Each list holds no number, one, or one for each of
     * up to 4 channels. */
    hr_status (*adjust)(hr_value *image, hr_reals gain, hr_reals bias, hr_worker *worker,
                        hr_error *err);
    /* Applies a per-pixel `function`. `user` must last as long as the sample. */
    hr_status (*map)(hr_value *image, hr_row_function function, const void *user, hr_worker *worker,
                     hr_error *err);

    /* [in `bind`] Finds an image and its linked fields, and declares the sizes that the stage gives
     * them. The functions below act on them all. */
    hr_status (*bind_scene)(hr_binder *binder, const char *image, hr_extent result,
                            const hr_scene **scene, hr_error *err);
    /* `window` lies inside the image. Boxes are clipped to it. */
    hr_status (*crop)(const hr_scene *scene, hr_sample *sample, hr_rect window, hr_error *err);
    hr_status (*resize)(const hr_scene *scene, hr_sample *sample, int64_t height, int64_t width,
                        hr_filter filter, hr_error *err);
    /* Mirrors left and right, or with `vertical` top and bottom. */
    hr_status (*flip)(const hr_scene *scene, hr_sample *sample, bool vertical, hr_error *err);
    /* Pads the image to `window`, which contains it and whose x and y are 0 or less. `fill` is as a
     * list of `adjust`, in the image's own units. */
    hr_status (*pad)(const hr_scene *scene, hr_sample *sample, hr_rect window, hr_reals fill,
                     hr_error *err);
    /* Makes a clip of these frames, in any order. A frame that repeats is computed once, and -1
     * is a frame of zeros, with no boxes. */
    hr_status (*pick_frames)(const hr_scene *scene, hr_sample *sample, hr_ints frames,
                             hr_error *err);

    /* Since ABI 1.1. Applies `operation`, which is copied, to each frame. If a crop follows, only
     * its pixels are computed, and only those within the radius of it are read. */
    hr_status (*map_neighborhood)(hr_value *image, const hr_neighborhood *operation,
                                  hr_worker *worker, hr_error *err);
} hr_vision;

#endif
