/* plugin sdk: where this installation keeps what a plugin's build needs. */
#include "../commands.h"
#include "../results.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

typedef struct sdk_options {
    const char *part;
} sdk_options;

static const hr_param sdk_params[] = {
    HR_PARAM(sdk_options, part, nullptr,
             "The header directory, the client library's file, the directory of installed "
             "plugins, or that of the CMake package. Default: all four.",
             .choices = "include|library|plugins|cmake", .flags = HR_POSITIONAL),
};

static hr_status add_path(json_t *paths, const char *part, const char *sibling_file,
                          const char *relative, hr_error *err)
{
    char joined[2 * PATH_MAX], path[PATH_MAX];
    snprintf(joined, sizeof joined, "%.*s/%s", (int)(strrchr(sibling_file, '/') - sibling_file),
             sibling_file, relative);
    if (!realpath(joined, path))
        return hr_fail(err, HR_ERR_IO, "%s: %s", joined, strerror(errno));
    HR_NEED(json_object_set_new(paths, part, json_string_nocheck(path)) == 0, err);
    return HR_OK;
}

static hr_status print_sdk_paths(void *state, hr_call *call, hr_error *err)
{
    const sdk_options *self = state;
    char program[PATH_MAX], library[PATH_MAX];
    Dl_info loaded;
    if (!realpath("/proc/self/exe", program) || !dladdr(hr_version(), &loaded) ||
        !realpath(loaded.dli_fname, library))
        return hr_fail(err, HR_ERR_IO, "cannot find the program's own files: %s", strerror(errno));

    json_auto_t *paths = json_object();
    HR_PASS(add_path(paths, "include", program, INCLUDE_FROM_PROGRAM, err));
    HR_PASS(add_path(paths, "library", library, basename(library), err));
    HR_PASS(add_path(paths, "plugins", library, "headrace", err));
    HR_PASS(add_path(paths, "cmake", library, "cmake/headrace", err));
    if (self->part)
        json_object_set(paths, "text", json_object_get(paths, self->part));
    return result_show(json_incref(paths), nullptr, err);
}

const hr_command plugin_sdk_command = {
    .struct_size = sizeof(hr_command),
    .name = "plugin sdk",
    .help = "Prints where the headers, the client library, the plugins and the CMake package are.",
    .self_size = sizeof(sdk_options),
    .params = HR_PARAMS(sdk_params),
    .run = print_sdk_paths,
};
