/* Runs one epoch of a config, and prints the sum of the field `label` and the loader's state. */
#include <headrace.h>

static hr_status add_labels(const hr_batch *batch, int64_t *sum, hr_error *err)
{
    const hr_array *labels = hr_batch_array(batch, "label");
    if (!labels || labels->field->dtype != HR_INT64)
        return hr_fail(err, HR_ERR_CONFIG, "the config has no int64 field \"label\"");
    for (int64_t i = 0; i < hr_shape_count(&labels->shape); i++)
        *sum += ((const int64_t *)labels->data)[i];
    return HR_OK;
}

static hr_status run_epoch(hr_loader *loader, hr_error *err)
{
    int64_t sum = 0;
    for (bool ends_epoch = false; !ends_epoch;) {
        hr_batch *batch;
        HR_PASS(hr_loader_next(loader, &batch, err));
        hr_status status = add_labels(batch, &sum, err);
        ends_epoch = batch->ends_epoch;
        hr_batch_release(batch);
        HR_PASS(status);
    }
    char *state; /* hr_loader_restore takes it */
    HR_PASS(hr_loader_save(loader, &state, err));
    printf("%" PRId64 "\n%s\n", sum, state);
    hr_free(state);
    return HR_OK;
}

int main(int argc, char **argv)
{
    hr_error err = {"usage: sum_labels CONFIG"};
    hr_loader *loader = nullptr;
    hr_config *config = hr_config_new();
    bool has_succeeded = argc == 2 && config && hr_config_load(config, argv[1], &err) == HR_OK &&
                         hr_loader_open(config, &loader, &err) == HR_OK &&
                         run_epoch(loader, &err) == HR_OK;
    hr_loader_close(loader);
    hr_config_free(config);
    if (!has_succeeded)
        fprintf(stderr, "%s\n", err.message);
    return !has_succeeded;
}
