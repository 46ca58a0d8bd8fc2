/* For tests that use the library as a program does. Each helper fails the test if it fails. */
#pragma once

#include <headrace.h>

#include <check.h>
#include <jansson.h>

/* Runs the cases, each test in a separate process and an empty directory, which also holds its
 * cache. The list ends with null. */
int run_cases(const char *name, TCase *const *cases);
#define RUN_CASES(suite, ...) run_cases(suite, (TCase *const[]){__VA_ARGS__, nullptr})

/* The case has a timeout of 30 s. */
TCase *make_empty_case(const char *name);
/* CASE("name", test, test, ...) */
TCase *make_case(const char *name, const TTest *const *tests);
#define CASE(name, ...) make_case(name, (const TTest *const[]){__VA_ARGS__, nullptr})

#define ASSERT_OK(call, err) ck_assert_msg((call) == HR_OK, "%s", (err).message)
void assert_contains_at(const char *string, const char *substring, const char *file, int line);
#define ASSERT_CONTAINS(text, substring) assert_contains_at(text, substring, __FILE__, __LINE__)

/* Text that lasts until the test ends. */
HR_PRINTF(1, 2) const char *format_string(const char *format, ...);

/* ---- Files, relative to the test's directory ---- */

void write_test_file(const char *path, const void *data, size_t size);
void write_test_text(const char *path, const char *content);
/* The content lasts until the test ends, may be changed, and is followed by a zero byte. */
uint8_t *read_test_file(const char *path, size_t *size);

hr_writer *start_records(const char *path, int32_t compression);
void add_example(hr_writer *writer, const hr_entry *entries, size_t count);
void finish_records(hr_writer *writer);

/* ADD_EXAMPLE(writer, INTS("label", 3), TEXT("name", "cat"), BYTES("image", jpeg, size)) */
#define ADD_EXAMPLE(writer, ...)                                                                   \
    add_example(writer, (hr_entry[]){__VA_ARGS__},                                                 \
                sizeof((hr_entry[]){__VA_ARGS__}) / sizeof(hr_entry))
#define ENTRY_(key, dtype, type, ...)                                                              \
    ((hr_entry){key, dtype, false, (type[]){__VA_ARGS__},                                          \
                sizeof((type[]){__VA_ARGS__}) / sizeof(type)})
#define INTS(key, ...) ENTRY_(key, HR_INT64, int64_t, __VA_ARGS__)
#define FLOATS(key, ...) ENTRY_(key, HR_FLOAT32, float, __VA_ARGS__)
#define BYTES(key, data, size) ENTRY_(key, HR_BYTES, hr_bytes, {(const uint8_t *)(data), size})
#define TEXT(key, string) BYTES(key, string, strlen(string))
/* The entry as a feature list; null `lengths` distribute its values evenly. */
hr_entry make_feature_list(hr_entry entry, size_t steps, const int64_t *lengths);

/* ---- Loaders. A config is YAML, made as by printf. ---- */

/* Every later config has this plugin. */
void use_plugin(const hr_plugin *plugin);
/* The first messages that the library has logged, one per line. */
const char *get_logged_messages(void);

HR_PRINTF(1, 2) hr_config *make_config(const char *format, ...);
HR_PRINTF(1, 2) hr_loader *open_loader(const char *format, ...);
hr_batch *read_next_batch(hr_loader *loader);
/* The config's first batch, which lasts until the next call. */
HR_PRINTF(1, 2) const hr_batch *read_first_batch(const char *format, ...);
/* The array's elements, after checking its type and that its shape reads like "[2, 3]". */
void *get_batch_array(const hr_batch *batch, const char *name, hr_dtype dtype, const char *shape);
/* ASSERT_ARRAY(batch, "label", HR_INT64, "[2]", int64_t, 3, 4) */
#define ASSERT_ARRAY(batch, name, dtype, shape, type, ...)                                         \
    ck_assert_mem_eq(get_batch_array(batch, name, dtype, shape), ((type[]){__VA_ARGS__}),          \
                     sizeof((type[]){__VA_ARGS__}))

/* The message with which opening the config, or its first epoch, fails with this status. */
HR_PRINTF(2, 3) const char *get_failure_message(hr_status status, const char *format, ...);

/* A hash of the names, shapes and contents of the next batches. */
uint64_t digest_batches(hr_loader *loader, int count);
/* The same for the first batches of a config. */
HR_PRINTF(2, 3) uint64_t digest_run(int count, const char *format, ...);

/* Parses what the library returned, and frees it. The result lasts until the test ends. */
json_t *parse_and_free_json(char *json);
int64_t get_statistic(hr_loader *loader, const char *name);
/* Runs a command with YAML settings and arguments; null `err` requires it to succeed. */
json_t *run_command(const char *name, const char *settings, const char *arguments, hr_error *err);
