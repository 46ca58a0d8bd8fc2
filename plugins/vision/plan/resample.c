/* Separable resizing, with a horizontal and a vertical pass of weighted sums. */
#include "plan.h"
#include "taps.h"

typedef struct {
    image_op op;
    hr_filter filter;
    bool vertical_first;
    affine to_source; /* all zeros for a resize */
} resample;

/* An input row of the vertical pass. */
typedef struct {
    int64_t y;
    const void *row;
} cached_row;

typedef struct {
    row_reader base;
    taps columns, rows;
    horizontal_kernel *horizontal;
    vertical_kernel *vertical;
    void *intermediate_row; /* the vertical pass's output, if it is first */

    /* A ring buffer with one slot for each tap: row y is in slot y % rows.count. */
    cached_row *cached;
    uint8_t *buffer;
    size_t slot_size;
    const void **tap_rows;
} resample_reader;

/* Computes the taps of the requested region, and the `source` region that they read. */
static hr_status make_region_taps(const resample *self, read_request request, taps *columns,
                                  taps *rows, hr_rect *source, hr_error *err)
{
    const image_op *input = self->op.input;
    const hr_rect region = request.region;
    const bool is_fixed_point = input->dtype == HR_UINT8;
    const axis horizontal = {self->filter,   input->width,       self->op.width,
                             region.x,       region.width,       request.mirrored,
                             is_fixed_point, self->to_source.xx, self->to_source.x0};
    const axis vertical = {self->filter,   input->height,      self->op.height,
                           region.y,       region.height,      false,
                           is_fixed_point, self->to_source.yy, self->to_source.y0};
    input_range x, y;
    HR_PASS(make_taps(&horizontal, columns, &x, request.worker, err));
    HR_PASS(make_taps(&vertical, rows, &y, request.worker, err));
    *source = (hr_rect){x.start, y.start, x.length, y.length};
    return HR_OK;
}

/* At a large reduction two taps skip most rows, which `rows_read` lets the decoder skip too. */
static hr_status open_source(resample_reader *self, hr_rect region, hr_error *err)
{
    row_reader *base = &self->base;
    const taps *rows = &self->rows;
    read_request requested = {base->request.frame, region, false, base->request.worker};
    if (region.height > rows->outputs * (rows->count + 1)) {
        bool *read = requested.worker->alloc(requested.worker, (size_t)region.height);
        HR_NEED(read, err);
        requested.rows_read = memset(read, false, (size_t)region.height);
        for (int64_t i = 0; i < rows->outputs; i++)
            memset(read + rows->first[i], true, (size_t)rows->count);
    }
    return open_op(base->op->input, requested, &base->input, err);
}

static hr_status open_resample(row_reader *base, hr_error *err)
{
    resample_reader *self = (resample_reader *)base;
    const resample *image = (const resample *)base->op;
    const image_op *input = base->op->input;
    hr_worker *worker = base->request.worker;
    const bool bytes = input->dtype == HR_UINT8;
    hr_rect source;
    HR_PASS(make_region_taps(image, base->request, &self->columns, &self->rows, &source, err));
    HR_PASS(open_source(self, source, err));

    const kernels *kernel_table = base->kernels;
    const bool wide = bytes && has_two_taps(image->filter);
    self->horizontal = wide    ? kernel_table->horizontal_wide
                       : bytes ? kernel_table->horizontal_uint8
                               : kernel_table->horizontal_float;
    self->vertical = wide    ? kernel_table->vertical_wide
                     : bytes ? kernel_table->vertical_uint8
                             : kernel_table->vertical_float;
    self->intermediate_row =
        worker->alloc(worker, get_row_size(base->input) * (wide ? 2 : 1) + ROW_SLACK);

    size_t slot_count = (size_t)self->rows.count;
    self->slot_size = (get_row_size(image->vertical_first ? base->input : base) + 63) / 64 * 64;
    self->buffer = worker->alloc(worker, slot_count * self->slot_size + ROW_SLACK);
    self->cached = worker->alloc(worker, slot_count * sizeof *self->cached);
    self->tap_rows = worker->alloc(worker, slot_count * sizeof *self->tap_rows);
    HR_NEED(self->intermediate_row && self->buffer && self->cached && self->tap_rows, err);
    for (size_t i = 0; i < slot_count; i++)
        self->cached[i].y = -1;
    return HR_OK;
}

