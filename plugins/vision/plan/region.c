/* Ops that select pixels without changing them: crop, pad, flip and frame selection. */
#include "plan.h"

#include <headrace/numbers.h>

/* A region of the input, which may extend beyond its bounds. */
typedef struct {
    image_op op;
    int64_t x, y;
    hr_reals fill;
} region_op;

typedef struct {
    row_reader base;
    const uint8_t *fill_row; /* a row in the fill colour */
    size_t left_fill_size;   /* in bytes */
} fill_reader;

static void write_fill_pixel(const image_op *image, hr_reals fill, void *pixel)
{
    for (int64_t c = 0; c < image->channels; c++) {
        double number = get_channel_value(fill, c, 0);
        hr_number_put(image->dtype, pixel, (size_t)c,
                      hr_number_fits(image->dtype, number) ? number : 0);
    }
}

/* A constant image is one pixel, with strides of zero. */
static bool export_fill(const image_op *op, export_request request, hr_reals fill,
                        hr_image_view *view)
{
    alignas(double) uint8_t pixel[MAX_CHANNEL_COUNT * sizeof(double)];
    write_fill_pixel(op, fill, pixel);
    *view = (hr_image_view){.channel_stride = (int64_t)hr_dtype_size(op->dtype),
                            .height = request.region.height,
                            .width = request.region.width,
                            .channels = (int32_t)op->channels,
                            .dtype = op->dtype};
    return upload_bytes(request.builder, pixel, get_pixel_size(op), &view->address);
}

void *create_fill_row(const row_reader *self, hr_reals fill)
{
    const image_op *image = self->op;
    hr_worker *worker = self->request.worker;
    size_t size = get_row_size(self);
    uint8_t *row = worker->alloc(worker, size + ROW_SLACK);
    if (!row)
        return nullptr;
    write_fill_pixel(image, fill, row);
    for (size_t done = get_pixel_size(image); done < size; done *= 2)
        memcpy(row + done, row, HR_MIN(done, size - done));
    return row;
}

static hr_rect get_source_region(const image_op *op, hr_rect region)
{
    region.x += ((const region_op *)op)->x;
    region.y += ((const region_op *)op)->y;
    return region;
}

static hr_status open_crop(row_reader *self, hr_error *err)
{
    read_request requested = self->request;
    requested.region = get_source_region(self->op, requested.region);
    return open_op(self->op->input, requested, &self->input, err);
}

static const void *read_crop_row(row_reader *self, int64_t y, void *out)
{
    return read_row(self->input, y + ((const region_op *)self->op)->y, out);
}

static hr_status open_pad(row_reader *base, hr_error *err)
{
    fill_reader *self = (fill_reader *)base;
    self->fill_row = create_fill_row(base, ((const region_op *)base->op)->fill);
    HR_NEED(self->fill_row, err);
    hr_rect requested = get_source_region(base->op, base->request.region),
            visible = intersect_regions(requested, get_full_region(base->op->input));
    if (is_empty_region(visible))
        return HR_OK;
    int64_t left = visible.x - requested.x, right = requested.width - visible.width - left;
    self->left_fill_size =
        (size_t)(base->request.mirrored ? right : left) * get_pixel_size(base->op);
    return open_input(base, visible, base->request.mirrored, err);
}

static const void *read_pad_row(row_reader *base, int64_t y, void *out)
{
    const fill_reader *self = (const fill_reader *)base;
    y += ((const region_op *)base->op)->y;
    if (!base->input || y < 0 || y >= base->op->input->height)
        return self->fill_row;
    uint8_t *row = out;
    size_t end = self->left_fill_size + get_row_size(base->input);
    memcpy(row, self->fill_row, self->left_fill_size);
    copy_row(base->input, y, row + self->left_fill_size);
    memcpy(row + end, self->fill_row, get_row_size(base) - end);
    return out;
}

static bool export_crop(const image_op *op, export_request request, hr_image_view *view)
{
    return export_region(op->input, request, get_source_region(op, request.region), view);
}

static bool export_pad(const image_op *op, export_request request, hr_image_view *view)
{
    const hr_rect source = get_source_region(op, request.region);
    const hr_rect visible = intersect_regions(source, get_full_region(op->input));
    if (!export_fill(op, request, ((const region_op *)op)->fill, view))
        return false;
    hr_image_view input;
    return is_empty_region(visible) ||
           (export_region(op->input, request, visible, &input) &&
            append_paste(request.builder, input, visible.x - source.x, visible.y - source.y, view));
}

static const image_op_type crop_type = {sizeof(region_op), sizeof(row_reader), true,
                                        open_crop,         read_crop_row,      export_crop};
