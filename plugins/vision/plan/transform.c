/* Rotation, shear and translation, sampled as in Pillow's Image.transform. */
#include "plan.h"

enum { BORDER = 2 }; /* how far a filter reaches beyond the image */

typedef struct {
    image_op op;
    affine to_source;
    const sampling *options;
} transform;

typedef struct {
    row_reader base;
    const uint8_t *fill_row;
    const uint8_t *pixels; /* the frame, with its outermost pixels repeated as a border */
    size_t stride;
} transform_reader;

void prepare_sampling(sampling *self)
{
    for (int phase = 0; phase < PHASES; phase++) {
        double t = (double)phase / PHASES, one = 1 << HR_WEIGHT_BITS;
        bool cubic = self->filter == SAMPLE_BICUBIC; /* Keys' with a = -1, unlike resizing's */
        int16_t *weights = self->weights[phase];
        weights[0] = (int16_t)lrint(one * (cubic ? -t * (1 - t) * (1 - t) : 0));
        weights[2] = (int16_t)lrint(one * (cubic ? t * (1 + t - t * t) : t));
        weights[3] = (int16_t)lrint(one * (cubic ? -t * t * (1 - t) : 0));
        weights[1] = (int16_t)((1 << HR_WEIGHT_BITS) - weights[0] - weights[2] - weights[3]);
    }
}

static hr_status open_transform(row_reader *base, hr_error *err)
{
    transform_reader *self = (transform_reader *)base;
    const image_op *image = base->op;
    HR_PASS(open_input(base, get_full_region(image), false, err));
    const size_t pixel = get_pixel_size(image), size = get_row_size(base->input);
    const size_t stride = size + pixel * 2 * BORDER, height = (size_t)image->height;
    hr_worker *worker = base->request.worker;
    uint8_t *pixels = worker->alloc(worker, (height + 2 * BORDER) * stride + ROW_SLACK);
    self->fill_row = create_fill_row(base, ((const transform *)image)->options->fill);
    HR_NEED(pixels && self->fill_row, err);

    uint8_t *first = pixels + BORDER * stride, *last = first + (height - 1) * stride;
    for (size_t y = 0; y < height; y++) {
        uint8_t *row = first + y * stride + BORDER * pixel;
        copy_row(base->input, (int64_t)y, row);
        for (size_t i = 0; i < BORDER * pixel; i++) {
            *(row - 1 - i) = *(row - 1 - i + pixel);
            row[size + i] = row[size + i - pixel];
        }
    }
    for (size_t i = 1; i <= BORDER; i++) {
        memcpy(first - i * stride, first, stride);
        memcpy(last + i * stride, last, stride);
    }
    self->pixels = pixels;
    self->stride = stride;
    return HR_OK;
}

static int64_t to_fixed_point(double number)
{
    return llrint(number * 0x1p32);
}

static bool is_inside(const sample_line *line, int64_t i, const image_op *image)
{
    return (uint64_t)(line->x + i * line->dx) < (uint64_t)image->width << 32 &&
           (uint64_t)(line->y + i * line->dy) < (uint64_t)image->height << 32;
}

/* In a translation or a horizontal shear, all pixels of a row have the same offset. If that is
 * fractional on only one axis, the row is a weighted sum of four shifted rows, which is faster. */
static bool sample_shifted_rows(const kernels *kernel_table, uint8_t *out, const sample_line *line,
                                size_t size, size_t pixel)
{
    if (line->dx != INT64_C(1) << 32 || line->dy != 0 || (get_phase(line->x) && get_phase(line->y)))
        return false;
    const bool horizontal = get_phase(line->x) != 0;
    const uint8_t *first = get_first_tap(line, pixel) + (horizontal ? line->stride : pixel);
    const size_t gap = horizontal ? pixel : line->stride;
    const void *rows[] = {first, first + gap, first + 2 * gap, first + 3 * gap};
    int16_t weights[8] = {0}; /* the fine weights are zero */
    memcpy(weights, line->weights[get_phase(horizontal ? line->x : line->y)],
           sizeof *line->weights);
    kernel_table->vertical_uint8(out, rows, weights, 4, size);
    return true;
}

static const void *read_transform_row(row_reader *base, int64_t y, void *out)
{
    const transform_reader *self = (const transform_reader *)base;
    const transform *image = (const transform *)base->op;
    const affine *map = &image->to_source;
    sample_line line = {self->pixels,
                        self->stride,
                        image->options->weights,
                        to_fixed_point(map->xx / 2 + map->xy * ((double)y + 0.5) + map->x0),
                        to_fixed_point(map->yx / 2 + map->yy * ((double)y + 0.5) + map->y0),
                        to_fixed_point(map->xx),
                        to_fixed_point(map->yx)};
    const hr_rect region = base->request.region;
    int64_t first = region.x, end = region.x + region.width;
    while (first < end && !is_inside(&line, first, base->op))
        first++;
    while (first < end && !is_inside(&line, end - 1, base->op))
        end--;
    if (first == end)
        return self->fill_row;

    /* From a centre to its first tap in the bordered frame, and to the nearest phase. */
    const int64_t shift = to_fixed_point(BORDER - 1.5 + 0.5 / PHASES);
    line.x += first * line.dx + shift;
    line.y += first * line.dy + shift;
    const size_t pixel = get_pixel_size(base->op);
    memcpy(out, self->fill_row, get_row_size(base));
    uint8_t *inside = (uint8_t *)out + (size_t)(first - region.x) * pixel;
    const size_t pixels = (size_t)(end - first);
    if (!sample_shifted_rows(base->kernels, inside, &line, pixels * pixel, pixel))
        base->kernels->sample_along_line(inside, &line, pixels, pixel);
    return out;
}

/* Pillow computes nearest neighbours with 16 fraction bits, which decides ties. */
static double round_to_16_bits(double number)
{
    return floor(number * 0x1p16 + 0.5) * 0x1p-16;
}

affine round_affine(affine exact)
{
    affine map = {round_to_16_bits(exact.xx), round_to_16_bits(exact.xy), 0,
                  round_to_16_bits(exact.yx), round_to_16_bits(exact.yy), 0};
    map.x0 = round_to_16_bits(exact.x0 + (exact.xx + exact.xy) / 2) - (map.xx + map.xy) / 2;
    map.y0 = round_to_16_bits(exact.y0 + (exact.yx + exact.yy) / 2) - (map.yx + map.yy) / 2;
    return map;
}

const image_op *append_transform_op(const image_op *input, affine to_source,
                                    const sampling *options, hr_worker *worker)
{
    static const image_op_type type = {sizeof(transform), sizeof(transform_reader), false,
                                       open_transform, read_transform_row};
    if (input && (options->filter == SAMPLE_NEAREST || input->dtype != HR_UINT8))
        return append_warp_op(input, input->height, input->width, round_affine(to_source),
                              options->fill, worker);
    transform *self = append_op(input, &type, worker);
    if (self)
        *self = (transform){self->op, to_source, options};
    return (image_op *)self;
}
