/* Running a plugin's command. */
#include "base/text.h"
#include "io/glob.h"
#include "pipeline/limits.h"
#include "pipeline/setup.h"
#include "plugins/load.h"

/* Commands read batches on the host, whichever `device` the config names for training. */
static hr_status open_host_loader(const hr_config *config, hr_loader **loader, hr_error *err)
{
    SCOPED(config_release) hr_config *copy = hr_config_copy(config);
    HR_NEED(copy, err);
    HR_PASS(hr_config_set(copy, nullptr, "{device: cpu, execution: cpu}", err));
    return hr_loader_open(copy, loader, err);
}

static const hr_client client = {
    .struct_size = sizeof(hr_client),
    .free = hr_free,
    .config_new = hr_config_new,
    .config_copy = hr_config_copy,
    .config_free = hr_config_free,
    .config_set = hr_config_set,
    .config_set_text = hr_config_set_text,
    .config_has = hr_config_has,
    .loader_open = open_host_loader,
    .loader_next = hr_loader_next,
    .loader_length = hr_loader_length,
    .loader_close = hr_loader_close,
    .batch_release = hr_batch_release,
    .records_open = hr_records_open,
    .records_count = hr_records_count,
    .records_get = hr_records_get,
    .records_close = hr_records_close,
    .writer_open = hr_writer_open,
    .writer_add = hr_writer_add,
    .writer_add_example = hr_writer_add_example,
    .writer_finish = hr_writer_finish,
    .writer_close = hr_writer_close,
    .write_file = hr_write_file,
    .command_run = hr_command_run,
};

typedef struct call {
    hr_call api;
    context context;
    const plugin *plugin; /* that defines the command */
    worker worker;
    json_t *results;
} call;

static hr_status call_service(hr_call *api, const char *id, const void **table, hr_error *err)
{
    call *c = (call *)api;
    return registry_load_service(&c->context.registry, c->plugin, id, table, err);
}

static hr_status call_progress(hr_call *api, const char *name, int64_t done, int64_t total,
                               hr_error *err)
{
    return poll_progress(&((call *)api)->context.reporter, (hr_progress){name, done, total}, err);
}

HR_PRINTF(2, 3) static void call_log_message(hr_call *api, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    log_message_va(&((call *)api)->context.reporter, format, args);
    va_end(args);
}

static void call_report(hr_call *api, hr_arg result)
{
    call *c = (call *)api;
    c->results = json_with_arg(c->results, &result);
}

static void call_report_json(hr_call *api, const char *json)
{
    call *c = (call *)api;
    if (json_object_update_new(c->results, json_loads(json, JSON_ALLOW_NUL, nullptr)) != 0) {
        json_decref(c->results);
        c->results = nullptr;
    }
}

static hr_status call_glob(hr_worker *w, const char *pattern, hr_texts *paths, hr_error *err)
{
    return glob_find_paths(nullptr, &get_worker(w)->scratch, pattern, paths, err);
}

static hr_status call_read_file(hr_worker *w, const char *path, hr_bytes *content, hr_error *err)
{
    return file_read_contents(nullptr, &get_worker(w)->scratch, path, content, err);
}

static hr_status run_command(call *c, const hr_config *config, const char *name,
                             const hr_config *arguments, hr_error *err)
{
    const registry_entry *command;
    void *self;
    HR_PASS(context_open(&c->context, config, err));
    HR_PASS(registry_find(&c->context.registry, ENTRY_COMMAND, name, &command, err));
    c->plugin = command->plugin;
    HR_PASS(limits_instantiate(&c->context, command, arguments ? arguments->root : nullptr, &self,
                               err));
    if (c->context.settings.threads > 1)
        HR_PASS(pool_open(c->context.settings.threads - 1, &c->worker.pool, err));
    c->api = (hr_call){sizeof(hr_call), &client,        c->context.config, &c->worker.api,
                       call_service,    call_progress,  call_log_message,  call_report,
                       call_glob,       call_read_file, call_report_json};
    return command->command.run(self, &c->api, err);
}

hr_status hr_command_run(const hr_config *config, const char *name, const hr_config *arguments,
                         char **json, hr_error *err)
{
    call c = {.worker = make_worker(nullptr), .results = json_object()};
    hr_status status = run_command(&c, config, name, arguments, err);
    pool_close(c.worker.pool);
    worker_free(&c.worker);
    context_close(&c.context);
    if (status == HR_OK)
        return json_serialize(c.results, json, err);
    json_decref(c.results);
    return status;
}
