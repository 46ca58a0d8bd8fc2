#include "fixtures.h"

#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>
#include <zlib.h>

#define EVAL ID "mode: eval, batch_size: 16, "

static size_t count_files(const char *pattern, const char **first)
{
    glob_t found = {0};
    glob(pattern, GLOB_PERIOD, nullptr, &found);
    size_t count = found.gl_pathc;
    if (first && count > 0)
        *first = format_string("%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

static json_t *run_tool(hr_status (*tool)(const hr_config *, char **, hr_error *), const char *yaml)
{
    hr_error err;
    char *json;
    hr_config *config = make_config("%s", yaml);
    ASSERT_OK(tool(config, &json, &err), err);
    hr_config_free(config);
    return parse_and_free_json(json);
}

static int64_t get_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

START_TEST(framing_is_tensorflows)
{
    static const uint8_t expected[] = {
        3,    0, 0, 0, 0, 0, 0, 0, 0xb0, 0x99, 0x49, 0x0e, 'a',  'b',  'c',  0x6e, 0x57, 0xf1,
        0x21, 0, 0, 0, 0, 0, 0, 0, 0,    0x29, 0x03, 0x98, 0x07, 0xd8, 0xea, 0x82, 0xa2};
    hr_error err;
    hr_writer *writer = start_records("data", HR_PLAIN);
    ASSERT_OK(hr_writer_add(writer, (hr_bytes){(const uint8_t *)"abc", 3}, &err), err);
    ASSERT_OK(hr_writer_add(writer, (hr_bytes){0}, &err), err);
    finish_records(writer);
    size_t size;
    ck_assert_mem_eq(read_test_file("data", &size), expected, sizeof expected);
    ck_assert_uint_eq(size, sizeof expected);

    hr_loader *loader = open_loader("{mode: eval, files: data}");
    hr_batch *batch = read_next_batch(loader);
    const hr_bytes *payloads = get_batch_array(batch, "payload", HR_BYTES, "[2]");
    ck_assert(payloads[0].size == 3 && payloads[0].data[2] == 'c' && payloads[1].size == 0);
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(a_file_cut_or_changed_anywhere_is_an_error)
{
    for (int32_t compression = HR_PLAIN; compression <= HR_ZLIB; compression++) {
        size_t size;
        write_numbered("whole", compression, 0, 2, 0);
        uint8_t *data = read_test_file("whole", &size);
        uint64_t expected = digest_run(1, "{" EVAL "files: whole}");
        for (size_t at = 1; at < size; at++) {
            write_test_file("cut", data, at);
            if (compression != HR_PLAIN || at != data[0] + 16u)
                ASSERT_CONTAINS(
                    get_failure_message(HR_ERR_DATA, "{" EVAL "threads: 1, files: cut}"),
                    "cut: record ");
            data[at] ^= 0x10;
            write_test_file("changed", data, size);
            data[at] ^= 0x10;
            /* No checksum covers the rest of gzip's header, or the bits that pad the last byte. */
            if (json_array_size(json_object_get(run_tool(hr_verify, "{threads: 1, files: changed}"),
                                                "bad")) == 0)
                ck_assert(compression != HR_PLAIN &&
                          digest_run(1, "{" EVAL "files: changed}") == expected);
            else
                ASSERT_CONTAINS(
                    get_failure_message(HR_ERR_DATA, "{" EVAL "threads: 1, files: changed}"),
                    "changed: record ");
        }
    }
}

START_TEST(skipping_goes_on_after_a_bad_record_and_after_a_bad_file)
{
    size_t size;
    write_numbered("data-0", HR_PLAIN, 0, 10, 100);
    write_numbered("data-1", HR_GZIP, 10, 10, 100);
    uint8_t *data = read_test_file("data-0", &size);
    data[50] ^= 1;
    write_test_file("data-0", data, size - 20);
    hr_loader *loader = open_loader("{" EVAL "files: data-*, on_error: skip}");
    int64_t ids[20];
    ck_assert(take_ids(loader, 9, ids) == 18 && ids[0] == 1 && ids[8] == 10);
    ck_assert_int_eq(get_statistic(loader, "skipped"), 2);
    hr_loader_close(loader);
    ASSERT_CONTAINS(get_logged_messages(), "data-0: record 0: corrupt");
    ASSERT_CONTAINS(get_logged_messages(), "data-0: record 9: the file is cut");

    json_t *result = run_tool(hr_verify, "{" ID "files: data-*, stages: {fail_some: {every: 15}}}");
    json_t *bad = json_object_get(result, "bad");
    ck_assert(get_integer(result, "records") == 20 && json_array_size(bad) == 3);
    ck_assert_int_eq(get_integer(json_array_get(bad, 1), "record"), 9);
    ck_assert_int_eq(get_integer(json_array_get(bad, 2), "record"), 4);
}

/* Deflates data as several members, which end in the middle of records. */
static void put_members(const char *path, int32_t compression, const uint8_t *data, size_t size,
                        size_t member)
{
    size_t capacity = 2 * size + 4096;
    uint8_t *packed = malloc(capacity);
    z_stream z = {.next_in = (uint8_t *)data, .next_out = packed, .avail_out = (uInt)capacity};
    ck_assert_int_eq(deflateInit2(&z, 1, Z_DEFLATED, compression == HR_GZIP ? 31 : 15, 8, 0), Z_OK);
    for (size_t done = 0; done < size; done += member) {
        z.avail_in = (uInt)HR_MIN(member, size - done);
        if (deflate(&z, Z_FINISH) != Z_STREAM_END)
            ck_abort();
        deflateReset(&z);
    }
    deflateEnd(&z);
    write_test_file(path, packed, (size_t)(z.next_out - packed));
    free(packed);
}

START_TEST(compressed_files_are_read_from_restart_points)
{
    size_t size, index_size;
    write_numbered("plain", HR_PLAIN, 0, 90, 70000);
    const uint8_t *data = read_test_file("plain", &size);
    const char *base = ID "mode: train, batch_size: 10", *index = nullptr;
    uint64_t expected = digest_run(2, "{%s, files: plain}", base),
             in_order = digest_run(6, "{" EVAL "files: plain}");
    for (int32_t compression = HR_GZIP; compression <= HR_ZLIB; compression++) {
        const char *where = format_string("files: packed, index: index%d", compression);
        put_members("packed", compression, data, size, 2500001);
        ck_assert_uint_eq(digest_run(6, "{" EVAL "%s}", where), in_order);
        ck_assert_uint_eq(digest_run(2, "{%s, %s}", base, where), expected);

        json_t *made = run_tool(hr_index, format_string("{%s}", where));
        ck_assert_int_gt(get_integer(made, "index_bytes"), 50000);
        ck_assert_int_lt(get_integer(made, "index_bytes"), (int64_t)size / 50);

        /* Damaged windows only make the way to a record longer. */
        ck_assert_uint_eq(count_files(format_string("index%d/*.index1", compression), &index), 1);
        uint8_t *bytes = read_test_file(index, &index_size);
        memset(bytes + 100, 0, 30000);
        write_test_file(index, bytes, index_size);
        ck_assert_uint_eq(digest_run(2, "{%s, %s}", base, where), expected);
    }
}

START_TEST(a_member_for_each_few_bytes_reads_the_same)
{
    size_t size;
    write_numbered("plain", HR_PLAIN, 0, 600, 600);
    const uint8_t *data = read_test_file("plain", &size);
    for (int32_t compression = HR_GZIP; compression <= HR_ZLIB; compression++) {
        put_members("packed", compression, data, size, 211);
        ck_assert_uint_eq(digest_run(2, "{mode: eval, batch_size: 300, files: packed}"),
                          digest_run(2, "{mode: eval, batch_size: 300, files: plain}"));
    }
}

START_TEST(junk_after_a_compressed_stream_is_an_error)
{
    size_t size;
    write_numbered("data", HR_GZIP, 0, 3, 0);
    const uint8_t *data = read_test_file("data", &size);
    write_test_file("data", data, size + 1);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, "{" EVAL "files: data}"),
                    "data: record 3: the compressed stream is");
    write_test_text("data", "id,label\n1,cat\n2,dog\n");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, "{" EVAL "files: data}"),
                    "not a TFRecord file");
}

