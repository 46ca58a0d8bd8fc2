#include "render.h"
#include "flow.h"

#include <headrace/preview.h>
#include <headrace/vision.h>

static constexpr int64_t PREFETCH_ROWS = 4;

static const char *const image_names[2] = {"image_a", "image_b"};

typedef struct {
    stored_array source;
    bool unchanged;
    augmentation_params params;
    affine b_to_source; /* used for the flow, whose `params` are A's */
} render_plan;

/* Returns the span that starts at the output pixel (x, y). */
static pixel_span get_span(const affine *to_source, const stored_array *source, int64_t x,
                           int64_t y, int64_t width)
{
    /* A rotated span enters a new source row every few pixels, which defeats hardware prefetching.
     */
    int64_t row_distance = to_source->y_axis.y < 0 ? -PREFETCH_ROWS : PREFETCH_ROWS;
    return (pixel_span){transform_point(to_source, (point){(double)x, (double)y}),
                        to_source->x_axis, (int32_t)HR_MIN(SPAN_LENGTH, width - x),
                        row_distance * source->width};
}

static hr_status write_image(const hr_value *value, void *out, hr_worker *worker, hr_error *err)
{
    const flow_kernels *kernels = select_flow_kernels();
    const render_plan *plan = value->data;
    int64_t height = value->shape.dims[0], width = value->shape.dims[1];
    noise_state noise = plan->params.noise;
    planes pixels;
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x += SPAN_LENGTH) {
            pixel_span span = get_span(&plan->params.to_source, &plan->source, x, y, width);
            if (!kernels->warp(&pixels, &plan->source, &span))
                return hr_fail(err, HR_ERR_DATA, "holds a value that is not from 0 to %s",
                               plan->source.to_levels == 1 ? "255"
                                                           : "1; set `scale` for values up to 255");
            if (plan->params.has_eigen_color)
                apply_eigen_color(&pixels, span.count, &plan->params.eigen);
            if (plan->params.has_color_change)
                kernels->adjust_color(&pixels, span.count, &plan->params.color_params);
            if (plan->params.sigma > 0)
                kernels->add_noise(&pixels, span.count, plan->params.sigma, &noise);
            kernels->store((float *)out + 3 * (y * width + x), &pixels, span.count);
        }
    return HR_OK;
}

static point subtract_points(point a, point b)
{
    return (point){a.x - b.x, a.y - b.y};
}

/* The new flow is B^-1 (A p + f) - p. Evaluating it as B^-1 (f + A p - B p) avoids cancellation in
 * single precision, and leaves f unchanged by a crop. */
static hr_status write_flow(const hr_value *value, void *out, hr_worker *worker, hr_error *err)
{
    const flow_kernels *kernels = select_flow_kernels();
    const render_plan *plan = value->data;
    int64_t height = value->shape.dims[0], width = value->shape.dims[1];
    affine into_b = invert_linear_part(&plan->b_to_source);
    for (int64_t y = 0; y < height; y++)
        for (int64_t x = 0; x < width; x += SPAN_LENGTH) {
            pixel_span a = get_span(&plan->params.to_source, &plan->source, x, y, width),
                       b = get_span(&plan->b_to_source, &plan->source, x, y, width);
            flow_transform change = {into_b.x_axis, into_b.y_axis,
                                     transform_vector(&into_b, subtract_points(a.start, b.start)),
                                     transform_vector(&into_b, subtract_points(a.step, b.step))};
            kernels->warp_flow((float *)out + 2 * (y * width + x), &plan->source, &a, &change);
        }
    return HR_OK;
}

static const hr_deferred deferred_image = {sizeof(hr_deferred), write_image};
static const hr_deferred deferred_flow = {sizeof(hr_deferred), write_flow};

hr_status bind_pair_inputs(hr_binder *binder, hr_dtype dtype, int32_t rank, pair_slots *slots,
                           hr_error *err)
{
    for (int i = 0; i < 2; i++)
        HR_PASS(binder->lazy_input(binder, image_names[i], dtype, rank, &slots->image[i], err));
    return binder->lazy_input(binder, "flow", dtype, rank, &slots->flow, err);
}

