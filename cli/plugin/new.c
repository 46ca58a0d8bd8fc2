/* plugin new: a project from the template in sdk/template, which is built into the program. */
#include "../catalog.h"
#include "../commands.h"
#include "template_hashes.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#define PLACEHOLDER "myplugin"

static const struct {
    const char *name;
    const unsigned char *text;
} template_files[] = {
    {"README.md",
     (const unsigned char[]){
#embed "../../sdk/template/README.md" suffix(, 0)
     }},
    {"meson.build",
     (const unsigned char[]){
#embed "../../sdk/template/meson.build" suffix(, 0)
     }},
    {"meson_options.txt",
     (const unsigned char[]){
#embed "../../sdk/template/meson_options.txt" suffix(, 0)
     }},
    {"plugin.c",
     (const unsigned char[]){
#embed "../../sdk/template/plugin.c" suffix(, 0)
     }},
    {"pyproject.toml",
     (const unsigned char[]){
#embed "../../sdk/template/pyproject.toml" suffix(, 0)
     }},
    {"test.c",
     (const unsigned char[]){
#embed "../../sdk/template/test.c" suffix(, 0)
     }},
    {"train.yaml",
     (const unsigned char[]){
#embed "../../sdk/template/train.yaml" suffix(, 0)
     }},
};

typedef struct project_options {
    const char *directory, *name;
} project_options;

static const hr_param project_params[] = {
    HR_PARAM_NAMED("folder", project_options, directory, nullptr, "A new or empty directory.",
                   .flags = HR_POSITIONAL | HR_REQUIRED | HR_PATH),
    HR_PARAM(project_options, name, nullptr,
             "Name of the plugin and its pipeline. Default: the directory's."),
};

static hr_status require_empty(const char *directory, hr_error *err)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return errno == ENOENT && *directory
                   ? HR_OK
                   : hr_fail(err, HR_ERR_IO, "%s: %s", directory, strerror(errno));
    const struct dirent *entry;
    while ((entry = readdir(listing)) && entry->d_name[0] == '.')
        ;
    closedir(listing);
    return entry ? hr_fail(err, HR_ERR_CONFIG, "%s is not empty", directory) : HR_OK;
}

/* "work/My-Pets/" gives "my_pets". */
static const char *derive_plugin_name(const char *directory, char path[PATH_MAX])
{
    if (!realpath(directory, path))
        snprintf(path, PATH_MAX, "%s", directory);
    for (size_t end = strlen(path); end > 0 && path[end - 1] == '/';)
        path[--end] = 0;
    char *name = basename(path);
    for (char *c = name; *c; c++)
        *c = (char)(strchr("- .", *c) ? '_' : tolower((unsigned char)*c));
    return name;
}

static hr_status check_name(const char *name, const hr_config *config, hr_error *err)
{
    static const char *const meson_targets[] = {"all",  "benchmark", "clean", "coverage",
                                                "dist", "install",   "test",  "uninstall"};
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (!islower((unsigned char)*name) || name[length] || name[length - 1] == '_' || length > 64)
        return hr_fail(
            err, HR_ERR_CONFIG,
            "\"%s\" cannot name a plugin; give --name of up to 64 lowercase letters, digits "
            "and inner underscores, starting with a letter",
            name);
    json_auto_t *catalog = nullptr;
    HR_PASS(catalog_load(config, &catalog, err));
    bool is_taken = catalog_find(json_object_get(catalog, "plugins"), name) ||
                    catalog_find(json_object_get(catalog, "pipelines"), name);
    const char *owner = is_taken ? "an installed plugin" : nullptr;
    for (size_t i = 0; i < HR_COUNT(meson_targets); i++)
        owner = strcmp(name, meson_targets[i]) == 0 ? "Meson" : owner;
    return owner ? hr_fail(err, HR_ERR_CONFIG,
                           "the name \"%s\" is taken by %s; give another --name", name, owner)
                 : HR_OK;
}

static hr_status write_template(const char *path, const char *text, const char *name,
                                hr_worker *worker, hr_error *err)
{
    hr_bytes *chunks =
        worker->alloc(worker, (2 * strlen(text) / strlen(PLACEHOLDER) + 1) * sizeof *chunks);
    HR_NEED(chunks, err);
    size_t count = 0;
    for (const char *found; (found = strstr(text, PLACEHOLDER));) {
        chunks[count++] = (hr_bytes){(const uint8_t *)text, (size_t)(found - text)};
        chunks[count++] = (hr_bytes){(const uint8_t *)name, strlen(name)};
        text = found + strlen(PLACEHOLDER);
    }
    chunks[count++] = (hr_bytes){(const uint8_t *)text, strlen(text)};
    return hr_write_file(path, chunks, count, err);
}

/* Sawtooth waves, each labelled with its period. */
static hr_status write_samples(const char *path, hr_error *err)
{
    hr_writer *writer;
    HR_PASS(hr_writer_open(path, &(hr_writer_options){sizeof(hr_writer_options)}, &writer, err));
    hr_status status = HR_OK;
    for (int64_t record = 0; record < 64 && status == HR_OK; record++) {
        int64_t period = 2 + record % 4;
        float signal[16];
        for (int64_t i = 0; i < 16; i++)
            signal[i] = (float)((record / 4 + i) % period);
        const hr_entry entries[] = {{"signal", HR_FLOAT32, .values = signal, .count = 16},
                                    {"label", HR_INT64, .values = &period, .count = 1}};
        status = hr_writer_add_example(writer, entries, HR_COUNT(entries), err);
    }
    if (status == HR_OK)
        status = hr_writer_finish(writer, nullptr, err);
    hr_writer_close(writer);
    return status;
}

static void print_next_steps(FILE *out, json_t *result)
{
    fprintf(out,
            "Made the plugin %s in %s. Next, in that directory:\n\n"
            "  meson setup build\n  meson test -C build\n"
            "  headrace run train.yaml --plugins build/%s.so\n  pip install .\n",
            get_string(result, "name"), get_string(result, "folder"), get_string(result, "name"));
}

static hr_status make_project(void *state, hr_call *call, hr_error *err)
{
    const project_options *self = state;
    char name_buffer[PATH_MAX], path[PATH_MAX + 32];
    HR_PASS(require_empty(self->directory, err));
    const char *name = self->name ? self->name : derive_plugin_name(self->directory, name_buffer);
    HR_PASS(check_name(name, call->config, err));

    snprintf(path, sizeof path, "%s/sample.tfrecord", self->directory);
    HR_PASS(write_samples(path, err));
    for (size_t i = 0; i < HR_COUNT(template_files); i++) {
        snprintf(path, sizeof path, "%s/%s", self->directory, template_files[i].name);
        HR_PASS(
            write_template(path, (const char *)template_files[i].text, name, call->worker, err));
    }
    json_t *result =
        json_pack("{ss so}", "name", name, "folder", json_string_nocheck(self->directory));
    return result_show(result, print_next_steps, err);
}

const hr_command plugin_new_command = {
    .struct_size = sizeof(hr_command),
    .name = "plugin new",
    .help = "Starts a plugin: a Meson project with a stage, a pipeline, records and a test.",
    .self_size = sizeof(project_options),
    .params = HR_PARAMS(project_params),
    .run = make_project,
};
