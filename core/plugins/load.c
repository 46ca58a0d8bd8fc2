#include "plugins/load.h"

#include "base/system.h"
#include "base/text.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <ltdl.h>
#include <pthread.h>
#include <stdlib.h>

/* libltdl has no lock of its own, and one error for the whole process. */
static pthread_mutex_t ltdl_lock = PTHREAD_MUTEX_INITIALIZER;
static lt_dladvise advice;
static bool ltdl_ready;

static void lock_ltdl(void)
{
    pthread_mutex_lock(&ltdl_lock);
}

static void unlock_ltdl(void)
{
    pthread_mutex_unlock(&ltdl_lock);
}

static char install_directory[PATH_MAX + sizeof "/headrace"];

/* At load time, because the library's own path may be relative to a directory that changes later.
 */
__attribute__((constructor)) static void find_install_directory(void)
{
    Dl_info self;
    char path[PATH_MAX];
    if (dladdr(install_directory, &self) && realpath(self.dli_fname, path))
        snprintf(install_directory, sizeof install_directory, "%.*s/headrace",
                 (int)(strrchr(path, '/') - path), path);
    pthread_atfork(lock_ltdl, unlock_ltdl, unlock_ltdl);
}

/* The caller holds `ltdl_lock`. */
static hr_status open_library(const char *path, const hr_plugin **def, hr_error *err)
{
    /* Resident, since a batch may outlive its loader and still point into a plugin. */
    if (!ltdl_ready)
        ltdl_ready = !lt_dlinit() && !lt_dladvise_init(&advice) && !lt_dladvise_local(&advice) &&
                     !lt_dladvise_resident(&advice);
    HR_NEED(ltdl_ready, err);
    /* libltdl binds lazily and forgets why a file did not open. The system's loader, asked first,
     * names the missing library or symbol. */
    void *probe = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!probe)
        return hr_fail(err, HR_ERR_PLUGIN, "cannot load: %s", dlerror());
    lt_dlhandle module = lt_dlopenadvise(path, advice);
    dlclose(probe);
    if (!module)
        return hr_fail(err, HR_ERR_PLUGIN, "cannot load: %s", lt_dlerror());
    *def = lt_dlsym(module, "headrace_plugin");
    if (!*def)
        return hr_fail(err, HR_ERR_PLUGIN, "not a plugin: it does not export \"headrace_plugin\"");
    return HR_OK;
}

static hr_status load_file(registry *r, const char *file, plugin_origin origin, hr_error *err)
{
    char path[PATH_MAX];
    if (!realpath(file, path)) {
        system_error(err, "cannot load");
        return HR_ERR_PLUGIN;
    }
    const hr_plugin *def = NULL;
    lock_ltdl();
    hr_status status = open_library(path, &def, err);
    unlock_ltdl();
    return status == HR_OK ? registry_add(r, def, path, origin, err) : status;
}

/* Lists a plugin that fails to load in `broken`, instead of failing. */
static hr_status try_load_file(registry *r, const char *directory, const char *name,
                               plugin_origin origin, hr_error *err)
{
    broken_plugin broken = {arena_format(r->arena, "%s/%s", directory, name), NULL};
    HR_NEED(broken.file, err);
    hr_status status = load_file(r, broken.file, origin, err);
    if (status != HR_ERR_PLUGIN)
        return status;
    HR_NEED(broken.error = arena_strdup(r->arena, err->message), err);
    LIST_PUSH(r->arena, r->broken, broken, err);
    return HR_OK;
}

static int is_plugin_file(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && text_ends_with(entry->d_name, ".so");
}

static hr_status load_directory(registry *r, const char *directory, plugin_origin origin,
                                hr_error *err)
{
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_plugin_file, versionsort);
    hr_status status = HR_OK;
    for (int i = 0; i < count; i++) {
        if (status == HR_OK)
            status = try_load_file(r, directory, entries[i]->d_name, origin, err);
        free(entries[i]);
    }
    free(entries);
    return status;
}

hr_status registry_open(registry *r, arena *a, const hr_config *config, hr_texts files,
                        hr_error *err)
{
    *r = (registry){.arena = a};
    HR_PASS(load_directory(r, install_directory, ORIGIN_BUILTIN, err));

    /* strtok_r skips empty entries, which elsewhere stand for the current directory. */
    const char *variable = getenv("HEADRACE_PLUGIN_PATH");
    char *entries = arena_strdup(a, variable ? variable : ""), *rest;
    HR_NEED(entries, err);
    for (char *entry = strtok_r(entries, ":", &rest); entry; entry = strtok_r(NULL, ":", &rest)) {
        char *slash = strrchr(entry, '/');
        if (slash && text_ends_with(entry, ".so")) {
            *slash = 0;
            HR_PASS(try_load_file(r, entry, slash + 1, ORIGIN_SEARCH_PATH, err));
        } else {
            HR_PASS(load_directory(r, entry, ORIGIN_SEARCH_PATH, err));
        }
    }
    for (size_t i = 0; i < config->plugin_directories.count; i++)
        HR_PASS(load_directory(r, config->plugin_directories.items[i], ORIGIN_SEARCH_PATH, err));
    for (size_t i = 0; i < files.count; i++)
        HR_TRY(load_file(r, files.items[i], ORIGIN_CONFIG, err), err, "plugin %s", files.items[i]);
    for (size_t i = 0; i < config->plugins.count; i++) {
        const hr_plugin *def = config->plugins.items[i];
        /* The commands of the program `headrace` are built in too. */
        bool is_builtin = def->name && strcmp(def->name, "cli") == 0;
        HR_PASS(registry_add(r, def, "(the program)", is_builtin ? ORIGIN_BUILTIN : ORIGIN_CONFIG,
                             err));
    }
    return HR_OK;
}

hr_status registry_load_remote(registry *r, hr_error *err)
{
    char directory[sizeof install_directory + sizeof "/remote"];
    snprintf(directory, sizeof directory, "%s/remote", install_directory);
    return load_directory(r, directory, ORIGIN_BUILTIN, err);
}
