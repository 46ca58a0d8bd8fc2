/* Operations that interpolate between an image and a grey or blurred base image, or extrapolate. */
#include "operations.h"

typedef struct {
    image_op op;
    float factor;
} enhancement;

typedef struct {
    row_reader base;
    uint8_t *base_image; /* one row */
    const void **rows;   /* for sharpness: of the region, with a margin of one pixel */
} enhance_reader;

static hr_status open_with_base_row(row_reader *base, hr_rect region, hr_error *err)
{
    enhance_reader *self = (enhance_reader *)base;
    HR_PASS(open_input(base, region, false, err));
    self->base_image = base->request.worker->alloc(base->request.worker, get_row_size(base->input));
    HR_NEED(self->base_image, err);
    return HR_OK;
}

static const void *apply_enhancement(row_reader *base, const uint8_t *row,
                                     const uint8_t *base_image, void *out)
{
    base->kernels->enhance_row(out, row, base_image, get_row_size(base),
                               ((const enhancement *)base->op)->factor);
    return out;
}

static const image_op *append_enhance_op(const image_op *input, const image_op_type *type,
                                         float factor, hr_worker *worker)
{
    enhancement *self = append_op(input, type, worker);
    if (self)
        self->factor = factor;
    return (image_op *)self;
}

static hr_status open_color(row_reader *base, hr_error *err)
{
    return open_with_base_row(base, base->request.region, err);
}

static const void *read_color_row(row_reader *base, int64_t y, void *out)
{
    uint8_t *grey = ((enhance_reader *)base)->base_image;
    const uint8_t *row = read_input_row(base, y);
    base->kernels->compute_luma(grey, row, (size_t)base->request.region.width);
    return apply_enhancement(base, row, grey, out);
}

const image_op *append_color_op(const image_op *input, float factor, hr_worker *worker)
{
    static const image_op_type type = {sizeof(enhancement), sizeof(enhance_reader), false,
                                       open_color, read_color_row};
    return input && input->channels == 1 ? input : append_enhance_op(input, &type, factor, worker);
}

static hr_status open_sharpness(row_reader *base, hr_error *err)
{
    enhance_reader *self = (enhance_reader *)base;
    hr_rect region = base->request.region;
    hr_rect around = {region.x - 1, region.y - 1, region.width + 2, region.height + 2};
    HR_PASS(open_with_base_row(base, intersect_regions(around, get_full_region(base->op)), err));
    self->rows = read_all_rows(base->input);
    HR_NEED(self->rows, err);
    return HR_OK;
}

/* The image's border pixels are unchanged. */
static const void *read_sharpness_row(row_reader *base, int64_t y, void *out)
{
    const enhance_reader *self = (const enhance_reader *)base;
    const hr_rect around = base->input->request.region;
    const size_t channels = (size_t)base->op->channels, size = get_row_size(base->input);
    const size_t start = (size_t)(base->request.region.x - around.x) * channels;
    const void *const *rows = self->rows + (y - around.y);
    const uint8_t *row = *rows;
    if (y == 0 || y == base->op->height - 1)
        return row + start;
    memcpy(self->base_image, row, size);
    base->kernels->smooth_row(self->base_image, (const uint8_t *[]){rows[-1], row, rows[1]}, size,
                              channels);
    return apply_enhancement(base, row + start, self->base_image + start, out);
}

const image_op *append_sharpness_op(const image_op *input, float factor, hr_worker *worker)
{
    static const image_op_type type = {sizeof(enhancement), sizeof(enhance_reader), false,
                                       open_sharpness, read_sharpness_row};
    return append_enhance_op(input, &type, factor, worker);
}
