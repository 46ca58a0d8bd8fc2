/* The stage `choose_steps`: samples the frames of a video. */
#include "video_alignment.h"

#include <headrace/vision.h>

enum : hr_choice { OFFSET_UNIFORM, STRIDE };
static constexpr int MAX_SPAN = 1 << 24;

const hr_param sampling_params[] = {
    HR_PARAM(sampling, num_frames, "20", "Steps to choose from each video.", .min = 1,
             .max = 1 << 16),
    HR_PARAM(sampling, sampling_strategy, "offset_uniform",
             "A random subset of the frames, in order; or even steps from a random start.",
             .choices = "offset_uniform|stride"),
    HR_PARAM(sampling, random_offset, "1", "First frame that offset_uniform may choose.", .min = 0,
             .max = MAX_SPAN),
    HR_PARAM(sampling, stride, "16", "Frames from one step to the next, in the strategy stride.",
             .min = 1, .max = MAX_SPAN),
    HR_PARAM(sampling, num_steps, "2", "Frames for each step: its context, then itself.", .min = 1,
             .max = 256),
    HR_PARAM(sampling, frame_stride, "15", "Distance between the frames of a context.", .min = 1,
             .max = MAX_SPAN),
    HR_PARAM(sampling, training_algo, "alignment",
             "If the name contains tcn, a positive partner goes before each step."),
    HR_PARAM(sampling, positive_window, "5",
             "Maximum distance from a partner to its step, in frames.", .min = 1, .max = MAX_SPAN),
    HR_PARAM(sampling, whole_video, "false", "Take all frames, with no context and no partners."),
    HR_PARAM(sampling, sample_all_stride, "1", "With whole_video, take only every n-th frame.",
             .min = 1, .max = MAX_SPAN),
};

typedef struct {
    const char *field, *length;
    hr_texts also;
    const char *labels;
    sampling sampling_config;

    bool has_partners;
    int64_t step_count, context; /* step_count is -1 with whole_video */
    hr_slot video, declared_length, *lists;
    hr_slot chosen_steps, frame_numbers, seq_lens, empty_labels;
} choose_steps;

static const hr_param choose_steps_params[] = {
    HR_PARAM(choose_steps, field, "frames", "Clip, or list of encoded frames."),
    HR_PARAM(choose_steps, length, nullptr, "int64 field that must equal the number of frames."),
    HR_PARAM(choose_steps, also, nullptr, "Fields that must have one entry for each frame."),
    HR_PARAM(choose_steps, labels, nullptr,
             "Field of the frames' labels, for previews. If there is none, an empty one is made."),
    HR_PARAM_INCLUDE(choose_steps, sampling_config, sampling_params, nullptr),
};

static hr_status bind_list(hr_binder *binder, const char *name, hr_slot *slot, hr_error *err)
{
    HR_PASS(binder->lazy_input(binder, name, HR_ANY, HR_ANY, slot, err));
    if (binder->field(binder, *slot)->shape.rank == 0)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is one value, not one for each frame", name);
    return HR_OK;
}

static hr_status bind_labels(choose_steps *self, hr_binder *binder, hr_error *err)
{
    hr_slot labels = binder->find(binder, self->labels);
    self->empty_labels = HR_NO_SLOT;
    if (labels != HR_NO_SLOT)
        return binder->tag(binder, labels, HR_TAG_LABELS, self->field, err);
    return self->labels
               ? hr_declare(binder, self->labels, HR_FLOAT32, HR_SHAPE(0), &self->empty_labels, err)
               : HR_OK;
}

static hr_status declare_frames(hr_binder *binder, const char *name, int64_t count, hr_slot *slot,
                                hr_error *err)
{
    hr_field field = {name, HR_INT64, HR_FIELD_NO_LENGTHS, HR_DIMS(count), .padding = -1};
    return binder->output(binder, &field, slot, err);
}

static hr_status choose_steps_bind(void *state, hr_binder *binder, hr_error *err)
{
    choose_steps *self = state;
    const sampling *sampling_config = &self->sampling_config;
    self->has_partners = strcasestr(sampling_config->training_algo, "tcn") != nullptr;
    self->step_count = sampling_config->whole_video
                           ? -1
                           : sampling_config->num_frames * (self->has_partners ? 2 : 1);
    self->context = sampling_config->whole_video ? 1 : sampling_config->num_steps;

    HR_PASS(bind_list(binder, self->field, &self->video, err));
    HR_NEED(self->lists = binder->alloc(binder, (self->also.count + 1) * sizeof(hr_slot)), err);
    for (size_t i = 0; i < self->also.count; i++)
        HR_PASS(bind_list(binder, self->also.items[i], &self->lists[i], err));
    if (self->length) {
        HR_PASS(binder->input(binder, self->length, HR_INT64, 0, &self->declared_length, err));
        binder->drop(binder, self->declared_length);
    }
    HR_PASS(bind_labels(self, binder, err));
    HR_PASS(declare_frames(binder, "chosen_steps", self->step_count, &self->chosen_steps, err));
    HR_PASS(declare_frames(binder, "frame_numbers", self->step_count * self->context,
                           &self->frame_numbers, err));
    return hr_declare(binder, "seq_lens", HR_INT64, HR_SCALAR, &self->seq_lens, err);
}

