/* Commands that plugins add to the command line, such as "pack imagenet" and "preview". */
#ifndef HEADRACE_COMMAND_H
#define HEADRACE_COMMAND_H

#include <headrace.h>
#include <headrace/params.h>
#include <headrace/value.h>

/* The client API of headrace.h, for plugins, which link to nothing of the host's. */
typedef struct hr_client {
    uint32_t struct_size;
    __typeof__(hr_free) *free;
    __typeof__(hr_config_new) *config_new;
    __typeof__(hr_config_copy) *config_copy;
    __typeof__(hr_config_free) *config_free;
    __typeof__(hr_config_set) *config_set;
    __typeof__(hr_config_set_text) *config_set_text;
    __typeof__(hr_config_has) *config_has;
    __typeof__(hr_loader_open) *loader_open;
    __typeof__(hr_loader_next) *loader_next;
    __typeof__(hr_loader_length) *loader_length;
    __typeof__(hr_loader_close) *loader_close;
    __typeof__(hr_batch_release) *batch_release;
    __typeof__(hr_records_open) *records_open;
    __typeof__(hr_records_count) *records_count;
    __typeof__(hr_records_get) *records_get;
    __typeof__(hr_records_close) *records_close;
    __typeof__(hr_writer_open) *writer_open;
    __typeof__(hr_writer_add) *writer_add;
    __typeof__(hr_writer_add_example) *writer_add_example;
    __typeof__(hr_writer_finish) *writer_finish;
    __typeof__(hr_writer_close) *writer_close;
    __typeof__(hr_write_file) *write_file;
    __typeof__(hr_command_run) *command_run;
} hr_client;

/* One run of a command. Only the thread that runs it may call these, so tasks of worker->parallel
 * use only the worker that they are given. */
typedef struct hr_call hr_call;
struct hr_call {
    uint32_t struct_size;
    const hr_client *client;
    const hr_config *config; /* the user's settings, with the program's hooks */
    hr_worker *worker;       /* what it allocates lasts until the command ends */

    hr_status (*service)(hr_call *call, const char *id, const void **table, hr_error *err);
    /* Call it several times a second in long work. It fails once the user cancels. */
    hr_status (*progress)(hr_call *call, const char *task, int64_t done, int64_t total,
                          hr_error *err);
    /* Logs a message for the user. */
    HR_PRINTF(2, 3) void (*note)(hr_call *call, const char *format, ...);
    /* Adds to the results, which the program shows as text or JSON. Commands never print. A result
     * named "text" replaces all others in text output, and is left out of JSON. */
    void (*report)(hr_call *call, hr_arg result);
    /* As in hr_recipe. The results are in memory from `worker`: a parallel task may pass its
     * worker. */
    hr_status (*glob)(hr_worker *worker, const char *pattern, hr_texts *paths, hr_error *err);
    hr_status (*read_file)(hr_worker *worker, const char *path, hr_bytes *content, hr_error *err);
    /* Adds all the members of a JSON object to the results. */
    void (*report_json)(hr_call *call, const char *json);
};

typedef struct hr_command {
    uint32_t struct_size;
    const char *name, *help; /* a name is one word or two */
    size_t self_size;
    hr_params params;
    bool takes_pipeline; /* its command line names a pipeline and its settings, as `run` does */
    /* [the calling thread] `self` holds the parameters. */
    hr_status (*run)(void *self, hr_call *call, hr_error *err);
} hr_command;

typedef struct hr_file_name {
    char text[260]; /* exceeds NAME_MAX, so a truncated name fails when it is opened */
} hr_file_name;

/* Escapes `name` as one path component that is distinct for each name:
 * "/" becomes ".", and all but letters, digits, "_" and "-" becomes %XX. */
static inline hr_file_name hr_file_name_of(const char *name)
{
    hr_file_name out = {""};
    for (size_t used = 0; *name && used + 3 < sizeof out.text; name++) {
        unsigned char c = (unsigned char)*name;
        if (((c | 32) >= 'a' && (c | 32) <= 'z') || strchr("0123456789_-/", c))
            out.text[used++] = (char)(c == '/' ? '.' : c);
        else
            used += (size_t)snprintf(out.text + used, 4, "%%%02X", c);
    }
    return out;
}

#endif
