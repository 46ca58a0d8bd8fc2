/* The launcher's rank, world size and CPU share, and the end of an evaluation on several ranks. */
#include "fixtures.h"

#include <stdlib.h>
#include <unistd.h>

#define EVAL ID "mode: eval, files: data, threads: 1, "
#define SLURM_STEP "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_STEP_TASKS_PER_NODE=2 "

/* `assignments` is like "A=1 B=2". With `is_set` false, the variables are removed. */
static void update_variables(const char *assignments, bool is_set)
{
    char *copy = strdup(assignments), *rest = copy;
    while (rest && *rest) {
        char *value = strsep(&rest, " "), *name = strsep(&value, "=");
        ck_assert_int_eq(is_set ? setenv(name, value, 1) : unsetenv(name), 0);
    }
    free(copy);
}

/* Describes a config under the given environment variables, and frees it. */
static json_t *describe_config(hr_config *config, const char *assignments)
{
    hr_error err;
    char *json;
    update_variables(assignments, true);
    ASSERT_OK(hr_describe(config, &json, &err), err);
    update_variables(assignments, false);
    hr_config_free(config);
    return parse_and_free_json(json);
}

static const char *format_rank(json_t *description)
{
    return format_string("%lld/%lld", json_integer_value(json_object_get(description, "rank")),
                         json_integer_value(json_object_get(description, "world_size")));
}

START_TEST(test_rank_defaults_to_innermost_launcher)
{
    write_numbered("data", HR_PLAIN, 0, 8, 0);
    const struct {
        const char *variables, *settings, *expected;
    } cases[] = {
        {"", "", "0/1"},
        {"RANK=2 WORLD_SIZE=3", "", "2/3"},
        {"RANK=2 WORLD_SIZE=3", "world_size: 1", "0/1"},
        {"RANK=2 WORLD_SIZE=3", "world_size: 3", "2/3"},
        {"RANK=2 WORLD_SIZE=3", "rank: 1, world_size: 5", "1/5"},
        {"RANK= WORLD_SIZE=", "", "0/1"},
        {SLURM_STEP "RANK=5 WORLD_SIZE=8", "", "5/8"},
        {SLURM_STEP "OMPI_COMM_WORLD_RANK=3 OMPI_COMM_WORLD_SIZE=4", "", "3/4"},
        {SLURM_STEP, "", "0/2"},
        {SLURM_STEP "SLURM_PTY_PORT=1", "", "0/1"},
        {SLURM_STEP "SLURM_STEP_ID=4294967290", "", "0/1"},
        {SLURM_STEP "SLURM_PTY_PORT=1 SLURM_PROCID=1", "", "1/2"},
        {"SLURM_PROCID=0 SLURM_NTASKS=4", "", "0/1"},
        {"LOCAL_RANK=1 NODE_RANK=0 WORLD_SIZE=2", "", "1/2"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        ck_assert_str_eq(format_rank(describe_config(make_config("{" EVAL "%s}", cases[i].settings),
                                                     cases[i].variables)),
                         cases[i].expected);

    /* A step that was started from an interactive shell has no terminal. */
    ck_assert_ptr_nonnull(freopen("/dev/null", "r", stdin));
    const char *nested = format_string(SLURM_STEP "SLURM_PTY_PORT=1 SLURM_TASK_PID=%d", getpid());
    ck_assert_str_eq(format_rank(describe_config(make_config("{" EVAL "}"), nested)), "0/2");

    hr_error err;
    hr_config *config = make_config("{" EVAL "}");
    ck_assert_int_eq(hr_config_set_process_group(config, 4, 4, &err), HR_ERR_USAGE);
    ASSERT_OK(hr_config_set_process_group(config, 3, 4, &err), err);
    ck_assert_str_eq(format_rank(describe_config(config, SLURM_STEP)), "3/4");
}

START_TEST(test_undetermined_rank_is_an_error)
{
    write_numbered("data", HR_PLAIN, 0, 8, 0);
    update_variables("LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=4", true);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, "{" EVAL "}"),
                    "set `rank` and `world_size`");
    update_variables("RANK=4", true);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, "{" EVAL "}"),
                    "set `rank` and `world_size`");
    update_variables("RANK=1", true);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, "{" EVAL "world_size: 2}"),
                    "give `rank` too");
}

static int64_t get_thread_count(const char *assignments)
{
    json_t *description = describe_config(make_config("{" ID "files: data}"), assignments);
    return json_integer_value(json_object_get(description, "threads"));
}

START_TEST(test_local_ranks_divide_the_cpus)
{
    write_numbered("data", HR_PLAIN, 0, 8, 0);
    int64_t all = get_thread_count(""), half = HR_MAX(1, all / 2);
    const char *uneven = "SLURM_STEP_NUM_TASKS=5 SLURM_STEP_TASKS_PER_NODE=2(x2),1 SLURM_PROCID=3";
    ck_assert_int_eq(get_thread_count("LOCAL_WORLD_SIZE=2"), half);
    ck_assert_int_eq(get_thread_count("OMPI_COMM_WORLD_LOCAL_SIZE=2"), half);
    ck_assert_int_eq(get_thread_count("LOCAL_RANK=0 WORLD_SIZE=2 MASTER_ADDR=127.0.0.1"), half);
    ck_assert_int_eq(get_thread_count("RANK=3 LOCAL_RANK=1 NODE_RANK=1 WORLD_SIZE=64"), half);
    ck_assert_int_eq(get_thread_count(SLURM_STEP), half);
    ck_assert_int_eq(get_thread_count(SLURM_STEP "SLURM_PTY_PORT=1"), all);
    ck_assert_int_eq(get_thread_count("SLURM_NTASKS_PER_NODE=2"), all);
    ck_assert_int_eq(get_thread_count(format_string("%s SLURM_NODEID=1", uneven)), half);
    ck_assert_int_eq(get_thread_count(format_string("%s SLURM_NODEID=2", uneven)), all);
    const char *bound = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 SLURM_CPU_BIND_TYPE=mask_cpu:";
    ck_assert_int_eq(get_thread_count(bound), all);
    ck_assert_int_eq(get_thread_count(format_string("%s SLURM_CPUS_PER_TASK=1", bound)), 1);
}

