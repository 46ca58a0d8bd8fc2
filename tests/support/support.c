#include "support.h"

#include <ftw.h>
#include <stdlib.h>
#include <unistd.h>

constexpr size_t MAX_LOG_SIZE = 8000; /* bytes */

static char root[] = "/tmp/headrace-test-XXXXXX";
static const hr_plugin *test_plugin;
static const char *logged_messages = "";

/* Keeps `memory` reachable, so that a leak checker reports only the library's leaks. */
static void *retain_memory(void *memory)
{
    static struct retained {
        struct retained *next;
        void *memory;
    } *volatile all;
    struct retained *entry = malloc(sizeof *entry);
    if (!entry || !memory)
        abort();
    *entry = (struct retained){all, memory};
    all = entry;
    return memory;
}

HR_PRINTF(1, 0) static const char *format_va_list(const char *format, va_list args)
{
    char *result;
    return retain_memory(vasprintf(&result, format, args) < 0 ? nullptr : result);
}

/* Declares `name` as the text of the calling function's variable arguments. */
#define FORMATTED(name, format)                                                                    \
    va_list args;                                                                                  \
    va_start(args, format);                                                                        \
    const char *name = format_va_list(format, args);                                               \
    va_end(args)

const char *format_string(const char *format, ...)
{
    FORMATTED(result, format);
    return result;
}

void assert_contains_at(const char *string, const char *substring, const char *file, int line)
{
    ck_assert_msg(strstr(string, substring), "%s:%d: \"%s\" lacks \"%s\"", file, line, string,
                  substring);
}

/* ---- Running ---- */

static void enter_test_directory(void)
{
    char *directory = (char *)format_string("%s/XXXXXX", root);
    ck_assert(mkdtemp(directory) && chdir(directory) == 0);
    setenv("HEADRACE_CACHE", format_string("%s/.cache", directory), 1);
}

TCase *make_empty_case(const char *name)
{
    TCase *result = tcase_create(name);
    tcase_set_timeout(result, 30);
    return result;
}

TCase *make_case(const char *name, const TTest *const *tests)
{
    TCase *result = make_empty_case(name);
    for (; *tests; tests++)
        tcase_add_test(result, *tests);
    return result;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
    return remove(path);
}

int run_cases(const char *name, TCase *const *cases)
{
    if (!mkdtemp(root))
        return EXIT_FAILURE;
    Suite *suite = suite_create(name);
    for (; *cases; cases++) {
        tcase_add_checked_fixture(*cases, enter_test_directory, nullptr);
        suite_add_tcase(suite, *cases);
    }
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    bool passed = srunner_ntests_run(runner) > 0 && srunner_ntests_failed(runner) == 0;
    srunner_free(runner);
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}

/* ---- Files ---- */

void write_test_file(const char *path, const void *data, size_t size)
{
    hr_error err;
    unlink(path); /* replacing a file would make the system flush it */
    ASSERT_OK(hr_write_file(path, &(hr_bytes){data, size}, 1, &err), err);
}

void write_test_text(const char *path, const char *content)
{
    write_test_file(path, content, strlen(content));
}

uint8_t *read_test_file(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rb");
    ck_assert_msg(file && fseek(file, 0, SEEK_END) == 0, "cannot read %s", path);
    *size = (size_t)ftell(file);
    uint8_t *data = retain_memory(calloc(1, *size + 1));
    rewind(file);
    ck_assert_uint_eq(fread(data, 1, *size, file), *size);
    fclose(file);
    return data;
}

hr_writer *start_records(const char *path, int32_t compression)
{
    hr_error err;
    hr_writer *writer;
    hr_writer_options options = {sizeof options, compression, .overwrite = true};
    ASSERT_OK(hr_writer_open(path, &options, &writer, &err), err);
    return writer;
}

void add_example(hr_writer *writer, const hr_entry *entries, size_t count)
{
    hr_error err;
    if (hr_writer_add_example(writer, entries, count, &err) != HR_OK) /* a passing check is slow */
        ck_abort_msg("%s", err.message);
}

void finish_records(hr_writer *writer)
{
    hr_error err;
    ASSERT_OK(hr_writer_finish(writer, nullptr, &err), err);
    hr_writer_close(writer);
}

hr_entry make_feature_list(hr_entry entry, size_t steps, const int64_t *lengths)
{
    return (hr_entry){entry.key, entry.dtype, true, entry.values, entry.count, steps, lengths};
}

/* ---- Loaders ---- */

void use_plugin(const hr_plugin *plugin)
{
    test_plugin = plugin;
}

const char *get_logged_messages(void)
{
    return logged_messages;
}

static void log_message(void *user, const char *message)
{
    if (strlen(logged_messages) < MAX_LOG_SIZE)
        logged_messages = format_string("%s%s\n", logged_messages, message);
}

