/* Nearest-neighbour resizing and warping, for any element type. */
#include "plan.h"

typedef struct {
    row_reader base;
    size_t *offsets; /* of each column's pixel in a row of its input */
} nearest_reader;

typedef struct {
    image_op op;
    affine to_source;
    hr_reals fill;
} warp;

typedef struct {
    row_reader base;
    const uint8_t *fill_row;
    const void **rows;
} warp_reader;

/* A memcpy of constant size is inlined. */
static inline void copy_pixel(uint8_t *out, const uint8_t *in, size_t size)
{
    switch (size) {
    case 1: *out = *in; break;
    case 3: memcpy(out, in, 3); break;
    case 4: memcpy(out, in, 4); break;
    case 12: memcpy(out, in, 12); break;
    default: memcpy(out, in, size); break;
    }
}

/* Computes in float32, as TensorFlow does, which matters for a centre on a pixel boundary. */
static int64_t get_nearest_input(int64_t output, int64_t outputs, int64_t inputs)
{
    int64_t input = (int64_t)(((float)output + 0.5f) * ((float)inputs / (float)outputs));
    return HR_MIN(input, inputs - 1);
}

/* Returns the region of the input that `region` of `image` reads. */
static hr_rect get_nearest_source(const image_op *image, hr_rect region)
{
    const image_op *input = image->input;
    const int64_t right = region.x + region.width - 1, bottom = region.y + region.height - 1;
    hr_rect source = {get_nearest_input(region.x, image->width, input->width),
                      get_nearest_input(region.y, image->height, input->height)};
    source.width = get_nearest_input(right, image->width, input->width) - source.x + 1;
    source.height = get_nearest_input(bottom, image->height, input->height) - source.y + 1;
    return source;
}

static hr_status open_nearest(row_reader *base, hr_error *err)
{
    nearest_reader *self = (nearest_reader *)base;
    const image_op *image = base->op, *input = image->input;
    const hr_rect region = base->request.region, source = get_nearest_source(image, region);
    const int64_t right = region.x + region.width - 1;

    hr_worker *worker = base->request.worker;
    self->offsets = worker->alloc(worker, (size_t)region.width * sizeof *self->offsets);
    HR_NEED(self->offsets, err);
    for (int64_t i = 0; i < region.width; i++) {
        int64_t x = base->request.mirrored ? right - i : region.x + i;
        self->offsets[i] = (size_t)(get_nearest_input(x, image->width, input->width) - source.x) *
                           get_pixel_size(image);
    }
    return open_input(base, source, false, err);
}

static const void *read_nearest_row(row_reader *base, int64_t y, void *out)
{
    const size_t *offsets = ((nearest_reader *)base)->offsets;
    const image_op *image = base->op;
    const uint8_t *in =
        read_input_row(base, get_nearest_input(y, image->height, image->input->height));
    const size_t size = get_pixel_size(image), width = (size_t)base->request.region.width;
    /* Most rows of an object's mask are empty. */
    if (size == 1 && memcmp(in, in + 1, get_row_size(base->input) - 1) == 0)
        return memset(out, *in, width);
    for (size_t x = 0; x < width; x++)
        copy_pixel((uint8_t *)out + x * size, in + offsets[x], size);
    return out;
}

/* Uploads the input index of outputs start ... start + count - 1, relative to that of the first. */
static bool upload_indices(hr_image_builder *builder, int64_t start, int64_t count, int64_t outputs,
                           int64_t inputs, uint64_t *address)
{
    const size_t size = (size_t)count * sizeof(int32_t);
    const int64_t first = get_nearest_input(start, outputs, inputs);
    int32_t *indices = builder->worker->alloc(builder->worker, size);
    for (int64_t i = 0; indices && i < count; i++)
        indices[i] = (int32_t)(get_nearest_input(start + i, outputs, inputs) - first);
    return indices && upload_bytes(builder, indices, size, address);
}

static bool export_nearest(const image_op *op, export_request request, hr_image_view *view)
{
    const hr_rect region = request.region;
    hr_image_builder *builder = request.builder;
    hr_image_op gather = {HR_IMAGE_GATHER, .output = {.height = region.height,
                                                      .width = region.width,
                                                      .channels = (int32_t)op->channels,
                                                      .dtype = op->dtype}};
    return export_region(op->input, request, get_nearest_source(op, region), &gather.inputs[0]) &&
           upload_indices(builder, region.x, region.width, op->width, op->input->width,
                          &gather.params.gather.columns) &&
           upload_indices(builder, region.y, region.height, op->height, op->input->height,
                          &gather.params.gather.rows) &&
           builder->append_op(builder, &gather, view);
}