static const image_op_type pad_type = {sizeof(region_op), sizeof(fill_reader), true,
                                       open_pad,          read_pad_row,        export_pad};

static const image_op *append_region_op(const image_op *input, const image_op_type *type,
                                        hr_rect region, hr_reals fill, hr_worker *worker)
{
    if (input && region.width == input->width && region.height == input->height)
        return input;
    region_op *self = append_op(input, type, worker);
    if (self) {
        *self = (region_op){self->op, region.x, region.y, fill};
        self->op.width = region.width;
        self->op.height = region.height;
    }
    return (image_op *)self;
}

const image_op *append_crop_op(const image_op *input, hr_rect region, hr_worker *worker)
{
    return append_region_op(input, &crop_type, region, (hr_reals){0}, worker);
}

const image_op *append_pad_op(const image_op *input, hr_rect region, hr_reals fill,
                              hr_worker *worker)
{
    return append_region_op(input, &pad_type, region, fill, worker);
}

static const void *read_unchanged_row(row_reader *self, int64_t y, void *out)
{
    return read_row(self->input, y, out);
}

static hr_rect flip_region(const image_op *op, hr_rect region, bool vertical)
{
    if (vertical)
        region.y = op->height - region.y - region.height;
    else
        region.x = op->width - region.x - region.width;
    return region;
}

static hr_status open_horizontal_flip(row_reader *self, hr_error *err)
{
    return open_input(self, flip_region(self->op, self->request.region, false),
                      !self->request.mirrored, err);
}

static bool export_horizontal_flip(const image_op *op, export_request request, hr_image_view *view)
{
    if (!export_region(op->input, request, flip_region(op, request.region, false), view))
        return false;
    view->address += (uint64_t)((view->width - 1) * view->pixel_stride);
    view->pixel_stride = -view->pixel_stride;
    return true;
}

static bool export_vertical_flip(const image_op *op, export_request request, hr_image_view *view)
{
    if (!export_region(op->input, request, flip_region(op, request.region, true), view))
        return false;
    view->address += (uint64_t)((view->height - 1) * view->row_stride);
    view->row_stride = -view->row_stride;
    return true;
}

static hr_status open_vertical_flip(row_reader *self, hr_error *err)
{
    return open_input(self, flip_region(self->op, self->request.region, true),
                      self->request.mirrored, err);
}

static const void *read_vertical_flip_row(row_reader *self, int64_t y, void *out)
{
    return read_row(self->input, self->op->height - 1 - y, out);
}

const image_op *append_flip_op(const image_op *input, bool vertical, hr_worker *worker)
{
    static const image_op_type horizontal_flip = {
        sizeof(image_op),     sizeof(row_reader), true,
        open_horizontal_flip, read_unchanged_row, export_horizontal_flip};
    static const image_op_type vertical_flip = {
        sizeof(image_op),   sizeof(row_reader),     true,
        open_vertical_flip, read_vertical_flip_row, export_vertical_flip};
    return append_op(input, vertical ? &vertical_flip : &horizontal_flip, worker);
}

static hr_status open_frame_selection(row_reader *base, hr_error *err)
{
    fill_reader *self = (fill_reader *)base;
    read_request requested = base->request;
    requested.frame = base->op->frame_indices[requested.frame];
    if (requested.frame >= 0)
        return open_op(base->op->input, requested, &base->input, err);
    self->fill_row = create_fill_row(base, (hr_reals){0});
    HR_NEED(self->fill_row, err);
    return HR_OK;
}

static const void *read_frame_selection_row(row_reader *self, int64_t y, void *out)
{
    return self->input ? read_row(self->input, y, out) : ((fill_reader *)self)->fill_row;
}

static bool export_frame_selection(const image_op *op, export_request request, hr_image_view *view)
{
    request.frame = op->frame_indices[request.frame];
    return request.frame >= 0 ? export_op(op->input, request, view)
                              : export_fill(op, request, (hr_reals){}, view);
}

const image_op *append_frame_selection_op(const image_op *input, hr_ints frames, hr_worker *worker)
{
    static const image_op_type type = {
        sizeof(image_op),     sizeof(fill_reader),      true,
        open_frame_selection, read_frame_selection_row, export_frame_selection};
    image_op *self = append_op(input, &type, worker);
    int64_t *frame_indices = worker->alloc(worker, frames.count * sizeof *frame_indices);
    if (!self || !frame_indices)
        return nullptr;
    for (size_t i = 0; i < frames.count; i++)
        frame_indices[i] = frames.items[i];
    self->frames = (int64_t)frames.count;
    self->frame_indices = frame_indices;
    return self;
}
