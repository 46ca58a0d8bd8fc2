#include "mutated_files.h"

#include "mutated_input.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <time.h>

constexpr int FILE_COUNT = 300;
constexpr int BATCHES_PER_FILE = 4;
constexpr size_t MAX_FILE_SIZE = 4 << 20; /* a larger file is cut to this size */
constexpr size_t PROBE_SIZE = 1024;

/* SplitMix64. */
static uint64_t generate_bits(hr_rng *rng)
{
    uint64_t bits = ++rng->drawn * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static hr_status get_first_path(const hr_config *config, char path[PATH_MAX], hr_error *err)
{
    hr_records *records;
    const hr_record *record;
    HR_PASS(hr_records_open(config, &records, err));
    hr_status status = hr_records_get(records, 0, &record, err);
    if (status == HR_OK)
        snprintf(path, PATH_MAX, "%s", record->file);
    hr_records_close(records);
    return status;
}

/* Returns the status of the first call that fails. */
static hr_status read_batches(const hr_config *config, hr_error *err)
{
    hr_loader *loader;
    HR_PASS(hr_loader_open(config, &loader, err));
    hr_status status = HR_OK;
    for (int i = 0; status == HR_OK && i < BATCHES_PER_FILE; i++) {
        hr_batch *batch = nullptr;
        status = hr_loader_next(loader, &batch, err);
        hr_batch_release(batch);
    }
    hr_loader_close(loader);
    return status;
}

static hr_status check_container(const check_context *context, hr_config *config, const char *name,
                                 hr_bytes content, hr_error *err)
{
    HR_PASS(hr_config_set_text(config, "files", &context->records, 1, err));
    HR_PASS(hr_config_set_text(config, "format", &name, 1, err));
    HR_PASS(hr_config_set(config, nullptr, "{mode: eval, index: ''}", err));
    const time_t deadline = time(nullptr) + context->timeout / 4;
    hr_rng rng = {generate_bits};
    for (int i = 0; i < FILE_COUNT && time(nullptr) <= deadline; i++) {
        hr_bytes mutated = content;
        HR_PASS(mutate_bytes(&mutated, &rng, err));
        FILE *file = fopen(context->records, "wb");
        bool is_written = file && fwrite(mutated.data, 1, mutated.size, file) == mutated.size;
        if (!file || fclose(file) != 0 || !is_written)
            return hr_fail(err, HR_ERR_IO, "%s: %s", context->records, strerror(errno));
        if (read_batches(config, err) == HR_ERR_PLUGIN)
            return HR_ERR_PLUGIN;
    }
    return HR_OK;
}

hr_status check_mutated_files(check_context *context, hr_error *err)
{
    hr_plugin plugin = {}; /* a 1.0 plugin has no `containers` */
    memcpy(&plugin, context->plugin, HR_MIN(sizeof plugin, context->plugin->struct_size));
    char path[PATH_MAX];
    FILE *file = plugin.containers && get_first_path(context->config, path, err) == HR_OK
                     ? fopen(path, "rb")
                     : nullptr;
    if (!file)
        return HR_OK;
    static uint8_t data[MAX_FILE_SIZE];
    const hr_bytes content = {data, fread(data, 1, sizeof data, file)};
    fclose(file);
    const hr_bytes first_bytes = {data, HR_MIN(content.size, PROBE_SIZE)};
    hr_config *config = hr_config_copy(context->config);
    HR_NEED(config, err);
    hr_status status = HR_OK;
    for (const hr_container *const *item = plugin.containers; *item && status == HR_OK; item++)
        if (!(*item)->refers_to_files && (*item)->probe_format &&
            (*item)->probe_format(path, first_bytes) > 0)
            status = check_container(context, config, (*item)->name, content, err);
    hr_config_free(config);
    return status;
}