static const void *read_resample_row(row_reader *base, int64_t y, void *out)
{
    resample_reader *self = (resample_reader *)base;
    const bool vertical_first = ((const resample *)base->op)->vertical_first;
    const int64_t index = y - base->request.region.y, channels = base->op->channels;
    const int32_t count = self->rows.count, first = self->rows.first[index];
    row_reader *input = base->input;

    for (int32_t k = 0, slot = first % count; k < count; k++) {
        int64_t source = input->request.region.y + first + k;
        cached_row *cached = &self->cached[slot];
        if (cached->y != source) {
            void *buffer = self->buffer + (size_t)slot * self->slot_size;
            *cached =
                (cached_row){source, vertical_first ? read_row(input, source, buffer) : buffer};
            if (!vertical_first)
                self->horizontal(buffer, read_input_row(base, source), &self->columns, channels);
        }
        self->tap_rows[k] = cached->row;
        slot = slot + 1 < count ? slot + 1 : 0;
    }

    const void *weights =
        (const uint8_t *)self->rows.weights + (size_t)index * self->rows.weights_size;
    if (vertical_first) {
        self->vertical(self->intermediate_row, self->tap_rows, weights, count,
                       get_row_element_count(input));
        self->horizontal(out, self->intermediate_row, &self->columns, channels);
    } else {
        self->vertical(out, self->tap_rows, weights, count, get_row_element_count(base));
    }
    return out;
}

static bool export_pass(hr_image_builder *builder, const taps *pass_taps, bool is_vertical,
                        hr_dtype dtype, hr_image_view *view)
{
    hr_image_op pass = {is_vertical ? HR_IMAGE_RESAMPLE_Y : HR_IMAGE_RESAMPLE_X,
                        {*view},
                        *view,
                        .params.taps = {.count = pass_taps->count,
                                        .weights_size = (int32_t)pass_taps->weights_size}};
    *(is_vertical ? &pass.output.height : &pass.output.width) = pass_taps->outputs;
    pass.output.dtype = dtype;
    const size_t output_count = (size_t)pass_taps->outputs;
    return upload_bytes(builder, pass_taps->first, output_count * sizeof *pass_taps->first,
                        &pass.params.taps.first) &&
           upload_bytes(builder, pass_taps->weights, output_count * pass_taps->weights_size,
                        &pass.params.taps.weights) &&
           builder->append_op(builder, &pass, view);
}

static bool export_resample(const image_op *op, export_request request, hr_image_view *view)
{
    const resample *self = (const resample *)op;
    hr_image_builder *builder = request.builder;
    const read_request unmirrored = {request.frame, request.region, false, builder->worker};
    const bool is_vertical = self->vertical_first;
    const bool is_wide = op->dtype == HR_UINT8 && has_two_taps(self->filter);
    taps columns, rows;
    hr_rect source;
    hr_error ignored;
    return make_region_taps(self, unmirrored, &columns, &rows, &source, &ignored) == HR_OK &&
           export_region(op->input, request, source, view) &&
           export_pass(builder, is_vertical ? &rows : &columns, is_vertical,
                       is_wide ? HR_INT16 : op->dtype, view) &&
           export_pass(builder, is_vertical ? &columns : &rows, !is_vertical, op->dtype, view);
}

static bool is_vertical_pass_first(const image_op *input, int64_t height, int64_t width,
                                   hr_filter filter)
{
    int64_t removed_row_count = input->height - height, removed_column_count = input->width - width;
    /* The horizontal pass costs more, so it runs where there are fewer rows. */
    if (input->dtype != HR_UINT8)
        return removed_row_count > 0;
    /* Pillow rounds and clamps between its passes, so the order matters. This is Pillow 13's. */
    return has_two_taps(filter) ||
           (removed_row_count > 0 && removed_row_count > 2 * removed_column_count);
}

static const image_op *append_resample_op(const image_op *input, int64_t height, int64_t width,
                                          hr_filter filter, affine to_source, hr_worker *worker)
{
    static const image_op_type type = {sizeof(resample), sizeof(resample_reader), true,
                                       open_resample,    read_resample_row,       export_resample};
    resample *self = append_op(input, &type, worker);
    if (self) {
        *self = (resample){self->op, filter, is_vertical_pass_first(input, height, width, filter),
                           to_source};
        self->op.height = height;
        self->op.width = width;
    }
    return (image_op *)self;
}

const image_op *append_resize_op(const image_op *input, int64_t height, int64_t width,
                                 hr_filter filter, hr_worker *worker)
{
    if (!input || (height == input->height && width == input->width))
        return input;
    if (filter == HR_FILTER_NEAREST)
        return append_nearest_resize_op(input, height, width, worker);
    return append_resample_op(input, height, width, filter, (affine){}, worker);
}

const image_op *append_rescale_op(const image_op *input, int64_t height, int64_t width,
                                  affine to_source, hr_worker *worker)
{
    return append_resample_op(input, height, width, HR_FILTER_BILINEAR, to_source, worker);
}