hr_status bind_pair_outputs(hr_binder *binder, dimensions size, const char *channels,
                            pair_slots *slots, hr_error *err)
{
    hr_field field = {.dtype = HR_FLOAT32,
                      .shape = HR_DIMS(size.height, size.width, 3),
                      .tags = &(hr_tag){HR_TAG_IMAGE, channels},
                      .tag_count = 1};
    for (int i = 0; i < 2; i++) {
        field.name = image_names[i];
        HR_PASS(binder->output(binder, &field, &slots->image[i], err));
    }
    field = (hr_field){.name = "flow",
                       .dtype = HR_FLOAT32,
                       .shape = HR_DIMS(size.height, size.width, 2),
                       .padding = UNKNOWN_FLOW,
                       .tags = &(hr_tag){HR_TAG_PREVIEW, FLOW_PREVIEW},
                       .tag_count = 1};
    return binder->output(binder, &field, &slots->flow, err);
}

hr_status defer_pair(hr_sample *sample, const pair_slots *slots, const stored_pair *source,
                     dimensions size, const augmentation_params augmentations[2], hr_error *err)
{
    const augmentation_params none = {make_translation(0, 0)};
    const augmentation_params *a = augmentations ? &augmentations[0] : &none;
    const augmentation_params *b = augmentations ? &augmentations[1] : &none;
    render_plan *plans = sample->worker->alloc(sample->worker, 3 * sizeof *plans);
    HR_NEED(plans, err);
    plans[0] = (render_plan){source->image[0], !augmentations, *a};
    plans[1] = (render_plan){source->image[1], !augmentations, *b};
    plans[2] = (render_plan){source->flow, !augmentations, *a, b->to_source};
    for (int i = 0; i < 2; i++)
        sample->values[slots->image[i]] =
            (hr_value){HR_FLOAT32, HR_DIMS(size.height, size.width, 3), &plans[i], &deferred_image};
    sample->values[slots->flow] =
        (hr_value){HR_FLOAT32, HR_DIMS(size.height, size.width, 2), &plans[2], &deferred_flow};
    return HR_OK;
}

static hr_status get_array(hr_value *value, int64_t channels, hr_worker *worker,
                           stored_array *source, hr_error *err)
{
    const int64_t *dims = value->shape.dims;
    if (!is_valid_size(dims[0], dims[1]) || dims[2] != channels)
        return hr_fail(err, HR_ERR_DATA, "is %s, but needs sides from %d to %d and %d channels",
                       hr_shape_format(&value->shape).text, MIN_SIDE, MAX_SIDE, (int)channels);
    const render_plan *plan = value->data;
    if ((value->deferred == &deferred_image || value->deferred == &deferred_flow) &&
        plan->unchanged) {
        *source = plan->source;
        return HR_OK;
    }
    HR_PASS(hr_value_realize(value, worker, err));
    *source = (stored_array){value->data, value->dtype, (int32_t)dims[0], (int32_t)dims[1], 255};
    return HR_OK;
}

hr_status get_pair_arrays(hr_sample *sample, const pair_slots *slots, stored_pair *source,
                          hr_error *err)
{
    const stored_array *flow = &source->flow;
    HR_TRY(get_array(&sample->values[slots->flow], 2, sample->worker, &source->flow, err), err,
           "flow");
    for (int i = 0; i < 2; i++) {
        stored_array *image = &source->image[i];
        HR_TRY(get_array(&sample->values[slots->image[i]], 3, sample->worker, image, err), err,
               "%s", image_names[i]);
        if (image->height != flow->height || image->width != flow->width)
            return hr_fail(err, HR_ERR_DATA,
                           "%s is %d high and %d wide, but the flow %d high and %d wide",
                           image_names[i], image->height, image->width, flow->height, flow->width);
    }
    return HR_OK;
}
