#include "fixtures.h"

#include <unistd.h>

#include <stdlib.h>

/* The description of a config file, or else its error. */
static const char *describe(const char *yaml)
{
    hr_error err;
    char *json = nullptr;
    write_test_text("in/train.yaml", yaml);
    hr_config *config = make_config("{}");
    hr_status status = hr_config_load(config, "in/train.yaml", &err);
    if (status == HR_OK)
        status = hr_describe(config, &json, &err);
    const char *result = format_string("%s", status == HR_OK ? json : err.message);
    hr_free(json);
    hr_config_free(config);
    return result;
}

START_TEST(a_mistake_is_named_with_its_line_and_the_nearest_name)
{
    static const char *const cases[][2] = {
        {"mode: train\nbatchsize: 3",
         "in/train.yaml:2: unknown setting \"batchsize\"; did you mean \"batch_size\"?"},
        {"mode: trian",
         "yaml:1: mode: must be one of train, eval, not \"trian\"; did you mean \"train\"?"},
        {"\npipeline: prest", "yaml:2: unknown pipeline \"prest\"; did you mean \"preset\"?"},
        {"pipeline: preset\nparams:\n  evry: 1",
         "yaml:3: pipeline preset: unknown parameter \"evry\"; did you mean \"every\"?"},
        {"files: absent\nstages:\n- draw\n- mirorr",
         "yaml:4: unknown stage \"mirorr\"; did you mean \"mirror\"?"},
        {"stages:\n- draw: {weight: 2}",
         "yaml:2: stage draw: weight: must be from 0 to 1, not \"2\""},
        {"stages:\n- draw: {every: 1.5}", "every: must be an integer, not \"1.5\""},
        {"stages:\n- draw: {every:3}", "unknown parameter \"every\"; put a space after the colon"},
        {"stages:\n- draw:\n  every: 3", "indented further"},
        {"features: {idd: int64}\nstages: draw",
         "yaml:2: stage draw (plugin stubs): there is no field \"id\"; did you mean \"idd\"?"},
        {"features: {id: bytes}\nstages: draw", "field \"id\" must be int64, but is bytes"},
        {"features: {id: int64}\nstages: [mirror, drop]",
         "stage drop (plugin stubs): cannot be or follow a batch stage"},
        {"features: {record: int64}", "\"record\" is the loader's own"},
        {"features: {x: int32}", "yaml:1: feature x: records store int64, float32 and bytes"},
        {"features: {x: {type: int64, shape: [2, -1]}}", "only the first size may be -1"},
        {"features: {x: {type: int64, shape: 3, default: [1, 2]}}",
         "has 2 values, but the shape holds 3"},
        {"seed: 1\nseed: 2", "yaml:2: \"seed\" is given twice (also on line 1)"},
        {"files: *.record", "a value that starts with * needs quotes"},
        {"params:\n\tx: 1", "indent with spaces"},
        {"mode:\u00a0train\nseed: 1", "a no-break space"},
        {"seed: 1\nmode:\u00a0train", "a no-break space"},
        {"params:\n\u00a0\u00a0every: 1", "yaml:2: a no-break space"},
        {"```yaml\nmode: train\n```", "Markdown"},
        {"seed: 1\n---\nseed: 2", "a second document"},
        {"# nothing", "holds no settings"},
        {"rank: 2\nworld_size: 2", "rank: must be below world_size"},
        {"params: {x: 1}", "no `pipeline`"},
        {"files: x\nmix: [{files: y}]", "belong in each of its entries"},
        {"pipeline: preset\nedit: {remove: drw}", "no stage \"drw\"; did you mean \"draw\"?"},
        {"pipeline: preset\nedit: {replace: draw}", "an edit is"},
        {"plugins: nowhere.so", "plugin in/nowhere.so: cannot load: No such file"},
        {"plugins: train.yaml", "plugin in/train.yaml: cannot load: "},
        {"a: &a [*a]", "no such anchor"},
        {"seed: 1\nparams: {<<: 3}", "yaml:2: <<: must be a map or a list of maps"},
        {"<<: {seed: 1}\n<<: {rank: 0}", "yaml:2: << is given twice"},
        {"<<: {rank: 0}\nseed: 1\nseed: 2", "yaml:3: \"seed\" is given twice (also on line 2)"},
        {"'<<': {seed: 1}", "unknown setting \"<<\""},
        {"pipeline: preset\nevery: 2", "yaml:2: \"every\" is not a setting, but a parameter of the "
                                       "pipeline preset; put it in `params`"},
        {"mix: [{pipeline: preset, every: 2}]", "put it in `params`"},
        {"mix: [{pipeline: preset, wieght: 2}]", "did you mean \"weight\"?"},
        {"pipeline: preset\nparams: {seed: 2}", "but a setting; move it out of `params`"},
        {"stages: mirror_each_row", "did you mean \"mirror\"?"},
        {"stages: stubs.mirorr", "did you mean \"stubs.mirror\"?"},
        {"stages: zzzzzz", "\"zzzzzz\"; `headrace list` shows all stages"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        ASSERT_CONTAINS(describe(cases[i][0]), cases[i][1]);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, "{files: x}"), "mode: is required");
}

