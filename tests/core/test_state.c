#include "fixtures.h"

#include <unistd.h>

#define MIX                                                                                        \
    "batch_size: 4, mix: [{files: a, weight: 3, pipeline: preset}, {" ID "files: b, stages: "      \
    "draw}]"

static const char *save(hr_loader *loader)
{
    hr_error err;
    char *json;
    ASSERT_OK(hr_loader_save(loader, &json, &err), err);
    const char *kept = format_string("%s", json);
    hr_free(json);
    return kept;
}

static hr_loader *resume(const char *state, const char *config)
{
    hr_error err;
    hr_loader *loader = open_loader("{%s}", config);
    ASSERT_OK(hr_loader_restore(loader, state, &err), err);
    return loader;
}

START_TEST(a_resumed_run_gives_the_same_bytes)
{
    write_numbered("a", HR_PLAIN, 0, 22, 0);
    write_numbered("b", HR_GZIP, 100, 9, 0);
    const char *configs[] = {
        "pipeline: preset, mode: train, files: a, batch_size: 4",
        "pipeline: preset, mode: train, files: [a, b], batch_size: 4",
        "pipeline: preset, mode: eval, files: [a, b], batch_size: 4",
        ID "stages: parts, mode: train, files: a, batch_size: 4",
        "mode: train, " MIX,
        "mode: eval, " MIX,
    };
    for (size_t i = 0; i < HR_COUNT(configs); i++)
        for (int taken = 0; taken < 11; taken++) {
            hr_loader *first = open_loader("{%s}", configs[i]);
            digest_batches(first, taken);
            hr_loader *second = resume(save(first), configs[i]);
            ck_assert_uint_eq(digest_batches(second, 12), digest_batches(first, 12));
            ck_assert_str_eq(save(second), save(first));
            hr_loader_close(first);
            hr_loader_close(second);
        }
}

START_TEST(other_ranks_and_batch_sizes_repeat_nothing)
{
    write_numbered("data", HR_GZIP, 0, 100, 0);
    const char *base = ID "mode: train, files: data", *state = nullptr;
    int64_t ids[100], count = 0;
    for (int rank = 0; rank < 2; rank++) {
        hr_loader *loader = open_loader("{%s, batch_size: 5, world_size: 2, rank: %d}", base, rank);
        count += take_ids(loader, 3, ids + count);
        ck_assert_str_eq(save(loader), state ? state : save(loader));
        state = save(loader);
        hr_loader_close(loader);
    }
    for (int rank = 0; rank < 3; rank++) {
        hr_loader *loader =
            resume(state, format_string("%s, batch_size: 4, world_size: 3, rank: %d", base, rank));
        count += take_ids(loader, INT64_MAX, ids + count);
        hr_loader_close(loader);
    }
    ck_assert(count == 30 + 60 && count_distinct(ids, count) == count);

    hr_loader *loader = resume(state, format_string("%s, batch_size: 80", base));
    hr_error err;
    ASSERT_OK(hr_loader_set_epoch(loader, 0, &err), err);
    ck_assert_int_eq(hr_loader_epoch(loader), 1);
    hr_loader_close(loader);
}

START_TEST(set_epoch_goes_where_running_would)
{
    write_numbered("a", HR_PLAIN, 0, 22, 0);
    write_numbered("b", HR_PLAIN, 100, 9, 0);
    const char *configs[] = {"pipeline: preset, mode: train, files: a, batch_size: 4",
                             "mode: train, " MIX, "mode: eval, " MIX};
    for (size_t i = 0; i < HR_COUNT(configs); i++) {
        hr_error err;
        int64_t length;
        hr_loader *ran = open_loader("{%s}", configs[i]), *jumped = open_loader("{%s}", configs[i]);
        ASSERT_OK(hr_loader_length(ran, &length, &err), err);
        digest_batches(ran, 3 * (int)length);
        digest_batches(jumped, 2);
        ASSERT_OK(hr_loader_set_epoch(jumped, 3, &err), err);
        ck_assert_uint_eq(digest_batches(jumped, 2), digest_batches(ran, 2));
        ASSERT_OK(hr_loader_set_epoch(jumped, 3, &err), err);
        ck_assert_str_eq(save(jumped), save(ran));
        hr_loader_close(ran);
        hr_loader_close(jumped);
    }
}

