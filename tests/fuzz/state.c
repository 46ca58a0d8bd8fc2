/* Saved states. One that is rejected leaves the loader where it was. After one that is accepted,
 * batches come, and their state is accepted again. */
#include "fuzz.h"

#define DATA "files: data, features: {id: int64}"
enum { RECORDS = 10 };

static const char *const configs[] = {
    "{mode: train, batch_size: 3, " DATA "}",
    "{mode: train, batch_size: 3, shuffle: blocks, " DATA "}",
    "{mode: eval, batch_size: 2, rank: 1, world_size: 2, " DATA "}",
    "{mode: train, batch_size: 4, mix: [{" DATA "}, {" DATA "}]}",
    "{mode: train, batch_size: 4, mix_unit: sample, mix: [{" DATA "}, {" DATA "}]}",
    "{mode: train, batch_size: 2, shuffle: blocks, indices: [1, 4, 5, 8, 9], " DATA "}",
    "{mode: train, batch_size: 2, buckets: {by: value, field: id, boundaries: [3, 9]}, " DATA "}",
    "{mode: eval, batch_size: 4, mix: [{" DATA "}, {" DATA "}]}",
};
static hr_loader *loaders[HR_COUNT(configs)];

static char *state_of(hr_loader *loader)
{
    hr_error err;
    char *state;
    REQUIRE_OK(hr_loader_save(loader, &state, &err), err);
    return state;
}

static void step(hr_loader *loader)
{
    hr_error err;
    hr_batch *batch;
    REQUIRE_OK(hr_loader_next(loader, &batch, &err), err);
    const int64_t *ids = hr_batch_array(batch, "id")->data;
    const int64_t *numbers = hr_batch_array(batch, "record")->data;
    for (int64_t row = 0; row < batch->rows; row++)
        REQUIRE(ids[row] == numbers[row] && ids[row] >= 0 && ids[row] < RECORDS);
    hr_batch_release(batch);
}

static void try_state(hr_loader *loader, const char *state)
{
    hr_error err;
    char *before = state_of(loader);
    bool restored = accepted(hr_loader_restore(loader, state, &err), &err);
    for (int i = 0; restored && i < 3; i++)
        step(loader);
    char *after = state_of(loader);
    if (restored)
        REQUIRE_OK(hr_loader_restore(loader, after, &err), err);
    else
        REQUIRE(strcmp(before, after) == 0);
    hr_free(before);
    hr_free(after);
}

void try_input(hr_bytes input)
{
    const char *state = take_text(&input);
    for (size_t i = 0; i < HR_COUNT(loaders); i++)
        try_state(loaders[i], state);
}

void prepare(void)
{
    write_numbered("data", HR_PLAIN, RECORDS, 0);
    for (size_t i = 0; i < HR_COUNT(configs); i++) {
        hr_error err;
        hr_config *config = config_of(configs[i]);
        REQUIRE_OK(hr_loader_open(config, &loaders[i], &err), err);
        hr_config_free(config);
        for (int steps = 0; steps < 4; steps++) {
            step(loaders[i]);
            char *state = state_of(loaders[i]);
            add_seed((hr_bytes){(const uint8_t *)state, strlen(state)});
            hr_free(state);
        }
    }
}