START_TEST(a_config_as_people_save_it_means_the_same)
{
    write_numbered("in/my data", HR_PLAIN, 0, 4, 0);
    const char *clean = describe("mode: eval\nfiles: my data\nbatch_size: 1000\nrepeat: true\n");
    ASSERT_CONTAINS(clean, "\"batch_size\": 1000");
    setenv("HOME", "in", 1);
    static const char *const variants[] = {
        "\xef\xbb\xbfmode: eval\r\nfiles: my data\r\n\r\nbatch_size: 1000\r\nrepeat: true",
        "---\nmode: Eval # why not\nfiles: ['./my data']\nbatch_size: 1e3\nrepeat: True\nseed: "
        "~\n---\n",
        "mode:\teval\nfiles: ~/my data\nbatch_size: 1_000\nrepeat: yes\nparams:\nstages: []\n",
        "{\"mode\": \"eval\", \"files\": \"my data\", \"batch_size\": 1000.0, \"repeat\": true, "
        "\"params\": {}}",
    };
    for (size_t i = 0; i < HR_COUNT(variants); i++)
        ck_assert_str_eq(describe(variants[i]), clean);
}

START_TEST(test_merge_keys_expand_like_explicit_entries)
{
    const char *expected = describe("features:\n"
                                    "  a: {type: int64, shape: [2]}\n"
                                    "  b: {type: float32, shape: [2]}\n"
                                    "  c: {type: float32, shape: [2], key: k}\n"
                                    "  d: {type: int64, shape: [3]}\n");
    ASSERT_CONTAINS(expected, "\"outputs\"");
    ck_assert_str_eq(describe("features:\n"
                              "  <<: {a: &a {type: int64, shape: [2]}, d: {type: bytes, key: z}}\n"
                              "  b: &b {type: float32, <<: *a}\n"
                              "  c: {<<: [*b, *a, {key: k}]}\n"
                              "  d: {<<: *a, shape: [3]}\n"),
                     expected);
}

START_TEST(nesting_and_aliases_are_bounded)
{
    char brackets[30001] = {0};
    memset(brackets, '[', sizeof brackets - 1);
    ASSERT_CONTAINS(describe(format_string("params: %s", brackets)),
                    "nested deeper than the limit");
    const char *laughs = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
    for (int i = 0; i < 12; i++)
        laughs = format_string("%sa%d: &a%d [*a%d, *a%d, *a%d, *a%d, *a%d]\n", laughs, i + 1, i + 1,
                               i, i, i, i, i);
    ASSERT_CONTAINS(describe(laughs), "more than the limit");
}

START_TEST(later_settings_override_earlier_ones_key_by_key)
{
    hr_error err;
    char *json;
    hr_config *config = make_config("{pipeline: preset, params: {flavour: spicy, fraction: 0.5}}");
    ASSERT_OK(hr_config_set(config, "params.fraction", "0.25", &err), err);
    ck_assert(hr_config_has(config, "params.flavour") && !hr_config_has(config, "params.every"));
    ASSERT_OK(hr_describe(config, &json, &err), err);
    ASSERT_CONTAINS(json, "\"params\": {\"flavour\": \"spicy\", \"every\": 5, \"fraction\": 0.25}");
    hr_free(json);
    hr_config_free(config);
    ASSERT_CONTAINS(describe("{pipeline: preset, params: {flavour: spicy, every: 9}}"),
                    "{\"drop\": {\"to\": \"out\", \"every\": 9");
}

START_TEST(a_pipeline_is_only_its_list_of_stages)
{
    write_numbered("data", HR_PLAIN, 0, 40, 0);
    const char *base = "mode: train, files: data, batch_size: 8";
    static const char *const pairs[][2] = {
        {"seed: 0", "[{drop: {every: 3}}, draw, {mirror: {to: partner}}]"},
        {"stages: grid", "[{drop: {every: 3}}, draw, grid, {mirror: {to: partner}}]"},
        {"edit: [{remove: drop}, {replace: mirror, with: [grid]}]", "[draw, grid]"},
        {"edit: [{insert: keep, before: draw}, {insert: draw, after: mirror}, {remove: 'draw#1'}]",
         "[{drop: {every: 3}}, keep, {mirror: {to: partner}}, draw]"},
    };
    for (size_t i = 0; i < HR_COUNT(pairs); i++)
        ck_assert_uint_eq(digest_run(3, "{%s, pipeline: preset, %s}", base, pairs[i][0]),
                          digest_run(3, "{" ID "%s, stages: %s}", base, pairs[i][1]));
}