hr_config *make_config(const char *format, ...)
{
    FORMATTED(yaml, format);
    hr_error err;
    hr_config *config = hr_config_new();
    hr_config_set_hooks(config, &(hr_hooks){sizeof(hr_hooks), .note = log_message});
    ASSERT_OK(hr_config_set(config, nullptr, yaml, &err), err);
    if (test_plugin)
        ASSERT_OK(hr_config_add_plugin(config, test_plugin, &err), err);
    return config;
}

hr_loader *open_loader(const char *format, ...)
{
    FORMATTED(yaml, format);
    hr_error err;
    hr_loader *loader;
    hr_config *config = make_config("%s", yaml);
    ASSERT_OK(hr_loader_open(config, &loader, &err), err);
    hr_config_free(config);
    return loader;
}

hr_batch *read_next_batch(hr_loader *loader)
{
    hr_error err;
    hr_batch *batch;
    if (hr_loader_next(loader, &batch, &err) != HR_OK)
        ck_abort_msg("%s", err.message);
    return batch;
}

const hr_batch *read_first_batch(const char *format, ...)
{
    static hr_batch *batch;
    FORMATTED(yaml, format);
    hr_batch_release(batch);
    hr_loader *loader = open_loader("%s", yaml);
    batch = read_next_batch(loader);
    hr_loader_close(loader);
    return batch;
}

void *get_batch_array(const hr_batch *batch, const char *name, hr_dtype dtype, const char *shape)
{
    const hr_array *array = hr_batch_array(batch, name);
    if (!array)
        ck_abort_msg("the batch has no \"%s\"", name);
    if (array->field->dtype != dtype ||
        (shape && strcmp(hr_shape_format(&array->shape).text, shape) != 0))
        ck_abort_msg("\"%s\" is %s %s", name, hr_dtype_name(array->field->dtype),
                     hr_shape_format(&array->shape).text);
    return array->data;
}

const char *get_failure_message(hr_status expected, const char *format, ...)
{
    FORMATTED(yaml, format);
    hr_error err = {""};
    hr_loader *loader;
    hr_config *config = make_config("%s", yaml);
    hr_status status = hr_loader_open(config, &loader, &err);
    for (bool ended = false; status == HR_OK && !ended;) {
        hr_batch *batch;
        status = hr_loader_next(loader, &batch, &err);
        ended = batch && batch->ends_epoch;
        hr_batch_release(batch);
    }
    hr_loader_close(loader);
    hr_config_free(config);
    ck_assert_msg(status == expected, "status %d, not %d: %s", status, expected, err.message);
    return format_string("%s", err.message);
}

/* FNV-1a. */
static uint64_t digest(uint64_t hash, const void *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

static uint64_t digest_array(uint64_t hash, const hr_array *array)
{
    size_t count = (size_t)hr_shape_count(&array->shape);
    hash = digest(hash, array->field->name, strlen(array->field->name));
    hash = digest(hash, array->shape.dims, (size_t)array->shape.rank * sizeof(int64_t));
    if (array->field->dtype != HR_BYTES)
        return digest(hash, array->data, count * hr_dtype_size(array->field->dtype));
    for (const hr_bytes *string = array->data; count-- > 0; string++)
        hash = digest(digest(hash, &string->size, sizeof string->size), string->data, string->size);
    return hash;
}

uint64_t digest_batches(hr_loader *loader, int count)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    while (count-- > 0) {
        hr_batch *batch = read_next_batch(loader);
        for (size_t i = 0; i < batch->array_count; i++)
            hash = digest_array(hash, &batch->arrays[i]);
        hr_batch_release(batch);
    }
    return hash;
}

uint64_t digest_run(int count, const char *format, ...)
{
    FORMATTED(yaml, format);
    hr_loader *loader = open_loader("%s", yaml);
    uint64_t hash = digest_batches(loader, count);
    hr_loader_close(loader);
    return hash;
}

json_t *parse_and_free_json(char *json)
{
    json_t *parsed = retain_memory(json_loads(json, 0, nullptr));
    hr_free(json);
    return parsed;
}

int64_t get_statistic(hr_loader *loader, const char *name)
{
    hr_error err;
    char *json;
    ASSERT_OK(hr_loader_stats(loader, &json, &err), err);
    json_t *stats = parse_and_free_json(json), *value = json_object_get(stats, name);
    value = value ? value : json_object_get(json_object_get(stats, "counters"), name);
    ck_assert_msg(json_is_integer(value), "no statistic \"%s\"", name);
    return json_integer_value(value);
}

json_t *run_command(const char *name, const char *settings, const char *arguments, hr_error *err)
{
    hr_error local_error;
    char *json;
    hr_config *config = make_config("%s", settings),
              *argument_config = make_config("%s", arguments);
    hr_status status =
        hr_command_run(config, name, argument_config, &json, err ? err : &local_error);
    hr_config_free(config);
    hr_config_free(argument_config);
    if (!err)
        ASSERT_OK(status, local_error);
    return status == HR_OK ? parse_and_free_json(json) : nullptr;
}
