#include "fuzz.h"

#include "service.h"

#include <sys/stat.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void fail_at(const char *file, int line, const char *what)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    abort();
}

bool accepted(hr_status status, const hr_error *err)
{
    if (status == HR_ERR_PLUGIN || status == HR_ERR_USAGE || status == HR_ERR_INTERRUPTED)
        fail_at(__FILE__, __LINE__, err->message);
    REQUIRE(status == HR_OK || err->message[0]);
    return status == HR_OK;
}

/* ---- Memory ---- */

typedef struct block {
    struct block *next;
    void *data;
} block;

static block *blocks;

static void *allocate(hr_worker *worker, size_t size)
{
    block *made = malloc(sizeof *made);
    REQUIRE(made);
    *made = (block){blocks, malloc(size)};
    blocks = made;
    return made->data;
}

hr_worker guarded_worker = {sizeof(hr_worker), allocate};

static void free_blocks(void)
{
    for (block *next; blocks; blocks = next) {
        next = blocks->next;
        free(blocks->data);
        free(blocks);
    }
}

/* ---- Inputs ---- */

bool same_bytes(hr_bytes a, hr_bytes b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

void write_test_file(const char *path, hr_bytes content)
{
    remove(path); /* some file systems flush a file that is overwritten */
    FILE *file = fopen(path, "wbe");
    REQUIRE(file && (content.size == 0 || fwrite(content.data, content.size, 1, file) == 1));
    REQUIRE(fclose(file) == 0);
}

void add_seed(hr_bytes input)
{
    static int count;
    char path[32];
    snprintf(path, sizeof path, "seeds/%d", count++);
    write_test_file(path, input);
}

static hr_bytes take_bytes(hr_bytes *input, size_t size)
{
    hr_bytes taken = {input->data, HR_MIN(size, input->size)};
    *input = (hr_bytes){input->data + taken.size, input->size - taken.size};
    return taken;
}

uint64_t take_number(hr_bytes *input, size_t size)
{
    uint64_t number = 0;
    hr_bytes taken = take_bytes(input, size);
    memcpy(&number, taken.data, taken.size);
    return number;
}

static char *terminated(hr_bytes bytes)
{
    char *text = allocate(NULL, bytes.size + 1);
    REQUIRE(text);
    text[bytes.size] = 0;
    return memcpy(text, bytes.data, bytes.size);
}

const char *take_text(hr_bytes *input)
{
    return terminated(take_bytes(input, strnlen((const char *)input->data, input->size) + 1));
}

/* ---- Calls ---- */

static hr_bytes content_of_files;

static hr_status read_file(hr_worker *worker, const char *path, hr_bytes *content, hr_error *err)
{
    *content = (hr_bytes){(const uint8_t *)terminated(content_of_files), content_of_files.size};
    return HR_OK;
}

static hr_status progress(hr_call *call, const char *task, int64_t done, int64_t total,
                          hr_error *err)
{
    return HR_OK;
}

/* The sanitizer sees whatever the note would show. */
HR_PRINTF(2, 3) static void note(hr_call *call, const char *format, ...)
{
    hr_error shown;
    va_list args;
    va_start(args, format);
    vsnprintf(shown.message, sizeof shown.message, format, args);
    va_end(args);
}

static hr_status get_service(hr_call *call, const char *id, const void **table, hr_error *err)
{
    REQUIRE(strcmp(id, HR_PACK_SERVICE) == 0);
    *table = &pack_service;
    return HR_OK;
}

hr_call *call_reading(hr_bytes content)
{
    static hr_call call = {
        sizeof call,  .worker = &guarded_worker, .service = get_service, .progress = progress,
        .note = note, .read_file = read_file};
    content_of_files = content;
    return &call;
}

/* ---- The library ---- */

hr_config *config_of(const char *yaml)
{
    hr_error err;
    hr_config *config = hr_config_new();
    REQUIRE(config);
    REQUIRE_OK(hr_config_set(config, NULL, "{threads: 1, index: ''}", &err), err);
    REQUIRE_OK(hr_config_set(config, NULL, yaml, &err), err);
    return config;
}

json_t *parse_and_free_json(char *json)
{
    json_t *parsed = json_loads(json, JSON_ALLOW_NUL, NULL);
    REQUIRE(parsed);
    hr_free(json);
    return parsed;
}

void write_numbered(const char *path, int32_t compression, int64_t count, size_t size)
{
    hr_error err;
    hr_writer *writer;
    hr_writer_options options = {sizeof options, compression, .overwrite = true};
    REQUIRE_OK(hr_writer_open(path, &options, &writer, &err), err);
    uint8_t *letters = allocate(NULL, size + 1);
    for (int64_t id = 0; id < count; id++) {
        for (size_t i = 0; i < size; i++)
            letters[i] = (uint8_t)('a' + (i + (size_t)id) % 26);
        hr_entry entries[] = {
            {"id", HR_INT64, false, &id, 1},
            {"list", HR_INT64, false, (int64_t[]){id, id, id, id}, (size_t)(id % 4 + 1)},
            {"text", HR_BYTES, false, &(hr_bytes){letters, size}, 1},
        };
        REQUIRE_OK(hr_writer_add_example(writer, entries, HR_COUNT(entries), &err), err);
    }
    REQUIRE_OK(hr_writer_finish(writer, NULL, &err), err);
    hr_writer_close(writer);
}

/* ---- libFuzzer ---- */

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    mkdir("seeds", 0777);
    prepare();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_input((hr_bytes){data, size});
    free_blocks();
    return 0;
}