static int unbound;

static void count_unbind(void *self)
{
    unbound++;
}

START_TEST(a_stage_is_unbound_once_whether_or_not_it_bound)
{
    hr_stage stage = *test_plugin.stages[0];
    stage.unbind = count_unbind;
    hr_plugin plugin = test_plugin;
    plugin.stages = HR_LIST(hr_stage, &stage);
    use_plugin(&plugin);
    ASSERT_CONTAINS(describe("{" ID "stages: [draw, {draw: {from: absent}}, draw]}"), "no field");
    ck_assert_int_eq(unbound, 2);
}

START_TEST(a_secret_appears_nowhere)
{
    static const char *const configs[] = {"{token: hunter2}", "{token: [hunter2]}",
                                          "{token:hunter2}"};
    for (size_t i = 0; i < HR_COUNT(configs); i++) {
        const char *shown =
            describe(format_string("features: {id: int64}\nstages: {draw: %s}", configs[i]));
        ASSERT_CONTAINS(shown, "token");
        ck_assert_ptr_null(strstr(shown, "hunter2"));
    }
}

START_TEST(relative_paths_start_at_the_origin)
{
    write_numbered("in [1]/data", HR_PLAIN, 0, 3, 0);
    hr_error err;
    hr_loader *loader;
    hr_config *first = make_config("{mode: eval}");
    ASSERT_OK(hr_config_set_origin(first, "in [1]/", &err), err);
    hr_config *config = hr_config_copy(first);
    hr_config_free(first);
    ASSERT_OK(hr_config_set_text(config, "files", (const char *[]){"da*"}, 1, &err), err);
    ASSERT_OK(hr_loader_open(config, &loader, &err), err);
    hr_loader_close(loader);

    ASSERT_OK(hr_config_set(config, "seed", "x", &err), err);
    ck_assert_int_eq(hr_loader_open(config, &loader, &err), HR_ERR_CONFIG);
    ck_assert_msg(strncmp(err.message, "seed: ", 6) == 0, "%s", err.message);

    ASSERT_OK(hr_config_set_origin(config, "in [1]/train.yaml", &err), err);
    ASSERT_OK(hr_config_set(config, nullptr, "files: data\nseed: x", &err), err);
    ck_assert_int_eq(hr_loader_open(config, &loader, &err), HR_ERR_CONFIG);
    ASSERT_CONTAINS(err.message, "in [1]/train.yaml:2: seed: ");
    ASSERT_OK(hr_config_set(config, nullptr, "{seed: 1, index: ''}", &err), err);
    ASSERT_OK(hr_loader_open(config, &loader, &err), err);
    ck_assert_int_ne(access("in [1]/lock", F_OK), 0); /* an empty path is none, in any directory */
    hr_loader_close(loader);
    hr_config_free(config);
}

START_TEST(a_plugin_that_cannot_load_says_why_and_stops_no_other)
{
    ASSERT_CONTAINS(describe("plugins: " UNRESOLVED_PLUGIN),
                    "undefined symbol: a_function_that_nobody_has");
    setenv("HEADRACE_PLUGIN_PATH", "::" UNRESOLVED_PLUGIN, 1);
    ASSERT_CONTAINS(describe("pipeline: preset"), "\"outputs\"");
    ASSERT_CONTAINS(describe("stages: wanted"), "a_function_that_nobody_has");

    hr_plugin newer = test_plugin;
    newer.abi_minor++;
    use_plugin(&newer);
    ASSERT_CONTAINS(describe("seed: 1"),
                    format_string("built for plugin ABI 1.%d, but this headrace has 1.%d",
                                  HR_ABI_MINOR + 1, HR_ABI_MINOR));
    hr_plugin twice = test_plugin;
    twice.stages = HR_LIST(hr_stage, test_plugin.stages[0], test_plugin.stages[0]);
    use_plugin(&twice);
    ASSERT_CONTAINS(describe("stages: draw"), "stage \"draw\" is defined twice");
}

TCase *config_tests(void)
{
    return CASE("config", a_mistake_is_named_with_its_line_and_the_nearest_name,
                a_config_as_people_save_it_means_the_same, nesting_and_aliases_are_bounded,
                test_merge_keys_expand_like_explicit_entries,
                later_settings_override_earlier_ones_key_by_key, relative_paths_start_at_the_origin,
                a_pipeline_is_only_its_list_of_stages,
                a_stage_is_unbound_once_whether_or_not_it_bound, a_secret_appears_nowhere,
                a_plugin_that_cannot_load_says_why_and_stops_no_other);
}