START_TEST(a_stale_damaged_or_unwritable_cache_costs_only_time)
{
    const char *index = nullptr;
    size_t size;
    write_numbered("data", HR_PLAIN, 0, 40, 0);
    digest_run(1, "{" EVAL "files: data}");
    write_numbered("data", HR_PLAIN, 1, 40, 0);
    uint64_t expected = digest_run(3, "{" EVAL "files: data, index: elsewhere}");
    ck_assert_uint_eq(digest_run(3, "{" EVAL "files: data}"), expected);

    ck_assert_uint_eq(count_files("elsewhere/*.index1", &index), 1);
    index = format_string(".cache/%s", strchr(index, '/') + 1);
    uint8_t *bytes = read_test_file(index, &size);
    for (size_t at = 0; at < size; at += 7) {
        bytes[at] ^= 4;
        write_test_file(index, bytes, at % 3 ? size : at);
        bytes[at] ^= 4;
        ck_assert_uint_eq(digest_run(3, "{" EVAL "threads: 1, files: data}"), expected);
    }
    ck_assert_uint_eq(digest_run(3, "{" EVAL "files: data, index: data/is-no-directory}"),
                      expected);

    /* A full disk. Check's own log needs some space. */
    write_numbered("large", HR_GZIP, 0, 90, 70000);
    expected = digest_run(1, "{" ID "mode: train, batch_size: 4, files: large, index: elsewhere}");
    signal(SIGXFSZ, SIG_IGN);
    struct rlimit original_limit, full;
    getrlimit(RLIMIT_FSIZE, &original_limit);
    full = (struct rlimit){50000, original_limit.rlim_max};
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &full), 0);
    ck_assert_uint_eq(
        digest_run(1, "{" ID "mode: train, batch_size: 4, files: large, index: full}"), expected);
    setrlimit(RLIMIT_FSIZE, &original_limit);
    ck_assert_uint_eq(count_files("full/*index*", nullptr), 0);
}

