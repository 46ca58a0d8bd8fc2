/* Files of indices and of weights, and the slices of `split`. A loader that accepts one gives
 * records that exist. */
#include "fuzz.h"

constexpr int RECORD_COUNT = 4;

static void try_setting(const char *key, const char *text, hr_bytes file)
{
    hr_error err;
    hr_config *config =
        config_of("{mode: train, batch_size: 1, files: data, features: {id: int64}}");
    REQUIRE_OK(hr_config_add_memory_file(config, "input", file, &err), err);
    REQUIRE_OK(hr_config_set_text(config, key, &text, 1, &err), err);
    hr_loader *loader;
    if (accepted(hr_loader_open(config, &loader, &err), &err)) {
        hr_batch *batch;
        REQUIRE_OK(hr_loader_next(loader, &batch, &err), err);
        const int64_t *id = hr_batch_array(batch, "id")->data;
        REQUIRE(*id >= 0 && *id < RECORD_COUNT);
        hr_batch_release(batch);
        hr_loader_close(loader);
    }
    hr_config_free(config);
}

void try_input(hr_bytes input)
{
    try_setting("indices", "input", input);
    try_setting("weights", "input", input);
    try_setting("split", take_text(&input), LITERAL(""));
}

void prepare(void)
{
    write_numbered("data", HR_PLAIN, RECORD_COUNT, 0);
    add_seed(LITERAL("3\r\n# comment\n\"1\",\n0\n2e0\n"));
    add_seed(LITERAL("[0.5, 1e300, 0, 1e-300]"));
    add_seed(LITERAL("[:25%]+[-2:1shard]"));
    add_seed(LITERAL("\223NUMPY\1\0\37\0{'descr': '<i2', 'shape': (4,)}\3\0\1\0\0\0\2\0"));
}
