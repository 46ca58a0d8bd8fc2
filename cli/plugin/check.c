/* plugin check. The program never loads the plugin itself: it runs itself once for each check, with
 * --only, so that a crash or a hang is reported as a failed check. */
#include "run_checks.h"
#include "static_checks.h"

#include "../commands.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct check_options {
    const char *file;
    hr_texts configs;
    int64_t timeout;
    const char *only;
} check_options;

static const hr_param check_params[] = {
    HR_PARAM(check_options, file, nullptr, "The plugin's file.",
             .flags = HR_POSITIONAL | HR_REQUIRED),
    HR_PARAM(check_options, configs, nullptr,
             "Configs that use it on real records, to be run as well.", .flags = HR_POSITIONAL),
    HR_PARAM(check_options, timeout, "60", "Seconds after which a check counts as hung.", .min = 1,
             .max = 86400),
    HR_PARAM(check_options, only, nullptr,
             "Run the check of this name in this process, as for a debugger."),
};

/* Sets the search path to the plugin files in `catalog`, without those of `excluded_plugin`, so
 * that an installed copy cannot supply what the checked build lacks. */
static hr_status set_plugin_path(json_t *catalog, const char *excluded_plugin, hr_error *err)
{
    char *path = nullptr;
    size_t size, i;
    FILE *out = open_memstream(&path, &size);
    HR_NEED(out, err);
    json_t *plugin;
    json_array_foreach (json_object_get(catalog, "plugins"), i, plugin)
        if (*get_string(plugin, "file") == '/' &&
            strcmp(get_string(plugin, "name"), excluded_plugin) != 0)
            fprintf(out, "%s:", get_string(plugin, "file"));
    bool set = fclose(out) == 0 && setenv("HEADRACE_PLUGIN_PATH", path, 1) == 0;
    free(path);
    HR_NEED(set, err);
    return HR_OK;
}

/* ---- One check, in its own process ---- */

static hr_status load_plugin(check_context *context, hr_error *err)
{
    /* The host loads it first, and so finds unresolved symbols and a wrong ABI version. */
    json_auto_t *full_catalog = nullptr;
    HR_PASS(hr_config_set_text(context->config, "plugins", &context->file, 1, err));
    HR_PASS(catalog_load(context->config, &full_catalog, err));
    char path[PATH_MAX];
    void *module = realpath(context->file, path) ? dlopen(path, RTLD_NOW) : nullptr;
    HR_NEED(module && (context->plugin = dlsym(module, "headrace_plugin")), err);
    HR_PASS(set_plugin_path(full_catalog, context->plugin->name, err));
    HR_PASS(hr_config_add_plugin(context->config, context->plugin,
                                 err)); /* a config may replace `plugins` */
    return catalog_load(context->config, &context->catalog, err);
}

static const char *skip_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : nullptr;
}

#define MALFORMED_PREFIX "bad input to "

static hr_status run_check(check_context *context, const char *check, hr_error *err)
{
    HR_PASS(load_plugin(context, err));
    const char *suffix = skip_prefix(check, MALFORMED_PREFIX), *target = suffix ? suffix : check,
               *name;
    const bool is_malformed = suffix != nullptr;
    if ((name = skip_prefix(target, "stage ")))
        return check_stage(context, name, is_malformed, err);
    if ((name = skip_prefix(target, "pipeline ")))
        return check_pipeline(context, name, is_malformed, err);
    if ((name = skip_prefix(target, "config ")))
        return is_malformed ? check_mutated_config(context, name, err)
                            : check_config(context, name, err);
    if (strcmp(check, "symbols") == 0)
        return check_symbols(context, err);
    if (strcmp(check, "declarations") == 0)
        return check_declarations(context, err);
    return strcmp(check, "load") == 0 ? HR_OK : hr_fail(err, HR_ERR_CONFIG, "no such check");
}

static void add_run_checks(json_t *checks, const char *kind, const char *name)
{
    char check[PATH_MAX + 64]; /* a path need not be UTF-8, as json_sprintf requires */
    snprintf(check, sizeof check, MALFORMED_PREFIX "%s %s", kind, name);
    json_array_append_new(checks, json_string_nocheck(skip_prefix(check, MALFORMED_PREFIX)));
    json_array_append_new(checks, json_string_nocheck(check));
}

