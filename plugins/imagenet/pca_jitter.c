/* AlexNet's lighting noise: a shift of colour along the principal axes of ImageNet's pixels. */
#include "imagenet.h"

#include <headrace/vision.h>

static const double eigenvalues[3] = {0.2175, 0.0188, 0.0045};
static const double eigenvectors[3][3] = {
    {-0.5675, 0.7192, 0.4009}, {-0.5808, -0.0045, -0.8140}, {-0.5836, -0.6948, 0.4203}};

typedef struct {
    const char *field;
    double std;
    const hr_vision *vision;
    hr_slot image;
} pca_jitter;

static const hr_param pca_jitter_params[] = {
    HR_PARAM(pca_jitter, field, "image", "RGB image or clip, of uint8."),
    HR_PARAM(pca_jitter, std, "0.1", "Standard deviation of the shift along each axis.", .min = 0,
             .max = 10),
};

static hr_status pca_jitter_bind(void *state, hr_binder *binder, hr_error *err)
{
    pca_jitter *self = state;
    HR_PASS(binder->service(binder, HR_VISION, (const void **)&self->vision, err));
    HR_PASS(binder->lazy_input(binder, self->field, HR_UINT8, HR_ANY, &self->image, err));
    const hr_field *image = binder->field(binder, self->image);
    int32_t rank = image->shape.rank;
    if (rank < 3 || rank > 4 || image->shape.dims[rank - 1] != 3 ||
        hr_field_tag(image, HR_TAG_LAYOUT))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is %s, but must be RGB with its channels last",
                       self->field, hr_shape_format(&image->shape).text);
    return binder->output(binder, image, &self->image, err);
}

static hr_status pca_jitter_process(const void *state, hr_sample *sample, hr_error *err)
{
    const pca_jitter *self = state;
    hr_rng rng = sample->rng(sample);
    double shift[3] = {};
    for (int axis = 0; axis < 3; axis++) {
        double amount = 255 * self->std * hr_normal(&rng) * eigenvalues[axis];
        for (int channel = 0; channel < 3; channel++)
            shift[channel] += amount * eigenvectors[channel][axis];
    }
    return self->vision->adjust(&sample->values[self->image], (hr_reals){}, (hr_reals){shift, 3},
                                sample->worker, err);
}

HR_DEFINE_STAGE(
    pca_jitter, HR_STAGE_AUGMENT,
    "Shifts an image's colour at random along the principal axes of ImageNet's pixels.");