static const char *save_state(hr_loader *loader)
{
    hr_error err;
    char *json;
    ASSERT_OK(hr_loader_save(loader, &json, &err), err);
    const char *state = format_string("%s", json);
    hr_free(json);
    return state;
}

/* Checks that the ranks deliver all samples in order, with no empty batch, and that seeking and
 * restoring reach the last step too. */
static void check_evaluation(int sample_count, int batch_size, int world_size)
{
    hr_error err;
    hr_loader *loaders[4];
    const char *config =
        format_string(EVAL "batch_size: %d, world_size: %d", batch_size, world_size);
    int step_count = (sample_count - 1) / (batch_size * world_size) + 1;
    if (sample_count < step_count * world_size) {
        ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, "{%s, rank: 0}", config), "`pad: true`");
        hr_loader_close(open_loader("{%s, rank: 0, pad: true}", config));
        return;
    }
    for (int rank = 0; rank < world_size; rank++)
        loaders[rank] = open_loader("{%s, rank: %d}", config, rank);
    int64_t next_id = 0, ids[4];
    for (int step = 0; step < step_count; step++)
        for (int rank = 0; rank < world_size; rank++) {
            if (step == step_count - 1) {
                const char *state = save_state(loaders[rank]);
                ASSERT_OK(hr_loader_seek(loaders[rank], step, 1, &err), err);
                ck_assert_str_eq(save_state(loaders[rank]), state);
                ASSERT_OK(hr_loader_restore(loaders[rank], state, &err), err);
            }
            int64_t row_count = take_ids(loaders[rank], 1, ids);
            ck_assert_int_ge(row_count, step < step_count - 2 ? batch_size : 1);
            for (int64_t row = 0; row < row_count; row++)
                ck_assert_int_eq(ids[row], next_id++);
        }
    ck_assert_int_eq(next_id, sample_count);
    for (int rank = 0; rank < world_size; rank++) {
        ck_assert_int_eq(hr_loader_epoch(loaders[rank]), 1);
        hr_loader_close(loaders[rank]);
    }
}

START_TEST(test_no_evaluation_batch_is_empty)
{
    const int sample_counts[] = {3, 8, 9, 13, 20, 25};
    for (size_t i = 0; i < HR_COUNT(sample_counts); i++) {
        unlink("data");
        write_numbered("data", HR_PLAIN, 0, sample_counts[i], 0);
        for (int batch_size = 1; batch_size <= 3; batch_size++)
            for (int world_size = 2; world_size <= 4; world_size += 2)
                check_evaluation(sample_counts[i], batch_size, world_size);
    }
}

START_TEST(test_state_in_last_evaluation_step)
{
    write_numbered("data", HR_PLAIN, 0, 9, 0);
    hr_error err;
    int64_t ids[8];
    /* One step of 8 samples, which is also where 4 ranks with padding stop. */
    hr_loader *loader = open_loader("{" EVAL "batch_size: 8}");
    take_ids(loader, 1, ids);
    const char *state = save_state(loader);
    hr_loader_close(loader);

    loader = open_loader("{" EVAL "batch_size: 2, world_size: 4}");
    ASSERT_OK(hr_loader_restore(loader, state, &err), err);
    ck_assert(take_ids(loader, INT64_MAX, ids) == 1 && ids[0] == 8);
    hr_loader_close(loader);

    loader = open_loader("{" EVAL "batch_size: 3, world_size: 2}");
    ck_assert_int_eq(hr_loader_restore(loader, state, &err), HR_ERR_CONFIG);
    ASSERT_CONTAINS(err.message, "`pad: true`");
    hr_loader_close(loader);
}

START_TEST(test_drop_last_omits_incomplete_step)
{
    write_numbered("data", HR_PLAIN, 0, 11, 0);
    int64_t ids[11];
    hr_loader *loader = open_loader("{" EVAL "batch_size: 4, drop_last: true}");
    for (int epoch = 0; epoch < 2; epoch++)
        ck_assert(take_ids(loader, INT64_MAX, ids) == 8 && ids[0] == 0 && ids[7] == 7);
    hr_loader_close(loader);
    loader = open_loader("{" EVAL "batch_size: 2, world_size: 2, rank: 1, drop_last: true}");
    ck_assert_int_eq(take_ids(loader, INT64_MAX, ids), 4);
    ck_assert_mem_eq(ids, ((int64_t[]){2, 3, 6, 7}), 4 * sizeof *ids);
    hr_loader_close(loader);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, "{" EVAL "batch_size: 12, drop_last: true}"),
                    "too few for one `drop_last` step");
}

TCase *rank_tests(void)
{
    return CASE("ranks", test_rank_defaults_to_innermost_launcher,
                test_undetermined_rank_is_an_error, test_local_ranks_divide_the_cpus,
                test_no_evaluation_batch_is_empty, test_state_in_last_evaluation_step,
                test_drop_last_omits_incomplete_step);
}