static json_t *list_checks(const hr_plugin *plugin)
{
    json_t *checks = json_pack("[ss]", "symbols", "declarations");
    for (const hr_stage *const *d = plugin->stages; d && *d; d++)
        add_run_checks(checks, "stage", (*d)->name);
    for (const hr_pipeline *const *d = plugin->pipelines; d && *d; d++)
        add_run_checks(checks, "pipeline", (*d)->name);
    return checks;
}

/* A message may quote bytes that are not UTF-8, which JSON cannot carry. */
static json_t *make_result(const char *outcome, const char *detail)
{
    hr_error ascii;
    hr_error_set(&ascii, "%s", detail);
    for (char *c = ascii.message; *c; c++)
        *c = (char)(*c & 0x80 ? '?' : *c);
    json_t *text = json_string(detail);
    return json_pack("{ss so}", "outcome", outcome, "detail",
                     text ? text : json_string(ascii.message));
}

/* The path of the synthetic records. The parent sets it, so that it can remove the file after a
 * crash. */
#define RECORDS_VARIABLE "HEADRACE_CHECK_RECORDS"

static hr_status run_check_in_process(const check_options *self, const char *records, hr_error *err)
{
    check_context context = {self->file, .config = hr_config_new(), .records = records,
                             .timeout = self->timeout};
    HR_NEED(context.config, err);
    hr_error message = {""};
    json_t *result;
    if (run_check(&context, self->only, &message) != HR_OK) {
        result = make_result("failed", message.message);
    } else if (context.rows == 0 && context.rejection.message[0]) {
        result = make_result("not run", context.rejection.message);
    } else if (strcmp(self->only, "load") == 0) {
        hr_error_set(&message, "%s %s, for ABI %d.%d", context.plugin->name,
                     context.plugin->version, context.plugin->abi_major, context.plugin->abi_minor);
        result = make_result("ok", message.message);
        json_object_set_new(result, "next", list_checks(context.plugin));
    } else {
        result = make_result("ok", "");
        if (context.digest)
            json_object_set_new(result, "digest", json_sprintf("%016" PRIx64, context.digest));
    }
    json_decref(context.catalog);
    hr_config_free(context.config);
    return result_show(result, nullptr, err);
}

/* ---- All checks ---- */

static json_t *classify_exit(int wait_status, FILE *output, int64_t timeout)
{
    hr_error message;
    char text[400] = "";
    rewind(output);
    json_t *result = wait_status == 0 ? json_loadf(output, 0, nullptr) : nullptr;
    if (json_object_get(result, "outcome"))
        return result;
    json_decref(result);
    rewind(output);
    if (fgets(text, sizeof text, output))
        text[strcspn(text, "{\n")] = 0;

    if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) == SIGALRM)
        hr_error_set(&message, "hung: no result in %" PRId64 " s", timeout);
    else if (WIFSIGNALED(wait_status))
        hr_error_set(&message, "crashed: %s", strsignal(WTERMSIG(wait_status)));
    else if (wait_status != 0 || ftell(output) == 0)
        hr_error_set(&message, "ended the process, with status %d", WEXITSTATUS(wait_status));
    else
        hr_error_set(&message, "printed, which a plugin never does");
    if (*text)
        hr_error_append(&message, ": %s", text);
    return make_result("failed", message.message);
}

static hr_status spawn_check(const check_options *self, const char *check, json_t **result,
                             hr_error *err)
{
    FILE *output = tmpfile();
    if (!output)
        return hr_fail(err, HR_ERR_IO, "cannot make a temporary file: %s", strerror(errno));
    char timeout[24];
    snprintf(timeout, sizeof timeout, "%" PRId64, self->timeout);
    const char *args[] = {"headrace", "plugin", "check", "--json",   "--timeout", timeout,
                          "--only",   check,    "--",    self->file, nullptr};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDERR_FILENO);
    pid_t child;
    int spawn_error =
        posix_spawn(&child, "/proc/self/exe", &actions, nullptr, (char **)args, environ);
    posix_spawn_file_actions_destroy(&actions);
    int wait_status = 0;
    while (!spawn_error && waitpid(child, &wait_status, 0) < 0 && errno == EINTR)
        kill(child, SIGKILL); /* the user asked to stop */
    *result = spawn_error ? nullptr : classify_exit(wait_status, output, self->timeout);
    fclose(output);
    if (spawn_error)
        return hr_fail(err, HR_ERR_IO, "cannot start a check: %s", strerror(spawn_error));
    HR_NEED(*result, err);
    return HR_OK;
}

