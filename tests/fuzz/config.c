/* Configs, through the parameter tables and the binding of stages, give a description or a cause.
 */
#include "fuzz.h"

void try_input(hr_bytes input)
{
    hr_error err = {""};
    char *json;
    hr_config *config = hr_config_new();
    write_test_file("job.yaml", input);
    /* A config may not lead the fuzzer to code, to files or to the network. */
    bool reaches_out = memmem(input.data, input.size, "files", 5) ||
                       memchr(input.data, '/', input.size) || memchr(input.data, '\\', input.size);
    if (accepted(hr_config_load(config, "job.yaml", &err), &err) && !reaches_out &&
        !hr_config_has(config, "plugins") && accepted(hr_describe(config, &json, &err), &err))
        json_decref(parse_and_free_json(json));
    hr_config_free(config);
}

/* Each stage with each of its parameters' defaults, and likewise each pipeline. */
static void add_defaults(const json_t *entries, const char *before, const char *between,
                         const char *after)
{
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i),
                     *params = json_object_get(entry, "params");
        char *seed;
        size_t size;
        FILE *out = open_memstream(&seed, &size);
        fprintf(out, "%s%s%s", before, json_string_value(json_object_get(entry, "name")), between);
        for (size_t k = 0; k < json_array_size(params); k++) {
            const json_t *param = json_array_get(params, k);
            const char *name = json_string_value(json_object_get(param, "name"));
            const char *default_value = json_string_value(json_object_get(param, "default"));
            if (default_value || json_is_true(json_object_get(param, "required")))
                fprintf(out, "%s: %s, ", name,
                        default_value          ? default_value
                        : strstr(name, "size") ? "8"
                                               : "x");
        }
        fputs(after, out);
        fclose(out);
        add_seed((hr_bytes){(const uint8_t *)seed, size});
        free(seed);
    }
}

void prepare(void)
{
    add_seed(LITERAL("\xef\xbb\xbf# all kinds of values\r\nmode: eval\r\nbatch_size: 1e3\r\n"
                     "pad: True\r\nseed: -1_000\r\nrank: ~\r\nlimits: {max_pixels: 9}\r\n"
                     "features:\r\n  a: &a {type: float32, shape: [2, 3], default: .inf}\r\n"
                     "  \"b c\": *a\r\n  c: {key: a, type: uint8, raw: yes, shape: -1}\r\n"));
    add_seed(LITERAL("mix:\n- {pipeline: tfrecord, weight: 2, features: {a: bytes}}\n"
                     "- features: {a: {type: int64, sequence: on}}\n  shuffle: blocks\n"));
    add_seed(LITERAL("pipeline: imagenet\nstages: [duplicate]\nedit:\n- remove: random_flip\n"
                     "- {insert: {random_grey: {p: 0.1}}, after: 'decode_image#1'}\n"));

    hr_error err;
    char *json;
    hr_config *config = config_of("");
    REQUIRE_OK(hr_list(config, &json, &err), err);
    json_t *list = parse_and_free_json(json);
    add_defaults(json_object_get(list, "pipelines"), "pipeline: ", "\nparams: {", "}");
    add_defaults(json_object_get(list, "stages"),
                 "features: {image: bytes, x: {type: int64, shape: -1}}\n"
                 "stages:\n- decode_image\n- ",
                 ": {", "}");
    json_decref(list);
    hr_config_free(config);
}
