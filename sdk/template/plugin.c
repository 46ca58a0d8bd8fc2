/* A headrace plugin: a stage, and a pipeline that reads labelled signals. */
#include <headrace/plugin.h>

/* ---- The stage. Its struct holds its parameters, and what `bind` resolves. ---- */

typedef struct {
    const char *field;
    double gain, noise;
    hr_slot slot;
} amplify;

static const hr_param amplify_params[] = {
    HR_PARAM(amplify, field, "signal", "float32 vector to scale."),
    HR_PARAM(amplify, gain, "1", "Factor on each value."),
    HR_PARAM(amplify, noise, "0", "Standard deviation of the noise to add.", .min = 0, .max = 100),
};

/* Runs once, before any data is read: declares the stage's inputs and outputs. */
static hr_status amplify_bind(void *state, hr_binder *binder, hr_error *err)
{
    amplify *self = state;
    HR_PASS(binder->input(binder, self->field, HR_FLOAT32, 1, &self->slot, err));
    return binder->output(binder, binder->field(binder, self->slot), &self->slot, err);
}

/* Runs for each sample, on many threads at once. Memory and random values come from the sample. */
static hr_status amplify_process(const void *state, hr_sample *sample, hr_error *err)
{
    const amplify *self = state;
    hr_value input = sample->values[self->slot];
    const float *in = input.data;
    float *out = hr_emit(sample, self->slot, HR_FLOAT32, input.shape);
    HR_NEED(out, err);
    hr_rng rng = sample->rng(sample);
    for (int64_t i = 0; i < input.shape.dims[0]; i++) {
        if (!isfinite(in[i]))
            return hr_fail(err, HR_ERR_DATA, "%s: holds %g", self->field, in[i]);
        out[i] = (float)(self->gain * in[i] + self->noise * hr_normal(&rng));
    }
    return HR_OK;
}

static const hr_stage amplify_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "myplugin_amplify",
    .help = "Scales a signal, and adds Gaussian noise.",
    .kind = HR_STAGE_AUGMENT,
    .self_size = sizeof(amplify),
    .params = HR_PARAMS(amplify_params),
    .bind = amplify_bind,
    .process = amplify_process,
};

/* ---- The pipeline: a feature map, and stages by name, from any plugin. ---- */

typedef struct {
    double gain, noise;
} signals;

static const hr_param signals_params[] = {
    HR_PARAM(signals, gain, "2", "Factor on each signal."),
    HR_PARAM(signals, noise, "0.1", "Standard deviation of the noise in training.", .min = 0,
             .max = 100),
};

static hr_status signals_build(void *state, hr_recipe *recipe, hr_error *err)
{
    const signals *self = state;
    (void)err; /* the host reports the failures of HR_FEATURE and HR_STAGE */
    HR_FEATURE(recipe, "signal", HR_FLOAT32, HR_DIMS(16));
    HR_FEATURE(recipe, "label", HR_INT64);

    double noise = recipe->training ? self->noise : 0;
    HR_STAGE(recipe, "myplugin_amplify", HR_ARG("gain", self->gain), HR_ARG("noise", noise));
    recipe->mark_insertion_point(recipe); /* a config's `stages` run here */
    return HR_OK;
}

static const hr_pipeline signals_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "myplugin",
    .help = "Labelled signals, with noise in training.",
    .self_size = sizeof(signals),
    .params = HR_PARAMS(signals_params),
    .build = signals_build,
};

HR_PLUGIN(.name = "myplugin", .version = "0.1.0", .stages = HR_LIST(hr_stage, &amplify_stage),
          .pipelines = HR_LIST(hr_pipeline, &signals_pipeline));