static hr_status add_result(const check_options *self, const char *check, json_t *results,
                            hr_error *err)
{
    json_auto_t *result = nullptr, *repeated = nullptr;
    HR_PASS(spawn_check(self, check, &result, err));
    if (*get_string(result, "digest")) {
        HR_PASS(spawn_check(self, check, &repeated, err));
        if (!json_equal(result, repeated)) {
            json_decref(result);
            result =
                *get_string(repeated, "digest")
                    ? make_result("failed", "gives other bytes in another process; they must not "
                                            "depend on the clock, an address or the process id")
                    : json_incref(repeated);
        }
    }
    json_object_del(result, "digest");
    json_object_set_new(result, "check", json_string_nocheck(check));
    HR_NEED(json_array_append(results, result) == 0, err);
    return HR_OK;
}

static size_t count_outcome(json_t *results, const char *outcome)
{
    size_t count = 0, i;
    json_t *result;
    json_array_foreach (results, i, result)
        count += strcmp(get_string(result, "outcome"), outcome) == 0;
    return count;
}

static void print_results(FILE *out, json_t *report)
{
    json_t *results = json_object_get(report, "checks"), *result;
    size_t i, not_run = count_outcome(results, "not run");
    json_array_foreach (results, i, result) {
        const char *detail = get_string(result, "detail");
        fprintf(out, "%-8s %s%s%.*s\n", get_string(result, "outcome"), get_string(result, "check"),
                *detail ? ": " : "", (int)strcspn(detail, "\r\n"), detail);
    }
    fprintf(out, "%zu ok, %zu failed, %zu not run%s\n", count_outcome(results, "ok"),
            count_outcome(results, "failed"), not_run,
            not_run ? " (on synthetic input; name a config to run those on real records)" : "");
}

static hr_status run_all_checks(const check_options *self, hr_call *call, hr_error *err)
{
    json_auto_t *catalog = nullptr, *results = json_array();
    HR_PASS(catalog_load(call->config, &catalog, err));
    HR_PASS(set_plugin_path(catalog, "", err));
    HR_PASS(add_result(self, "load", results, err));

    json_t *loaded = json_array_get(results, 0), *check;
    json_auto_t *checks = json_incref(json_object_get(loaded, "next"));
    json_object_del(loaded, "next");
    for (size_t i = 0; i < self->configs.count; i++)
        add_run_checks(checks, "config", self->configs.items[i]);
    size_t done;
    int64_t total = (int64_t)json_array_size(checks);
    json_array_foreach (checks, done, check) {
        HR_PASS(add_result(self, json_string_value(check), results, err));
        HR_PASS(call->progress(call, "checking", (int64_t)done + 1, total, err));
    }
    HR_PASS(result_show(json_pack("{sO}", "checks", results), print_results, err));
    return count_outcome(results, "failed")
               ? hr_fail(err, HR_ERR_PLUGIN, "%s did not pass its checks", self->file)
               : HR_OK;
}

static hr_status check_plugin(void *state, hr_call *call, hr_error *err)
{
    const check_options *self = state;
    const char *inherited = getenv(RECORDS_VARIABLE), *temporary = getenv("TMPDIR");
    if (self->only && inherited) {
        alarm((unsigned)self->timeout);
        return run_check_in_process(self, inherited, err);
    }

    char directory[PATH_MAX], records[PATH_MAX + sizeof "/records"];
    snprintf(directory, sizeof directory, "%s/headrace-XXXXXX",
             temporary && *temporary ? temporary : P_tmpdir);
    if (!mkdtemp(directory))
        return hr_fail(err, HR_ERR_IO, "%s: %s", directory, strerror(errno));
    snprintf(records, sizeof records, "%s/records", directory);
    setenv(RECORDS_VARIABLE, records, 1);
    hr_status status =
        self->only ? run_check_in_process(self, records, err) : run_all_checks(self, call, err);
    remove(records);
    remove(directory);
    return status;
}

const hr_command plugin_check_command = {
    .struct_size = sizeof(hr_command),
    .name = "plugin check",
    .help = "Checks that a plugin follows the ABI's rules, with a separate process for each check.",
    .self_size = sizeof(check_options),
    .params = HR_PARAMS(check_params),
    .run = check_plugin,
};
