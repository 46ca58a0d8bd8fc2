/* Gaussian blur, solarizing and torchvision's colour changes. */
#include "filters.h"

/* ---- Blur ---- */

const image_op *append_gaussian_blur_op(const image_op *input, double sigma, int64_t radius,
                                        hr_worker *worker)
{
    blur_filter *filter = worker->alloc(worker, sizeof *filter);
    if (!input || !filter)
        return nullptr;
    double weights[MAX_BLUR_RADIUS + 1] = {0.5}, total = 1;
    for (int64_t k = 1; k <= radius; k++) {
        weights[k] = exp(-0.5 * (double)(k * k) / (sigma * sigma));
        total += 2 * weights[k];
    }
    /* The centre takes the rounding errors, so that the fixed-point weights sum to one. */
    int16_t centre_weight = 1 << 14;
    for (int64_t k = 0; k <= radius; k++) {
        filter->weights[k] = (float)(weights[k] / total);
        filter->fixed_weights[k] = (int16_t)(k == 0 ? 0 : lrint(weights[k] / total * (1 << 15)));
        centre_weight = (int16_t)(centre_weight - filter->fixed_weights[k]);
    }
    filter->fixed_weights[0] = centre_weight;
    while (radius > 0 && input->dtype == HR_UINT8 && filter->fixed_weights[radius] == 0)
        radius--;
    if (radius == 0)
        return input;
    return append_neighborhood_op(input,
                                  (hr_neighborhood){sizeof(hr_neighborhood), radius, radius,
                                                    HR_BORDER_REFLECT,
                                                    select_filter_kernels()->blur_window, filter},
                                  worker);
}

/* ---- Solarizing ---- */

typedef struct {
    image_op op;
    double threshold;
} solarize_op;

static const void *read_solarized_row(row_reader *self, int64_t y, void *out)
{
    select_filter_kernels()->solarize(out, read_input_row(self, y), get_row_element_count(self),
                                      self->op->dtype, ((const solarize_op *)self->op)->threshold);
    return out;
}

const image_op *append_solarize_op(const image_op *input, double threshold, hr_worker *worker)
{
    static const image_op_type type = {sizeof(solarize_op), sizeof(row_reader), true,
                                       open_input_with_same_request, read_solarized_row};
    solarize_op *self = append_op(input, &type, worker);
    if (self)
        self->threshold = threshold;
    return (image_op *)self;
}

/* ---- Colour changes ---- */

/* Only its first step may be JITTER_CONTRAST, which needs the mean of its whole input. */
typedef struct {
    image_op op;
    jitter_list list;
} jitter_op;

typedef struct {
    row_reader base;
    jitter_list list;
    const void **rows; /* the whole frame, for JITTER_CONTRAST */
} jitter_reader;

static pixel_format get_pixel_format(const image_op *image)
{
    return (pixel_format){image->dtype, (size_t)image->channels};
}

static hr_status open_jitter(row_reader *base, hr_error *err)
{
    jitter_reader *self = (jitter_reader *)base;
    const image_op *image = base->op;
    self->list = ((const jitter_op *)image)->list;
    if (self->list.steps[0].kind != JITTER_CONTRAST)
        return open_input_with_same_request(base, err);
    HR_PASS(open_input(base, get_full_region(image), false, err));
    HR_NEED(self->rows = read_all_rows(base->input), err);
    double total = 0;
    for (int64_t y = 0; y < image->height; y++)
        total += select_filter_kernels()->sum_grey(self->rows[y], (size_t)image->width,
                                                   get_pixel_format(image));
    self->list.mean_grey = (float)(total / (double)(image->height * image->width));
    return HR_OK;
}

static const void *read_jittered_row(row_reader *base, int64_t y, void *out)
{
    const jitter_reader *self = (const jitter_reader *)base;
    const hr_rect region = base->request.region;
    const void *in =
        self->rows ? (const uint8_t *)self->rows[y] + (size_t)region.x * get_pixel_size(base->op)
                   : read_input_row(base, y);
    select_filter_kernels()->apply_jitter(out, in, (size_t)region.width, get_pixel_format(base->op),
                                          &self->list);
    return out;
}

const image_op *append_jitter_op(const image_op *input, const jitter_list *list, hr_worker *worker)
{
    static const image_op_type type = {sizeof(jitter_op), sizeof(jitter_reader), false, open_jitter,
                                       read_jittered_row};
    jitter_op *self = nullptr;
    for (size_t i = 0; i < list->count; i++) {
        if (i == 0 || list->steps[i].kind == JITTER_CONTRAST) {
            self = append_op(input, &type, worker);
            if (!self)
                return nullptr;
            input = &self->op;
        }
        self->list.steps[self->list.count++] = list->steps[i];
    }
    return input;
}