const image_op *append_nearest_resize_op(const image_op *input, int64_t height, int64_t width,
                                         hr_worker *worker)
{
    static const image_op_type type = {sizeof(image_op), sizeof(nearest_reader), true,
                                       open_nearest,     read_nearest_row,       export_nearest};
    image_op *self = append_op(input, &type, worker);
    if (self) {
        self->height = height;
        self->width = width;
    }
    return self;
}

typedef struct {
    double x, y;
} point;

static inline point get_source_point(const affine *map, int64_t column, int64_t row)
{
    double x = (double)column + 0.5, y = (double)row + 0.5;
    return (point){map->xx * x + (map->xy * y + map->x0), map->yx * x + (map->yy * y + map->y0)};
}

static hr_status open_warp(row_reader *base, hr_error *err)
{
    warp_reader *self = (warp_reader *)base;
    const warp *image = (const warp *)base->op;
    self->fill_row = create_fill_row(base, image->fill);
    HR_NEED(self->fill_row, err);

    hr_rect region = base->request.region;
    point low = {INFINITY, INFINITY}, high = {-INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        point at = get_source_point(&image->to_source, region.x + (corner & 1) * (region.width - 1),
                                    region.y + (corner >> 1) * (region.height - 1));
        low = (point){fmin(low.x, floor(at.x)), fmin(low.y, floor(at.y))};
        high = (point){fmax(high.x, floor(at.x)), fmax(high.y, floor(at.y))};
    }
    hr_rect reach = {(int64_t)low.x, (int64_t)low.y, (int64_t)(high.x - low.x) + 1,
                     (int64_t)(high.y - low.y) + 1};
    hr_rect source = intersect_regions(reach, get_full_region(base->op->input));
    if (is_empty_region(source))
        return HR_OK;
    HR_PASS(open_input(base, source, false, err));
    self->rows = read_all_rows(base->input);
    HR_NEED(self->rows, err);
    return HR_OK;
}

static const void *read_warp_row(row_reader *base, int64_t y, void *out)
{
    const warp_reader self = *(warp_reader *)base;
    if (!base->input)
        return self.fill_row;
    const affine map = ((const warp *)base->op)->to_source;
    const hr_rect region = base->request.region, source = base->input->request.region;
    const double width = (double)base->op->input->width, height = (double)base->op->input->height;
    const size_t size = get_pixel_size(base->op);
    for (int64_t i = 0; i < region.width; i++) {
        point at = get_source_point(&map, region.x + i, y);
        const uint8_t *pixel = self.fill_row;
        if (at.x >= 0 && at.x < width && at.y >= 0 && at.y < height)
            pixel = (const uint8_t *)self.rows[(int64_t)at.y - source.y] +
                    (size_t)((int64_t)at.x - source.x) * size;
        copy_pixel((uint8_t *)out + (size_t)i * size, pixel, size);
    }
    return out;
}

/* Only a transposition, which EXIF orientations need, is exported. */
static bool export_warp(const image_op *op, export_request request, hr_image_view *view)
{
    const affine map = ((const warp *)op)->to_source;
    const hr_rect region = request.region;
    hr_image_view input;
    if (map.xx != 0 || map.xy != 1 || map.x0 != 0 || map.yx != 1 || map.yy != 0 || map.y0 != 0 ||
        op->width != op->input->height || op->height != op->input->width ||
        !export_region(op->input, request,
                       (hr_rect){region.y, region.x, region.height, region.width}, &input))
        return false;
    *view = input;
    view->height = input.width;
    view->width = input.height;
    view->row_stride = input.pixel_stride;
    view->pixel_stride = input.row_stride;
    return true;
}

const image_op *append_warp_op(const image_op *input, int64_t height, int64_t width,
                               affine to_source, hr_reals fill, hr_worker *worker)
{
    static const image_op_type type = {sizeof(warp), sizeof(warp_reader), false,
                                       open_warp,    read_warp_row,       export_warp};
    warp *self = append_op(input, &type, worker);
    if (self) {
        *self = (warp){self->op, to_source, fill};
        self->op.height = height;
        self->op.width = width;
    }
    return (image_op *)self;
}
