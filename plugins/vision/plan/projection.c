#include "projection.h"

/* The reader's buffer holds the visible part of the input, with a border of one pixel on each
 * side, and below that two rows that start with two pixels of the fill. */
constexpr int64_t BORDER = 1;
constexpr int64_t FILL_SIDE = 2;

typedef struct {
    image_op op;
    projection_options options;
} projection;

typedef struct {
    row_reader base;
    const uint8_t *fill_row;
    projected_line line;
    sample_points points;
    int32_t *indices;
    uint32_t *fractions;
} projection_reader;

static double get_w(const projective *map, double x, double y)
{
    return map->m[2][0] * x + map->m[2][1] * y + map->m[2][2];
}

/* Returns a region of the input that holds all pixels that `region` of the result reads. */
static hr_rect get_source_region(const projection *self, hr_rect region)
{
    constexpr double margin = 2; /* for the filter, and for rounding */
    const projective *map = &self->options.to_source;
    const hr_rect full_region = get_full_region(self->op.input);
    double left = INFINITY, top = INFINITY, right = -INFINITY, bottom = -INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        double x = (double)(region.x + (corner & 1) * (region.width - 1)) + 0.5;
        double y = (double)(region.y + (corner >> 1) * (region.height - 1)) + 0.5;
        if (!(get_w(map, x, y) > 0x1p-20)) /* the region reaches the horizon */
            return full_region;
        project_point(map, &x, &y);
        left = fmin(left, x), right = fmax(right, x);
        top = fmin(top, y), bottom = fmax(bottom, y);
    }
    left = fmax(left - margin, 0), right = fmin(right + margin, (double)full_region.width);
    top = fmax(top - margin, 0), bottom = fmin(bottom + margin, (double)full_region.height);
    if (!(left < right && top < bottom))
        return (hr_rect){};
    return (hr_rect){(int64_t)left, (int64_t)top, (int64_t)ceil(right) - (int64_t)left,
                     (int64_t)ceil(bottom) - (int64_t)top};
}

static void read_bordered_source(row_reader *input, const uint8_t *fill_pixel, uint8_t *buffer)
{
    const hr_rect source = input->request.region;
    const size_t pixel_size = get_pixel_size(input->op), row_size = get_row_size(input);
    const size_t stride = row_size + 2 * BORDER * pixel_size;
    uint8_t *row = buffer + stride;
    for (int64_t y = source.y; y < source.y + source.height; y++, row += stride) {
        copy_row(input, y, row + pixel_size);
        memcpy(row, row + pixel_size, pixel_size);
        memcpy(row + pixel_size + row_size, row + row_size, pixel_size);
    }
    memcpy(buffer, buffer + stride, stride);
    memcpy(row, row - stride, stride);
    for (size_t y = 1; y <= FILL_SIDE; y++)
        for (size_t x = 0; x < FILL_SIDE; x++)
            memcpy(row + y * stride + x * pixel_size, fill_pixel, pixel_size);
}

static hr_status open_projection(row_reader *base, hr_error *err)
{
    projection_reader *self = (projection_reader *)base;
    const projection *image = (const projection *)base->op;
    hr_worker *worker = base->request.worker;
    const hr_rect region = base->request.region, source = get_source_region(image, region);
    HR_NEED(self->fill_row = create_fill_row(base, image->options.fill), err);
    if (is_empty_region(source))
        return HR_OK;
    const int64_t stride = source.width + 2 * BORDER, height = source.height + 2 * BORDER;
    const int64_t pixel_count = stride * (height + FILL_SIDE);
    if (pixel_count > INT32_MAX)
        return hr_fail(err, HR_ERR_DATA,
                       "a warp reads %" PRId64 " x %" PRId64 " pixels, more than 2^31",
                       source.width, source.height);
    HR_PASS(open_input(base, source, false, err));
    uint8_t *buffer =
        worker->alloc(worker, (size_t)pixel_count * get_pixel_size(base->op) + ROW_SLACK);
    self->indices = worker->alloc(worker, (size_t)region.width * sizeof *self->indices);
    self->fractions = worker->alloc(worker, (size_t)region.width * sizeof *self->fractions);
    HR_NEED(buffer && self->indices && self->fractions, err);
    read_bordered_source(base->input, self->fill_row, buffer);

    const projective *map = &image->options.to_source;
    self->line = (projected_line){
        .first_column = (double)region.x + 0.5,
        .dx = map->m[0][0],
        .dy = map->m[1][0],
        .dw = map->m[2][0],
        .width = (double)base->op->input->width,
        .height = (double)base->op->input->height,
        .shift = image->options.filter == HR_FILTER_NEAREST ? BORDER : BORDER - 0.5,
        .origin_x = (int32_t)source.x,
        .origin_y = (int32_t)source.y,
        .fill_y = (int32_t)(source.y + height),
        .stride = (int32_t)stride,
    };
    self->points = (sample_points){buffer, (size_t)stride, self->indices, self->fractions,
                                   (size_t)region.width};
    return HR_OK;
}

