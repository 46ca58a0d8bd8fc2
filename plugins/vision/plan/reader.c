/* Creates ops, and opens readers for them. */
#include "plan.h"

void *create_source_op(const image_op_type *type, hr_dtype dtype, hr_extent extent,
                       int64_t channels, hr_worker *worker)
{
    image_op *self = worker->alloc(worker, type->op_size);
    if (!self)
        return nullptr;
    memset(self, 0, type->op_size);
    *self = (image_op){type, nullptr, dtype, extent.frames, extent.height, extent.width, channels};
    return self;
}

void *append_op(const image_op *input, const image_op_type *type, hr_worker *worker)
{
    if (!input)
        return nullptr;
    hr_extent extent = {input->frames, input->height, input->width};
    image_op *self = create_source_op(type, input->dtype, extent, input->channels, worker);
    if (self)
        self->input = input;
    return self;
}

/* A mirrored request is forwarded to where it costs least: a resampling, which only reverses its
 * taps, or the source. This op is inserted after the first op that does not support mirroring. */
static hr_status open_reverse(row_reader *self, hr_error *err)
{
    return open_input(self, self->request.region, false, err);
}

static const void *read_reversed_row(row_reader *self, int64_t y, void *out)
{
    self->kernels->reverse_pixels(out, read_input_row(self, y), (size_t)self->request.region.width,
                                  get_pixel_size(self->op));
    return out;
}

static const image_op_type reverse_type = {sizeof(image_op), sizeof(row_reader), true, open_reverse,
                                           read_reversed_row};

hr_status open_op(const image_op *image, read_request requested, row_reader **opened, hr_error *err)
{
    hr_worker *worker = requested.worker;
    if (requested.mirrored && !image->type->supports_mirroring) {
        image = append_op(image, &reverse_type, worker);
        HR_NEED(image, err);
    }
    row_reader *self = worker->alloc(worker, image->type->reader_size);
    HR_NEED(self, err);
    memset(self, 0, image->type->reader_size);
    *self = (row_reader){image, requested, select_kernels()};
    self->row_buffer = worker->alloc(worker, get_row_size(self) + ROW_SLACK);
    HR_NEED(self->row_buffer, err);
    *opened = self;
    return image->type->open(self, err);
}

hr_status open_input(row_reader *self, hr_rect region, bool mirrored, hr_error *err)
{
    read_request requested = {self->request.frame, region, mirrored, self->request.worker};
    return open_op(self->op->input, requested, &self->input, err);
}

hr_status open_input_with_same_request(row_reader *self, hr_error *err)
{
    return open_op(self->op->input, self->request, &self->input, err);
}

const void **read_all_rows(row_reader *self)
{
    hr_worker *worker = self->request.worker;
    size_t height = (size_t)self->request.region.height, size = get_row_size(self);
    const void **rows = worker->alloc(worker, height * sizeof *rows);
    uint8_t *buffer = worker->alloc(worker, height * size + ROW_SLACK);
    if (!rows || !buffer)
        return nullptr;
    for (size_t i = 0; i < height; i++)
        rows[i] = read_row(self, self->request.region.y + (int64_t)i, buffer + i * size);
    return rows;
}
