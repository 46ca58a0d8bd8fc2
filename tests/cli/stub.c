/* A plugin with a stage, a pipeline and a command, so that the command line is tested without any
 * dataset. */
#include <headrace/plugin.h>

#include <unistd.h>

typedef struct add {
    int64_t amount, sleep_ms;
    hr_slot id;
} add;

static const hr_param add_params[] = {
    HR_PARAM(add, amount, "0", "What to add.", .min = 0, .max = 1000),
    HR_PARAM(add, sleep_ms, "0", "Time to take over each sample."),
};

static hr_status add_bind(void *state, hr_binder *binder, hr_error *err)
{
    add *self = state;
    HR_PASS(binder->input(binder, "id", HR_INT64, 0, &self->id, err));
    return hr_declare(binder, "id", HR_INT64, HR_SCALAR, &self->id, err);
}

static hr_status add_process(const void *state, hr_sample *sample, hr_error *err)
{
    const add *self = state;
    int64_t id = *(const int64_t *)sample->values[self->id].data;
    int64_t *sum = hr_emit(sample, self->id, HR_INT64, HR_SCALAR);
    HR_NEED(sum, err);
    *sum = id + self->amount;
    if (self->sleep_ms > 0)
        usleep((useconds_t)(1000 * self->sleep_ms));
    return HR_OK;
}

static const hr_stage add_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "stub_add",
    .help = "Adds to the id.",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(add),
    .params = HR_PARAMS(add_params),
    .bind = add_bind,
    .process = add_process,
};

static hr_status stub_build(void *self, hr_recipe *recipe, hr_error *err)
{
    HR_FEATURE(recipe, "id", HR_INT64);
    HR_STAGE(recipe, "stub_add", HR_ARG_GROUP(nullptr, self, add_params));
    return HR_OK;
}

static const hr_pipeline stub_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "stub",
    .help = "Reads ids.",
    .self_size = sizeof(add),
    .params = HR_PARAMS(add_params),
    .build = stub_build,
};

typedef struct echo {
    const char *source, *out;
    hr_texts more;
    hr_ints size;
    double tiny_rate;
    bool tidy;
} echo;

static const hr_param echo_params[] = {
    HR_PARAM(echo, source, nullptr, "Comes first.", .flags = HR_POSITIONAL | HR_REQUIRED),
    HR_PARAM(echo, more, nullptr, "Come next.", .flags = HR_POSITIONAL),
    HR_PARAM(echo, out, "here", "Where it would go."),
    HR_PARAM(echo, size, "[1]", "Some numbers."),
    HR_PARAM(echo, tiny_rate, "1e-5", "A number."),
    HR_PARAM(echo, tidy, "true", "A switch."),
};

static hr_status echo_run(void *self, hr_call *call, hr_error *err)
{
    call->note(call, "echoing %s", ((const echo *)self)->source);
    call->report(call, HR_ARG_GROUP(nullptr, self, echo_params));
    return HR_OK;
}

static const hr_command echo_command = {
    .struct_size = sizeof(hr_command),
    .name = "echo stub",
    .help = "Reports its arguments.",
    .self_size = sizeof(echo),
    .params = HR_PARAMS(echo_params),
    .run = echo_run,
};

HR_PLUGIN(.name = "stub", .version = "1.2", .stages = HR_LIST(hr_stage, &add_stage),
          .pipelines = HR_LIST(hr_pipeline, &stub_pipeline),
          .commands = HR_LIST(hr_command, &echo_command));
