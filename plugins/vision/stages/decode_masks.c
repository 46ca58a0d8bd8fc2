/* The stage decode_masks, and the source op that rasterises only what shows. */
#include "../geometry_group.h"
#include "../mask_raster.h"
#include "../tags.h"
#include "codecs.h"
#include "stages.h"

/* ---- The op ---- */

typedef struct {
    image_op op;
    const hr_bytes *masks; /* valid, one for each frame */
} mask_stack;

typedef struct {
    row_reader base;
    const uint8_t *pixels;
} mask_reader;

static hr_status open_mask(row_reader *self, hr_error *err)
{
    const image_op *op = self->op;
    const hr_rect region = self->request.region;
    hr_worker *worker = self->request.worker;
    uint8_t *pixels =
        worker->alloc(worker, (size_t)((region.height + 1) * region.width) + ROW_SLACK);
    HR_NEED(pixels, err);
    rasterize_mask(((const mask_stack *)op)->masks[self->request.frame],
                   (hr_extent){1, op->height, op->width}, region, pixels);
    ((mask_reader *)self)->pixels = pixels;
    return HR_OK;
}

static const void *read_mask_row(row_reader *self, int64_t y, void *)
{
    const hr_rect region = self->request.region;
    return ((const mask_reader *)self)->pixels + (y - region.y) * region.width;
}

static const image_op *create_mask_stack_op(const hr_bytes *masks, hr_extent size,
                                            hr_worker *worker)
{
    static const image_op_type type = {sizeof(mask_stack), sizeof(mask_reader), false, open_mask,
                                       read_mask_row};
    mask_stack *self = create_source_op(&type, HR_UINT8, size, 1, worker);
    if (self)
        self->masks = masks;
    return (image_op *)self;
}

/* ---- The stage ---- */

typedef struct {
    const char *from, *to, *image, *boxes;
    hr_slot encoded, masks, image_slot, box_slot;
} decode_masks;

static const hr_param decode_masks_params[] = {
    HR_PARAM(decode_masks, from, "masks",
             "bytes [objects]: polygons and RLE as `pack coco` writes them, or PNG files."),
    HR_PARAM(decode_masks, to, nullptr, "Field to make instead of `from`, if of another name."),
    HR_PARAM(decode_masks, image, "image", "Image that the masks lie on, at its annotated size."),
    HR_PARAM(decode_masks, boxes, nullptr,
             "Boxes with one row for each mask, with which it is dropped."),
};

static hr_status decode_masks_bind(void *state, hr_binder *binder, hr_error *err)
{
    decode_masks *self = state;
    HR_PASS(bind_image(binder, self->image, &self->image_slot, err));
    HR_PASS(binder->lazy_input(binder, self->image, HR_ANY, 3, &self->image_slot, err));
    HR_PASS(binder->input(binder, self->from, HR_BYTES, 1, &self->encoded, err));
    const hr_extent size = hr_image_extent(&binder->field(binder, self->image_slot)->shape);
    const int64_t count = binder->field(binder, self->encoded)->shape.dims[0];
    HR_PASS(hr_declare(binder, self->to ? self->to : self->from, HR_UINT8,
                       HR_SHAPE(count, size.height, size.width, 1), &self->masks, err));
    if (self->masks != self->encoded)
        binder->drop(binder, self->encoded);
    if (self->boxes)
        HR_PASS(link_to_boxes(binder, self->masks, self->boxes, err));
    self->box_slot = binder->find(binder, self->boxes);
    HR_PASS(binder->tag(binder, self->masks, HR_TAG_IMAGE, "values", err));
    return binder->tag(binder, self->masks, HR_TAG_MASK, self->image, err);
}

static void binarize_row(const void *, const void *in, void *out, int64_t, int64_t, int64_t pixels)
{
    for (int64_t i = 0; i < pixels; i++)
        ((uint8_t *)out)[i] = ((const uint8_t *)in)[i] != 0;
}

/* The TensorFlow Object Detection API stores a PNG file for each object. */
static hr_status decode_png_masks(const decode_masks *self, hr_value *masks, hr_extent size,
                                  hr_worker *worker, hr_error *err)
{
    static const hr_decoding options = {sizeof options, .channels = 1, .dtype = HR_UINT8,
                                        .flags = HR_DECODE_VALUES};
    HR_PASS(defer_decoding(masks, self->from, &options, worker, err));
    HR_PASS(require_equal_size(self->from, hr_image_extent(&masks->shape), self->image, size, err));
    return set_plan(masks, append_map_op(find_plan(masks), binarize_row, nullptr, worker), err);
}

static hr_status decode_masks_process(const void *state, hr_sample *sample, hr_error *err)
{
    const decode_masks *self = state;
    hr_value *masks = &sample->values[self->masks];
    *masks = sample->values[self->encoded];
    const hr_bytes *encoded = masks->data;
    hr_extent size = hr_image_extent(&sample->values[self->image_slot].shape);
    size.frames = masks->shape.dims[0];
    if (self->boxes && size.frames != sample->values[self->box_slot].shape.dims[0])
        return hr_fail(err, HR_ERR_DATA, "%s: has %" PRId64 " masks for %" PRId64 " boxes",
                       self->from, size.frames, sample->values[self->box_slot].shape.dims[0]);
    if (size.frames > 0 && png_codec.recognise(encoded[0]))
        return decode_png_masks(self, masks, size, sample->worker, err);
    for (int64_t i = 0; i < size.frames; i++)
        HR_TRY(validate_mask(encoded[i], size, err), err, "%s: object %" PRId64, self->from, i);
    masks->shape.rank = 4;
    return set_plan(masks, create_mask_stack_op(encoded, size, sample->worker), err);
}

HR_DEFINE_STAGE(decode_masks, HR_STAGE_DECODE,
                "Turns polygons, RLE or PNG files into instance masks that follow an image.");