START_TEST(a_file_that_shrinks_is_an_error)
{
    write_numbered("data", HR_PLAIN, 0, 40, 0);
    hr_loader *loader = open_loader("{" ID "mode: train, files: data, on_error: skip}");
    ck_assert_int_eq(truncate("data", 100), 0);
    hr_error err;
    hr_batch *batch;
    ck_assert_int_eq(hr_loader_next(loader, &batch, &err), HR_ERR_IO);
    ASSERT_CONTAINS(err.message, "data: the file became shorter");
    hr_loader_close(loader);
}

START_TEST(slow_storage_is_read_ahead_and_gives_the_same_bytes)
{
    write_numbered("plain", HR_PLAIN, 0, 200, 20000);
    write_numbered("gzip", HR_GZIP, 200, 20, 20000);
    const char *configs[] = {"mode: train, files: plain", "mode: eval, files: plain",
                             "mode: train, files: [plain, gzip], shuffle: full",
                             "mode: train, files: plain, cache: true"};
    for (size_t i = 0; i < HR_COUNT(configs); i++) {
        const char *config =
            format_string("{" ID "threads: 1, batch_size: 16, stages: drop, %s}", configs[i]);
        reads_are_slow = false;
        uint64_t expected = digest_run(16, "%s", config);
        reads_are_slow = true;
        ck_assert_uint_eq(digest_run(16, "%s", config), expected);
        ck_assert_int_gt(max_concurrent_reads, 1);
    }
}

START_TEST(a_record_over_the_limit_is_rejected)
{
    write_numbered("data", HR_PLAIN, 0, 2, 5000);
    digest_run(1, "{" EVAL "files: data}");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG,
                                        "{" EVAL
                                        "files: data, max_record_size: 4e3, on_error: skip}"),
                    "data: record 0: has 50");
}

START_TEST(files_are_named_in_every_usual_way)
{
    write_numbered("set [1]/x-00000-of-00002.gz", HR_GZIP, 0, 3, 0);
    write_numbered("set [1]/x-00001-of-00002.gz", HR_GZIP, 3, 3, 0);
    write_test_text("set [1]/classes.txt", "cat\n");
    write_test_text("set [1]/.DS_Store", "junk");
    const char *ways[] = {"'set [1]'",
                          "'set [1]/'",
                          "'set [1]/x-*'",
                          "'set [1]/*'",
                          "'set [1]/x@2.gz'",
                          "'s*/x*'",
                          "'{none,s?t*}/x-0000{0,{1,2}}-of-*'",
                          "'set \\[1]/../*/{,y}x*'",
                          "['set [1]', './/set [1]/']",
                          "['set [1]/x-00001-of-00002.gz', 'set [1]/x-0000?-*']"};
    const int64_t expected[] = {0, 1, 2, 3, 4, 5};
    for (size_t i = 0; i < HR_COUNT(ways); i++) {
        int64_t ids[16];
        hr_loader *loader = open_loader("{" EVAL "files: %s}", ways[i]);
        ck_assert_int_eq(take_ids(loader, 1, ids), 6);
        ck_assert_mem_eq(ids, expected, sizeof expected);
        hr_loader_close(loader);
    }
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, "{" EVAL "files: 'set [1]/x@3.gz'}"),
                    "x-00000-of-00003.gz: No such file");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_IO, "{" EVAL "files: y*}"),
                    "no record file matches \"y*\"");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, "{mode: eval}"), "files: is required");
}

