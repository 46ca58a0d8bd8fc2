/* Runs a stage on one synthetic sample, in the real host. A test links with the client library.
 *
 *     const hr_test_field inputs[] = {{"x", HR_FLOAT32, HR_DIMS(2), (float[]){1, 2}}, {0}};
 *     hr_test test = {.plugin = "build/pets.so", .stages = "scale: {by: 3}", .inputs = inputs};
 *     HR_PASS(hr_test_run(&test, &batch, err));
 *     const float *x = hr_batch_array(batch, "x")->data;
 */
#ifndef HEADRACE_TESTING_H
#define HEADRACE_TESTING_H

#include <headrace/plugin.h>

#include <stdlib.h>
#include <unistd.h>

/* clang-format off */
#ifdef __cplusplus
#define HR_TEST_ZERO_ {}
#else
#define HR_TEST_ZERO_ {0}
#endif
/* clang-format on */

typedef struct hr_test_field {
    const char *name;
    hr_dtype dtype;
    hr_shape shape;
    const void *data;
} hr_test_field;

typedef struct hr_test {
    const char *plugin;          /* its file; NULL for stages that are installed */
    const char *stages;          /* YAML, as in a config: one stage, or a list */
    const hr_test_field *inputs; /* ends with {0} */
    int64_t seed;                /* the same seed gives the same random values */
    bool training;
} hr_test;

typedef struct hr_test_supply_ {
    const hr_test_field *inputs;
    hr_slot *slots;
} hr_test_supply_;

static inline hr_status hr_test_bind_(void *state, hr_binder *binder, hr_error *err)
{
    hr_test_supply_ *self = (hr_test_supply_ *)state;
    const hr_test_field *inputs = self->inputs = (const hr_test_field *)binder->user;
    size_t count = 0;
    while (inputs[count].name)
        count++;
    HR_NEED(self->slots = (hr_slot *)binder->alloc(binder, (count + 1) * sizeof(hr_slot)), err);
    binder->drop(binder, binder->find(binder, "payload"));
    for (size_t i = 0; i < count; i++)
        HR_PASS(hr_declare(binder, inputs[i].name, inputs[i].dtype, inputs[i].shape,
                           &self->slots[i], err));
    return HR_OK;
}

static inline hr_status hr_test_process_(const void *state, hr_sample *sample, hr_error *err)
{
    const hr_test_supply_ *self = (const hr_test_supply_ *)state;
    (void)err;
    for (const hr_test_field *input = self->inputs; input->name; input++) {
        hr_value value = {input->dtype, input->shape, input->data, NULL};
        sample->values[self->slots[input - self->inputs]] = value;
    }
    return HR_OK;
}

static inline hr_status hr_test_build_(void *self, hr_recipe *recipe, hr_error *err)
{
    const hr_arg none = HR_ARGS_END;
    (void)self, (void)err;
    recipe->stage(recipe, "test_inputs", &none);
    return HR_OK;
}

static inline hr_status hr_test_configure_(const hr_test *test, const char *file, hr_config *config,
                                           hr_error *err)
{
    char settings[128];
    snprintf(settings, sizeof settings,
             "{pipeline: test_inputs, batch_size: 1, threads: 1, mode: %s, seed: %" PRId64 "}",
             test->training ? "train" : "eval", test->seed);
    HR_PASS(hr_config_set(config, NULL, settings, err));
    HR_PASS(hr_config_set_text(config, "files", &file, 1, err));
    HR_PASS(hr_config_set(config, "index", "''", err)); /* so that no index is cached */
    if (test->plugin)
        HR_PASS(hr_config_set_text(config, "plugins", &test->plugin, 1, err));
    return hr_config_set(config, "stages", test->stages, err);
}

static inline hr_status hr_test_write_record_(const char *file, hr_error *err)
{
    hr_writer_options options = HR_TEST_ZERO_;
    options.struct_size = sizeof options;
    const hr_bytes empty = {(const uint8_t *)"", 0};
    hr_writer *writer;
    HR_PASS(hr_writer_open(file, &options, &writer, err));
    hr_status status = hr_writer_add(writer, empty, err);
    if (status == HR_OK)
        status = hr_writer_finish(writer, NULL, err);
    hr_writer_close(writer);
    return status;
}

/* Returns a batch of one row, which the caller releases, or the error that a user would see. In
 * evaluation, a sample that a filter rejects gives a batch of no rows. */
static inline hr_status hr_test_run(const hr_test *test, hr_batch **batch, hr_error *err)
{
    hr_stage supply = HR_TEST_ZERO_;
    supply.struct_size = sizeof supply;
    supply.name = "test_inputs";
    supply.help = "";
    supply.kind = HR_STAGE_EXTRACT;
    supply.self_size = sizeof(hr_test_supply_);
    supply.bind = hr_test_bind_;
    supply.process = hr_test_process_;
    supply.user = (void *)test->inputs;
    hr_pipeline pipeline = HR_TEST_ZERO_;
    pipeline.struct_size = sizeof pipeline;
    pipeline.name = "test_inputs";
    pipeline.build = hr_test_build_;
    const hr_stage *stages[] = {&supply, NULL};
    const hr_pipeline *pipelines[] = {&pipeline, NULL};
    hr_plugin plugin = HR_TEST_ZERO_;
    plugin.struct_size = sizeof plugin;
    plugin.abi_major = HR_ABI_MAJOR;
    plugin.abi_minor = HR_ABI_MINOR;
    plugin.name = "testing";
    plugin.version = "1";
    plugin.stages = stages;
    plugin.pipelines = pipelines;

    char file[4096];
    const char *directory = getenv("TMPDIR");
    snprintf(file, sizeof file, "%s/headrace-test-%ld-%p",
             directory && *directory ? directory : "/tmp", (long)getpid(), (void *)file);
    HR_PASS(hr_test_write_record_(file, err));

    hr_loader *loader = NULL;
    hr_config *config = hr_config_new();
    hr_status status = config ? hr_config_add_plugin(config, &plugin, err)
                              : hr_fail(err, HR_ERR_MEMORY, "out of memory");
    if (status == HR_OK)
        status = hr_test_configure_(test, file, config, err);
    if (status == HR_OK)
        status = hr_loader_open(config, &loader, err);
    if (status == HR_OK)
        status = hr_loader_next(loader, batch, err);
    hr_loader_close(loader);
    hr_config_free(config);
    remove(file);
    return status;
}

/* Returns from a function that gives an hr_status, unless the condition holds. */
#define HR_EXPECT(condition, err)                                                                  \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return hr_fail(err, HR_ERR_PLUGIN, "%s:%d: expected %s", __FILE__, __LINE__,           \
                           #condition);                                                            \
    } while (0)

#endif
