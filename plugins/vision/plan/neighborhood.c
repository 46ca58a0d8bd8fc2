/* The op of hr_vision.map_neighborhood. It requests its region with a margin, and keeps the rows of
 * one window in a ring buffer. */
#include "filters.h"

typedef struct {
    image_op op;
    hr_neighborhood operation;
} neighborhood_op;

typedef struct {
    row_reader base;
    hr_window window;
    const void **rows;
    /* Input row y is in slot y % slot_count, since a window's rows lie in one such range. */
    uint8_t *slots;
    int64_t *slot_rows, slot_count;
    size_t slot_size;
} neighborhood_reader;

/* Returns the index in [0, length) whose pixel stands for `index`. */
static int64_t resolve_border(int64_t index, int64_t length, hr_border border)
{
    if (border == HR_BORDER_REPLICATE || length == 1)
        return HR_MIN(HR_MAX(index, 0), length - 1);
    while (index < 0 || index >= length)
        index = index < 0 ? -index : 2 * (length - 1) - index;
    return index;
}

static hr_status open_neighborhood(row_reader *base, hr_error *err)
{
    neighborhood_reader *self = (neighborhood_reader *)base;
    const image_op *image = base->op;
    const hr_neighborhood *operation = &((const neighborhood_op *)image)->operation;
    const hr_rect region = base->request.region;
    const hr_rect padded = {region.x - operation->radius_x, region.y - operation->radius_y,
                            region.width + 2 * operation->radius_x,
                            region.height + 2 * operation->radius_y};
    HR_PASS(open_input(base, intersect_regions(padded, get_full_region(image)), false, err));

    hr_worker *worker = base->request.worker;
    self->slot_count = 2 * operation->radius_y + 1;
    self->slot_size = (size_t)padded.width * get_pixel_size(image);
    self->slots = worker->alloc(worker, (size_t)self->slot_count * self->slot_size + ROW_SLACK);
    self->slot_rows = worker->alloc(worker, (size_t)self->slot_count * sizeof *self->slot_rows);
    self->rows = worker->alloc(worker, (size_t)self->slot_count * sizeof *self->rows);
    self->window = (hr_window){
        .rows = self->rows,
        .scratch = worker->alloc(worker, (size_t)(padded.width * image->channels) * sizeof(double)),
        .x = region.x,
        .width = region.width,
        .radius_x = operation->radius_x,
        .radius_y = operation->radius_y,
        .channels = image->channels,
        .dtype = image->dtype};
    HR_NEED(self->slots && self->slot_rows && self->rows && self->window.scratch, err);
    for (int64_t i = 0; i < self->slot_count; i++)
        self->slot_rows[i] = -1;
    return HR_OK;
}

/* Reads input row `y` into `slot`, and adds the columns beyond the image's border. */
static void load_row(neighborhood_reader *self, int64_t y, hr_border border, uint8_t *slot)
{
    const image_op *image = self->base.op;
    row_reader *input = self->base.input;
    const int64_t pixel_size = (int64_t)get_pixel_size(image);
    const int64_t start = self->window.x - self->window.radius_x;
    const int64_t end = self->window.x + self->window.width + self->window.radius_x;
    copy_row(input, y, slot + (input->request.region.x - start) * pixel_size);
    for (int64_t x = start; x < end; x++) {
        if (x >= 0 && x < image->width) {
            x = image->width - 1;
            continue;
        }
        memcpy(slot + (x - start) * pixel_size,
               slot + (resolve_border(x, image->width, border) - start) * pixel_size,
               (size_t)pixel_size);
    }
}

static const void *read_neighborhood_row(row_reader *base, int64_t y, void *out)
{
    neighborhood_reader *self = (neighborhood_reader *)base;
    const hr_neighborhood *operation = &((const neighborhood_op *)base->op)->operation;
    for (int64_t i = 0; i < self->slot_count; i++) {
        const int64_t source =
            resolve_border(y - operation->radius_y + i, base->op->height, operation->border);
        const uint32_t index = (uint32_t)source % (uint32_t)self->slot_count;
        uint8_t *slot = self->slots + index * self->slot_size;
        if (self->slot_rows[index] != source)
            load_row(self, source, operation->border, slot);
        self->slot_rows[index] = source;
        self->rows[i] = slot;
    }
    self->window.y = y;
    operation->function(operation->user, &self->window, out);
    return out;
}

const image_op *append_neighborhood_op(const image_op *input, hr_neighborhood operation,
                                       hr_worker *worker)
{
    static const image_op_type type = {sizeof(neighborhood_op), sizeof(neighborhood_reader), false,
                                       open_neighborhood, read_neighborhood_row};
    neighborhood_op *self = append_op(input, &type, worker);
    if (self)
        self->operation = operation;
    return (image_op *)self;
}