static hr_status write_shards(int64_t shards, bool overwrite, bool finish, hr_error *err)
{
    hr_writer *writer;
    hr_writer_options options = {sizeof options, .shards = shards, .records = 5,
                                 .overwrite = overwrite};
    HR_PASS(hr_writer_open("out/data", &options, &writer, err));
    for (int64_t id = 0; id < 5; id++)
        ADD_EXAMPLE(writer, INTS("id", id));
    hr_status status = finish ? hr_writer_finish(writer, nullptr, err) : HR_OK;
    hr_writer_close(writer);
    return status;
}

START_TEST(a_written_set_appears_whole_and_replaces_only_on_request)
{
    hr_error err;
    ASSERT_OK(write_shards(3, false, false, &err), err);
    ck_assert_uint_eq(count_files("out/*data*", nullptr), 0);
    ASSERT_OK(write_shards(3, false, true, &err), err);
    ck_assert_int_eq(write_shards(2, false, true, &err), HR_ERR_IO);
    ASSERT_CONTAINS(err.message, "exists already");
    ASSERT_OK(write_shards(2, true, false, &err), err);
    ck_assert_uint_eq(count_files("out/*data*3", nullptr), 3);
    ASSERT_OK(write_shards(7, true, true, &err), err);
    ck_assert(count_files("out/data-*", nullptr) == 7 &&
              count_files("out/data-0000?-of-00007", nullptr) == 7);
    ck_assert_int_eq(get_integer(run_tool(hr_verify, "{files: out}"), "records"), 5);
}

static int64_t count_annotated(const char *config)
{
    hr_loader *loader = open_loader("{%s}", config);
    hr_batch *batch = read_next_batch(loader);
    const int64_t *ids = get_batch_array(batch, "id", HR_INT64, "[4]"),
                  *annotated = get_batch_array(batch, "out", HR_INT64, "[4, 2]");
    int64_t count = 0;
    for (size_t row = 0; row < 4; row++) {
        ck_assert(annotated[2 * row] == ids[row] || annotated[2 * row] == -1);
        count += annotated[2 * row] >= 0;
    }
    hr_batch_release(batch);
    hr_loader_close(loader);
    return count;
}

START_TEST(metadata_reaches_its_stage_intact_or_not_at_all)
{
    const char *config = ID "mode: train, files: data-*, batch_size: 4, stages: noted",
               *path = nullptr;
    write_numbered("data-0", HR_PLAIN, 0, 2, 0);
    write_numbered("data-1", HR_GZIP, 2, 2, 0);
    ck_assert_int_eq(count_annotated(config), 0);
    ck_assert_int_gt(get_integer(run_tool(hr_index, format_string("{%s}", config)), "note_bytes"),
                     0);
    ck_assert_int_eq(count_annotated(config), 4);

    size_t size;
    ck_assert_uint_eq(count_files(".cache/*.notes1", &path), 2);
    uint8_t *bytes = read_test_file(path, &size);
    bytes[5] ^= 1;
    write_test_file(path, bytes, size);
    ck_assert_int_lt(count_annotated(config), 4);
    run_tool(hr_index, format_string("{%s}", config));
    ck_assert_int_eq(count_annotated(config), 4);
    write_numbered("data-0", HR_PLAIN, 4, 2, 0);
    ck_assert_int_eq(count_annotated(config), 2);
}

TCase *file_tests(void)
{
    return CASE(
        "files", framing_is_tensorflows, a_file_cut_or_changed_anywhere_is_an_error,
        skipping_goes_on_after_a_bad_record_and_after_a_bad_file,
        compressed_files_are_read_from_restart_points, a_member_for_each_few_bytes_reads_the_same,
        junk_after_a_compressed_stream_is_an_error,
        a_stale_damaged_or_unwritable_cache_costs_only_time, a_file_that_shrinks_is_an_error,
        slow_storage_is_read_ahead_and_gives_the_same_bytes, a_record_over_the_limit_is_rejected,
        files_are_named_in_every_usual_way,
        a_written_set_appears_whole_and_replaces_only_on_request,
        metadata_reaches_its_stage_intact_or_not_at_all);
}
