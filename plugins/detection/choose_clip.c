/* The stage `choose_clip`: selects the consecutive frames of a video that make a sample. */
#include "detection.h"

typedef struct {
    const char *field;
    int64_t sequence_length;

    bool training;
    hr_slot video, frame_numbers, example_length, loss_masks;
} choose_clip;

static const hr_param choose_clip_params[] = {
    HR_PARAM(choose_clip, field, "images", "Clip, or list of encoded frames."),
    SEQUENCE_LENGTH_PARAM(choose_clip),
};

static hr_status choose_clip_bind(void *state, hr_binder *binder, hr_error *err)
{
    choose_clip *self = state;
    self->training = binder->training;
    HR_PASS(binder->lazy_input(binder, self->field, HR_ANY, HR_ANY, &self->video, err));
    const hr_field *video = binder->field(binder, self->video);
    if (video->shape.rank != (video->dtype == HR_BYTES ? 1 : 4))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is neither a clip nor a list of encoded frames",
                       self->field);
    hr_field numbers = {"frame_numbers", HR_INT64, 0, HR_DIMS(self->sequence_length), -1};
    HR_PASS(binder->output(binder, &numbers, &self->frame_numbers, err));
    HR_PASS(
        hr_declare(binder, "example_length", HR_INT32, HR_SHAPE(1), &self->example_length, err));
    return hr_declare(binder, "loss_masks", HR_FLOAT32, numbers.shape, &self->loss_masks, err);
}

static hr_status choose_clip_process(const void *state, hr_sample *sample, hr_error *err)
{
    const choose_clip *self = state;
    const int64_t length = sample->values[self->video].shape.dims[0],
                  clip_length = self->sequence_length;
    if (length == 0)
        return hr_fail(err, HR_ERR_DATA, "%s: the video has no frames", self->field);
    hr_rng rng = sample->rng(sample);
    int64_t start =
        self->training ? hr_integer(&rng, 0, HR_MAX(length - clip_length / 2 - 1, 0)) : 0;

    int64_t *numbers = hr_emit(sample, self->frame_numbers, HR_INT64, HR_SHAPE(clip_length));
    float *masks = hr_emit(sample, self->loss_masks, HR_FLOAT32, HR_SHAPE(clip_length));
    int32_t *real_frame_count = hr_emit(sample, self->example_length, HR_INT32, HR_SHAPE(1));
    HR_NEED(numbers && masks && real_frame_count, err);
    *real_frame_count = (int32_t)HR_MIN(clip_length, length - start);
    for (int64_t i = 0; i < clip_length; i++) {
        numbers[i] = i < *real_frame_count ? start + i : -1;
        masks[i] = i < *real_frame_count ? 1 : 0;
    }
    return HR_OK;
}

HR_DEFINE_STAGE(choose_clip, HR_STAGE_AUGMENT,
                "Lists consecutive frames in frame_numbers: from a random start, or the first to "
                "evaluate.");