START_TEST(seek_goes_where_running_would)
{
    write_numbered("a", HR_PLAIN, 0, 22, 0);
    write_numbered("b", HR_GZIP, 100, 9, 0);
    const char *configs[] = {
        "pipeline: preset, mode: train, files: a, batch_size: 4",
        "pipeline: preset, mode: train, files: [a, b], batch_size: 2, world_size: 3, rank: 1",
        "pipeline: preset, mode: eval, files: [a, b], batch_size: 4, world_size: 3, rank: 2",
        ID "stages: parts, mode: eval, files: a, batch_size: 4",
        "mode: train, " MIX,
        "mode: eval, " MIX,
    };
    for (size_t i = 0; i < HR_COUNT(configs); i++) {
        hr_error err;
        hr_loader *ran = open_loader("{%s}", configs[i]), *jumped = open_loader("{%s}", configs[i]);
        const char *states[24];
        uint64_t digests[24];
        for (int step = 0; step < 24; step++) {
            states[step] = save(ran);
            digests[step] = digest_batches(ran, 1);
        }
        for (int turn = 0; turn < 22; turn++) {
            int step = turn * 7 % 22;
            ASSERT_OK(hr_loader_seek(jumped, step, turn % 5, &err), err);
            ck_assert_str_eq(save(jumped), states[step]);
            for (int k = step; k < step + 3; k++)
                ck_assert_uint_eq(digest_batches(jumped, 1), digests[k]);
        }
        const char *before = save(jumped);
        ck_assert_int_eq(hr_loader_seek(jumped, -1, 1, &err), HR_ERR_USAGE);
        ck_assert_int_eq(hr_loader_seek(jumped, 0, -1, &err), HR_ERR_USAGE);
        ck_assert_int_eq(hr_loader_seek(jumped, INT64_MAX, 1, &err), HR_ERR_USAGE);
        ASSERT_CONTAINS(err.message, "there is no step");
        ck_assert_str_eq(save(jumped), before);
        hr_loader_close(ran);
        hr_loader_close(jumped);
    }
}

static _Atomic int64_t last_step_made;

static hr_status bind_nothing(void *self, hr_binder *binder, hr_error *err)
{
    return HR_OK;
}

static hr_status note_step(const void *self, hr_sample *sample, hr_error *err)
{
    last_step_made = HR_MAX(last_step_made, sample->step);
    return HR_OK;
}

START_TEST(seek_works_ahead_only_for_its_count)
{
    static const hr_stage spy = {
        sizeof spy, "spy", "A stub.", HR_STAGE_EXTRACT, .bind = bind_nothing, .process = note_step};
    static const hr_stage *const stages[] = {&spy, nullptr};
    static const hr_plugin spies = {sizeof spies, HR_ABI_MAJOR, HR_ABI_MINOR, "spies", "1", stages};
    use_plugin(&spies);
    write_numbered("a", HR_PLAIN, 0, 100, 0);
    hr_error err;
    hr_loader *loader = open_loader(
        "{" ID "mode: train, files: a, batch_size: 2, prefetch: 8, threads: 1, stages: spy}");
    ASSERT_OK(hr_loader_seek(loader, 10, 3, &err), err);
    digest_batches(loader, 3);
    usleep(20000);
    ck_assert_int_eq(last_step_made, 12);
    digest_batches(loader, 1);
    while (last_step_made < 14 + 7) /* or the test times out */
        usleep(1000);
    hr_loader_close(loader);
}

START_TEST(a_mix_draws_whole_batches_by_weight)
{
    write_numbered("a", HR_PLAIN, 0, 22, 0);
    write_numbered("b", HR_PLAIN, 100, 9, 0);
    hr_loader *loader = open_loader("{mode: train, repeat: true, " MIX "}");
    int64_t from_b = 0;
    for (int step = 0; step < 800; step++) {
        hr_batch *batch = read_next_batch(loader);
        const int64_t *source = get_batch_array(batch, "source", HR_INT64, "[4]"),
                      *id = get_batch_array(batch, "id", HR_INT64, "[4]");
        ck_assert(source[0] == source[3] && source[0] == (id[1] >= 100) && !batch->ends_epoch &&
                  batch->epoch == step / (5 + 2));
        from_b += source[0];
        hr_batch_release(batch);
    }
    hr_loader_close(loader);
    ck_assert(from_b > 200 - 49 && from_b < 200 + 49); /* four standard deviations */
}