static const void *read_projection_row(row_reader *base, int64_t y, void *out)
{
    const projection_reader *self = (const projection_reader *)base;
    if (!base->input)
        return self->fill_row;
    const projection_options *options = &((const projection *)base->op)->options;
    const projective *map = &options->to_source;
    const double centre_y = (double)y + 0.5;
    projected_line line = self->line;
    line.x = map->m[0][1] * centre_y + map->m[0][2];
    line.y = map->m[1][1] * centre_y + map->m[1][2];
    line.w = map->m[2][1] * centre_y + map->m[2][2];

    const kernels *kernel_table = base->kernels;
    const size_t channels = (size_t)base->op->channels;
    kernel_table->locate_points(self->indices, self->fractions, &line, (int32_t)self->points.count);
    if (options->filter == HR_FILTER_NEAREST)
        kernel_table->gather_points(out, &self->points, get_pixel_size(base->op));
    else if (base->op->dtype == HR_UINT8)
        kernel_table->interpolate_points_uint8(out, &self->points, channels);
    else
        kernel_table->interpolate_points_float(out, &self->points, channels);
    return out;
}

/* Sets `first` and returns the count of the outputs whose centres map into `input_count` pixels. */
static int64_t find_visible_range(double step, double origin, int64_t output_count,
                                  int64_t input_count, int64_t *first)
{
    int64_t end = output_count;
    for (*first = 0; *first < end && step * ((double)*first + 0.5) + origin < 0;)
        ++*first;
    while (*first < end && step * ((double)end - 0.5) + origin >= (double)input_count)
        end--;
    return end - *first;
}

/* A warp that only scales and shifts is separable: it is a resampling of the visible region, which
 * needs no copy of the input, and which a device can compute. Returns false if none is visible. */
static bool append_separable_ops(const image_op **plan, affine map, projection_options options,
                                 hr_worker *worker)
{
    const hr_extent size = options.size;
    hr_rect visible;
    visible.width = find_visible_range(map.xx, map.x0, size.width, (*plan)->width, &visible.x);
    visible.height = find_visible_range(map.yy, map.y0, size.height, (*plan)->height, &visible.y);
    if (is_empty_region(visible))
        return false;
    map.x0 += map.xx * (double)visible.x;
    map.y0 += map.yy * (double)visible.y;
    *plan = append_pad_op(append_rescale_op(*plan, visible.height, visible.width, map, worker),
                          (hr_rect){-visible.x, -visible.y, size.width, size.height}, options.fill,
                          worker);
    return true;
}

const image_op *append_projection_op(const image_op *input, projection_options options,
                                     hr_worker *worker)
{
    static const image_op_type type = {sizeof(projection), sizeof(projection_reader), false,
                                       open_projection, read_projection_row};
    double (*m)[3] = options.to_source.m;
    const affine map = {m[0][0], m[0][1], m[0][2], m[1][0], m[1][1], m[1][2]};
    const bool is_affine = m[2][0] == 0 && m[2][1] == 0 && m[2][2] == 1;
    const bool is_separable = is_affine && map.xy == 0 && map.yx == 0 && map.xx > 0 && map.yy > 0;
    if (options.filter == HR_FILTER_NEAREST && is_affine && !is_separable)
        options.to_source = make_projective(round_affine(map));
    if (input && options.filter != HR_FILTER_NEAREST && is_separable &&
        append_separable_ops(&input, map, options, worker))
        return input;
    projection *self = append_op(input, &type, worker);
    if (self) {
        self->options = options;
        self->op.height = options.size.height;
        self->op.width = options.size.width;
    }
    return (image_op *)self;
}