static hr_status check_lengths(const choose_steps *self, const hr_value *values, int64_t length,
                               hr_error *err)
{
    int64_t declared = self->length ? *(const int64_t *)values[self->declared_length].data : length;
    if (declared != length)
        return hr_fail(err, HR_ERR_DATA, "%s: is %" PRId64 ", but the video has %" PRId64 " frames",
                       self->length, declared, length);
    if (length == 0)
        return hr_fail(err, HR_ERR_DATA, "%s: the video has no frames", self->field);
    for (size_t i = 0; i < self->also.count; i++)
        if (values[self->lists[i]].shape.dims[0] != length)
            return hr_fail(err, HR_ERR_DATA, "%s: has %" PRId64 " entries for %" PRId64 " frames",
                           self->also.items[i], values[self->lists[i]].shape.dims[0], length);
    return HR_OK;
}

/* Selection sampling, which yields a sorted subset. A video with too few frames yields 0, 1, 2 and
 * so on, which the caller clamps. */
static void sample_subset(const sampling *sampling_config, int64_t length, hr_rng *rng,
                          int64_t *steps)
{
    bool fits = length - sampling_config->random_offset >= sampling_config->num_frames;
    for (int64_t taken = 0, frame = fits ? sampling_config->random_offset : 0;
         taken < sampling_config->num_frames; frame++)
        if (!fits || hr_integer(rng, 0, length - frame - 1) < sampling_config->num_frames - taken)
            steps[taken++] = frame;
}

static void sample_strided(const sampling *sampling_config, int64_t length, hr_rng *rng,
                           int64_t *steps)
{
    int64_t latest = length - 1 - (sampling_config->num_frames - 1) * sampling_config->stride;
    int64_t start = hr_integer(rng, 0, HR_MAX(latest, 0));
    for (int64_t i = 0; i < sampling_config->num_frames; i++)
        steps[i] = HR_MIN(start + i * sampling_config->stride, length - 1);
}

/* Expands `steps` in place, inserting a positive example before each step. */
static void add_partners(const sampling *sampling_config, hr_rng *rng, int64_t *steps)
{
    for (int64_t i = sampling_config->num_frames - 1; i >= 0; i--) {
        int64_t step = steps[i];
        steps[2 * i] = step - hr_integer(rng, 1, sampling_config->positive_window);
        steps[2 * i + 1] = step;
    }
}

static int64_t clamp_frame_index(int64_t frame, int64_t length)
{
    return HR_MAX(0, HR_MIN(frame, length - 1));
}

static hr_status choose_steps_process(const void *state, hr_sample *sample, hr_error *err)
{
    const choose_steps *self = state;
    const sampling *sampling_config = &self->sampling_config;
    const int64_t length = sample->values[self->video].shape.dims[0];
    HR_PASS(check_lengths(self, sample->values, length, err));

    int64_t count = sampling_config->whole_video
                        ? (length - 1) / sampling_config->sample_all_stride + 1
                        : self->step_count;
    int64_t *steps = hr_emit(sample, self->chosen_steps, HR_INT64, HR_SHAPE(count));
    int64_t *frames =
        hr_emit(sample, self->frame_numbers, HR_INT64, HR_SHAPE(count * self->context));
    int64_t *seq_len = hr_emit(sample, self->seq_lens, HR_INT64, HR_SCALAR);
    HR_NEED(steps && frames && seq_len, err);
    if (self->empty_labels != HR_NO_SLOT)
        HR_NEED(hr_emit(sample, self->empty_labels, HR_FLOAT32, HR_SHAPE(0)), err);
    *seq_len = sampling_config->whole_video ? count : length;

    if (sampling_config->whole_video) {
        for (int64_t i = 0; i < count; i++)
            steps[i] = frames[i] = i * sampling_config->sample_all_stride;
        return HR_OK;
    }
    hr_rng rng = sample->rng(sample);
    (sampling_config->sampling_strategy == STRIDE ? sample_strided : sample_subset)(
        sampling_config, length, &rng, steps);
    if (self->has_partners)
        add_partners(sampling_config, &rng, steps);
    for (int64_t i = 0; i < count; i++) {
        for (int64_t back = self->context - 1; back >= 0; back--)
            *frames++ = clamp_frame_index(steps[i] - back * sampling_config->frame_stride, length);
        steps[i] = clamp_frame_index(steps[i], length);
    }
    return HR_OK;
}

HR_DEFINE_STAGE(
    choose_steps, HR_STAGE_AUGMENT,
    "Samples a video's chosen_steps, and lists them with their context in frame_numbers.");