static void assert_refused(const char *state, const char *config, const char *why)
{
    hr_error err;
    hr_loader *loader = open_loader("{" ID "batch_size: 2, %s}", config);
    const char *before = save(loader);
    ck_assert_int_eq(hr_loader_restore(loader, state, &err), HR_ERR_CONFIG);
    ASSERT_CONTAINS(err.message, why);
    ck_assert_str_eq(save(loader), before);
    hr_loader_close(loader);
}

START_TEST(a_state_from_another_run_is_refused)
{
    write_numbered("data", HR_PLAIN, 10, 8, 0);
    write_numbered("moved/copy", HR_PLAIN, 10, 8, 0);
    write_numbered("alike", HR_PLAIN, 22, 8, 0);
    write_numbered("longer", HR_PLAIN, 10, 9, 0);
    hr_loader *loader = open_loader("{" ID "batch_size: 2, mode: train, files: data}");
    digest_batches(loader, 1);
    const char *state = save(loader);
    hr_loader_close(loader);
    hr_loader_close(resume(state, "batch_size: 2, mode: train, files: moved"));
    assert_refused(state, "mode: train, files: alike", "other content");
    assert_refused(state, "mode: train, files: longer", "it had 8 samples, and this has 9");
    assert_refused(state, "mode: train, files: data, seed: 5", "seed 0, not 5");
    assert_refused(state, "mode: train, files: data, shuffle: blocks", "shuffle: full");
    assert_refused(state, "mode: eval, files: data", "mode train");
    assert_refused("{\"version\": 3}", "mode: train, files: data", "version 3");
    assert_refused("{\"version\": 1}", "mode: train, files: data", "damaged");
    assert_refused("[", "mode: train, files: data", "not JSON");
}

/* States that users have stored are positions in this very order, over this very fingerprint. */
START_TEST(states_of_version_1_resume_where_they_were)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    hr_error err;
    for (int64_t i = 0; i < 3000; i++) {
        char payload[1000] = {0};
        memcpy(payload, &i, sizeof i);
        ASSERT_OK(hr_writer_add(writer, (hr_bytes){(uint8_t *)payload, sizeof payload}, &err), err);
    }
    finish_records(writer);
    const struct {
        const char *shuffle;
        int64_t records[4];
    } stored[] = {{"full", {1828, 2557, 639, 2504}}, {"blocks", {320, 1067, 1822, 2807}}};
    for (size_t i = 0; i < HR_COUNT(stored); i++) {
        hr_loader *loader = resume(
            format_string(
                "{\"version\": 1, \"mode\": \"train\", \"seed\": \"7\", \"epoch\": 2, "
                "\"position\": 40, "
                "\"step\": 1510, \"sources\": [{\"samples\": 3000, \"data\": \"e8a595a3d9c3a46b\", "
                "\"shuffle\": \"%s\", \"epoch\": 2, \"position\": 40}]}",
                stored[i].shuffle),
            format_string("mode: train, files: data, batch_size: 4, seed: 7, shuffle: %s",
                          stored[i].shuffle));
        hr_batch *batch = read_next_batch(loader);
        ck_assert_mem_eq(get_batch_array(batch, "record", HR_INT64, "[4]"), stored[i].records,
                         sizeof stored[i].records);
        ck_assert(batch->epoch == 2 && batch->step == 1510);
        hr_batch_release(batch);
        hr_loader_close(loader);
    }
}

TCase *state_tests(void)
{
    return CASE("state", a_resumed_run_gives_the_same_bytes,
                other_ranks_and_batch_sizes_repeat_nothing, set_epoch_goes_where_running_would,
                seek_goes_where_running_would, seek_works_ahead_only_for_its_count,
                a_mix_draws_whole_batches_by_weight, a_state_from_another_run_is_refused,
                states_of_version_1_resume_where_they_were);
}
