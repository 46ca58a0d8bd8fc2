/* A median filter, as an operation on a neighbourhood that fuses with the stages around it. */
#include <headrace/plugin.h>
#include <headrace/vision.h>

typedef struct {
    const char *field;
    int64_t radius;

    const hr_vision *vision;
    hr_slot image;
} median_filter;

static const hr_param median_filter_params[] = {
    HR_PARAM(median_filter, field, "image", "Image or clip to filter."),
    HR_PARAM(median_filter, radius, "1", "Pixels on each side of the centre.", .min = 1, .max = 7),
};

static hr_status median_filter_bind(void *state, hr_binder *binder, hr_error *err)
{
    median_filter *self = state;
    HR_PASS(binder->service(binder, HR_VISION, (const void **)&self->vision, err));
    /* binder->input would make the host compute the whole image first. */
    HR_PASS(binder->lazy_input(binder, self->field, HR_UINT8, HR_ANY, &self->image, err));
    const hr_field *image = binder->field(binder, self->image);
    if (hr_field_has_tag(image, HR_TAG_LAYOUT, "CHW"))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' must have its channels last", self->field);
    return binder->output(binder, image, &self->image, err);
}

static void compute_medians(const void *user, const hr_window *window, void *out)
{
    const int64_t side = 2 * window->radius_x + 1;
    for (int64_t i = 0; i < window->width * window->channels; i++) {
        uint8_t histogram[256] = {0};
        for (int64_t y = 0; y < side; y++)
            for (int64_t x = 0; x < side; x++)
                histogram[((const uint8_t *)window->rows[y])[i + x * window->channels]]++;
        int level = 0;
        for (int64_t count = histogram[0]; 2 * count < side * side;)
            count += histogram[++level];
        ((uint8_t *)out)[i] = (uint8_t)level;
    }
}

static hr_status median_filter_process(const void *state, hr_sample *sample, hr_error *err)
{
    const median_filter *self = state;
    const hr_neighborhood operation = {.struct_size = sizeof operation,
                                       .radius_x = self->radius,
                                       .radius_y = self->radius,
                                       .border = HR_BORDER_REPLICATE,
                                       .function = compute_medians};
    return self->vision->map_neighborhood(&sample->values[self->image], &operation, sample->worker,
                                          err);
}

HR_DEFINE_STAGE(median_filter, HR_STAGE_AUGMENT,
                "Replaces each level by the median of those around it.");

HR_PLUGIN(.name = "median", .version = "1.0", .stages = HR_LIST(hr_stage, &median_filter_stage));
