/* list and describe: what is installed, and what a pipeline, a config or a stage is made of. */
#include "commands.h"
#include "help.h"
#include "yaml.h"

static void print_entries(FILE *out, const char *title, json_t *entries)
{
    fprintf(out, "%s:\n", title);
    size_t i;
    json_t *entry;
    json_array_foreach (entries, i, entry) {
        char text[1024];
        snprintf(text, sizeof text, "%s [%s]", get_string(entry, "help"),
                 get_string(entry, "plugin"));
        help_print_row(out, 2, get_string(entry, "name"), text);
    }
    fputc('\n', out);
}

static void print_catalog(FILE *out, json_t *catalog)
{
    print_entries(out, "Pipelines", json_object_get(catalog, "pipelines"));
    print_entries(out, "Stages", json_object_get(catalog, "stages"));
    print_entries(out, "Containers", json_object_get(catalog, "containers"));
    print_entries(out, "Commands", json_object_get(catalog, "commands"));

    fputs("Plugins:\n", out);
    size_t i;
    json_t *plugin;
    json_array_foreach (json_object_get(catalog, "plugins"), i, plugin)
        fprintf(out, "  %-19s %-7s %s\n", get_string(plugin, "name"), get_string(plugin, "version"),
                get_string(plugin, "file"));
    json_array_foreach (json_object_get(catalog, "broken"), i, plugin)
        fprintf(out, "%s  %s: %s\n", i ? "" : "\nPlugins that did not load:\n",
                get_string(plugin, "file"), get_string(plugin, "error"));
}

static hr_status run_list(void *self, hr_call *call, hr_error *err)
{
    json_t *catalog;
    HR_PASS(catalog_load(call->config, &catalog, err));
    return result_show(catalog, print_catalog, err);
}

const hr_command list_command = {
    .struct_size = sizeof(hr_command),
    .name = "list",
    .help = "Lists the pipelines, stages, containers, commands and plugins.",
    .run = run_list,
};

static void print_entry(FILE *out, const char *kind, json_t *entry)
{
    fprintf(out, "%s (%s, from %s)\n%s\n", get_string(entry, "name"), kind,
            get_string(entry, "plugin"), get_string(entry, "help"));
    json_t *params = json_object_get(entry, "params");
    fputs(json_array_size(params) ? "\nParameters:\n" : "\nIt has no parameters.\n", out);
    help_print_params(out, params, 2);
}

static void print_stage(FILE *out, json_t *stage)
{
    char kind[64];
    snprintf(kind, sizeof kind, "%s stage", get_string(stage, "kind"));
    print_entry(out, kind, stage);
}

static void print_container(FILE *out, json_t *container)
{
    print_entry(out, "container", container);
}

static void print_outputs(FILE *out, json_t *outputs)
{
    size_t i;
    json_t *output;
    json_array_foreach (outputs, i, output) {
        fprintf(out, "  %-27s %-8s ", get_string(output, "name"), get_string(output, "dtype"));
        yaml_print_inline(out, json_object_get(output, "shape"));
        fputc('\n', out);
    }
}

static void print_description(FILE *out, json_t *description)
{
    size_t i;
    json_t *source;
    json_array_foreach (json_object_get(description, "sources"), i, source) {
        fputs(i ? "\n" : "", out);
        if (json_object_get(source, "declaration")) {
            print_entry(out, "pipeline", json_object_get(source, "declaration"));
            fputc('\n', out);
        }
        fprintf(out, "Outputs of each sample, in %s mode:\n", get_string(description, "mode"));
        print_outputs(out, json_object_get(source, "outputs"));
        fputs("\n# The same, to paste into a config in place of the pipeline:\n", out);
        yaml_print_member(out, source, "features", 0);
        yaml_print_member(out, source, "stages", 0);
    }
}

typedef struct describe_options {
    const char *stage;
} describe_options;

static const hr_param describe_params[] = {
    HR_PARAM(describe_options, stage, nullptr, "A stage or a container to describe instead.",
             .flags = HR_POSITIONAL),
};

static hr_status describe_entry(json_t *catalog, const char *name, hr_error *err)
{
    json_t *stages = json_object_get(catalog, "stages"), *stage = catalog_find(stages, name);
    if (stage)
        return result_show(json_incref(stage), print_stage, err);
    json_t *containers = json_object_get(catalog, "containers");
    json_t *container = catalog_find(containers, name);
    if (container)
        return result_show(json_incref(container), print_container, err);
    hr_error_set(err, "unknown pipeline or stage \"%s\"", name);
    json_array_extend(stages, containers);
    json_array_extend(stages, json_object_get(catalog, "pipelines"));
    if (!catalog_suggest(stages, name, err))
        hr_error_append(err, "; see headrace list, or give a config as NAME.yaml");
    return HR_ERR_CONFIG;
}

static hr_status run_describe(void *self, hr_call *call, hr_error *err)
{
    const describe_options *options = self;
    json_auto_t *catalog = nullptr;
    HR_PASS(catalog_load(call->config, &catalog, err));
    if (options->stage)
        return describe_entry(catalog, options->stage, err);
    if (!has_pipeline(call->config))
        return hr_fail(err, HR_ERR_CONFIG,
                       "name a pipeline, a config or a stage; see headrace list");

    char *json;
    HR_PASS(hr_describe(call->config, &json, err));
    json_t *description = result_parse(json), *source;
    size_t i;
    json_array_foreach (json_object_get(description, "sources"), i, source) {
        json_t *pipelines = json_object_get(catalog, "pipelines");
        json_object_set(source, "declaration",
                        catalog_find(pipelines, get_string(source, "pipeline")));
    }
    return result_show(description, print_description, err);
}

const hr_command describe_command = {
    .struct_size = sizeof(hr_command),
    .name = "describe",
    .help = "Shows a pipeline's parameters, outputs and stages, or a stage's parameters.",
    .self_size = sizeof(describe_options),
    .params = HR_PARAMS(describe_params),
    .takes_pipeline = true,
    .run = run_describe,
};
