#include "fixtures.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <zlib.h>

enum { BLOCK_SIZE = 256 << 10, FRAMING_SIZE = 16, MIXED_SIZE = 5 * BLOCK_SIZE };

/* Alternating ranges of noise and of repeats, so that both deflaters get blocks. */
static hr_bytes make_mixed_data(size_t size)
{
    static uint8_t data[MIXED_SIZE];
    uint64_t state = 1;
    for (size_t i = 0; i < size; i++) {
        state = state * 6364136223846793005u + 1442695040888963407u;
        data[i] = i / 400000 % 2 && state >> 58 ? data[i - 20000] : (uint8_t)(state >> 40);
    }
    return (hr_bytes){data, size};
}

static hr_bytes write_one_record(int32_t compression, hr_bytes payload)
{
    hr_error err;
    hr_writer *writer = start_records("data", compression);
    ASSERT_OK(hr_writer_add(writer, payload, &err), err);
    finish_records(writer);
    hr_bytes file;
    file.data = read_test_file("data", &file.size);
    return file;
}

START_TEST(test_compressed_file_is_one_stream_at_any_size)
{
    static const size_t sizes[] = {FRAMING_SIZE,   BLOCK_SIZE - 1,         BLOCK_SIZE,
                                   BLOCK_SIZE + 1, 2 * (size_t)BLOCK_SIZE, MIXED_SIZE};
    static uint8_t inflated[MIXED_SIZE + 1];
    for (size_t i = 0; i < HR_COUNT(sizes); i++) {
        hr_bytes payload = make_mixed_data(sizes[i] - FRAMING_SIZE),
                 uncompressed = write_one_record(HR_PLAIN, payload);
        for (int32_t compression = HR_GZIP; compression <= HR_ZLIB; compression++) {
            hr_bytes file = write_one_record(compression, payload);
            z_stream z = {(uint8_t *)file.data, (uInt)file.size, 0, inflated, sizeof inflated};
            ck_assert_int_eq(inflateInit2(&z, compression == HR_GZIP ? 31 : 15), Z_OK);
            ck_assert_int_eq(inflate(&z, Z_FINISH), Z_STREAM_END);
            inflateEnd(&z);
            ck_assert(z.avail_in == 0 && z.total_out == sizes[i] && uncompressed.size == sizes[i]);
            ck_assert(memcmp(inflated, uncompressed.data, uncompressed.size) == 0);
        }
    }
}

START_TEST(test_compression_is_effective_and_independent_of_cpu_count)
{
    static uint8_t deflated[MIXED_SIZE];
    uLongf size = sizeof deflated;
    hr_bytes payload = make_mixed_data(MIXED_SIZE), first = write_one_record(HR_ZLIB, payload);
    ck_assert_int_eq(compress(deflated, &size, payload.data, payload.size), Z_OK);
    ck_assert_uint_lt(first.size, size + size / 10);
    ck_assert_ptr_nonnull(memmem(first.data, first.size, payload.data, 1000)); /* noise is stored */

    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    ck_assert_int_eq(sched_setaffinity(0, sizeof one, &one), 0);
    hr_bytes again = write_one_record(HR_ZLIB, payload);
    ck_assert(again.size == first.size && memcmp(again.data, first.data, first.size) == 0);
}

START_TEST(test_uncompressed_file_releases_preallocated_space)
{
    hr_error err;
    hr_bytes payload = make_mixed_data(MIXED_SIZE);
    hr_writer *writer = start_records("data", HR_PLAIN);
    for (int i = 0; i < 7; i++)
        ASSERT_OK(hr_writer_add(writer, payload, &err), err);
    finish_records(writer);
    struct stat file;
    ck_assert_int_eq(stat("data", &file), 0);
    ck_assert_int_eq(file.st_size, 7 * (int64_t)(MIXED_SIZE + FRAMING_SIZE));
    ck_assert_int_lt(file.st_blocks * 512, file.st_size + MIXED_SIZE);
}

START_TEST(test_full_disk_fails_and_leaves_no_files)
{
    ck_assert_int_eq(mkdir("out", 0777), 0);
    signal(SIGXFSZ, SIG_IGN);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){300000, 300000}), 0);
    for (int32_t compression = HR_PLAIN; compression <= HR_ZLIB; compression++) {
        hr_error err;
        hr_writer *writer = start_records("out/data", compression);
        hr_status status = hr_writer_add(writer, make_mixed_data(MIXED_SIZE), &err);
        ck_assert_int_eq(status ? status : hr_writer_finish(writer, nullptr, &err), HR_ERR_IO);
        ck_assert_str_eq(err.message, "out/data: File too large");
        ck_assert_int_eq(hr_writer_finish(writer, nullptr, &err), HR_ERR_USAGE);
        hr_writer_close(writer);
    }
    ck_assert_int_eq(rmdir("out"), 0);
}

START_TEST(test_closing_in_a_forked_child_keeps_the_parent_writer)
{
    hr_error err;
    hr_bytes payload = make_mixed_data(MIXED_SIZE), expected = write_one_record(HR_GZIP, payload),
             file;
    hr_writer *writer = start_records("data", HR_GZIP);
    ASSERT_OK(hr_writer_add(writer, payload, &err), err);
    int status;
    pid_t child = fork();
    if (child == 0) {
        hr_writer_close(writer);
        execlp("true", "true",
               nullptr); /* skips the sanitizers' exit checks, which expect the parent's threads */
        _exit(1);
    }
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    finish_records(writer);
    file.data = read_test_file("data", &file.size);
    ck_assert(file.size == expected.size && memcmp(file.data, expected.data, file.size) == 0);
}

START_TEST(test_rejected_example_leaves_the_writer_usable)
{
    hr_error err;
    hr_writer *writer = start_records("data", HR_PLAIN);
    const struct {
        hr_entry entry;
        const char *message;
    } cases[] = {
        {BYTES("x", "", (size_t)1 << 31), "a record cannot hold more than 2 GiB"},
        {{"x", HR_UINT8, false, "a", 1}, "x: a record holds int64, float32 or bytes, not uint8"},
        {make_feature_list(INTS("x", 1, 2, 3), 2, nullptr), "x: 3 values do not fill its 2 steps"},
        {make_feature_list(INTS("x", 1), 2, (int64_t[]){2, -1}),
         "x: 1 values do not fill its 2 steps"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        ck_assert_int_eq(hr_writer_add_example(writer, &cases[i].entry, 1, &err), HR_ERR_USAGE);
        ck_assert_str_eq(err.message, cases[i].message);
    }
    ADD_EXAMPLE(writer, INTS("id", 7));
    finish_records(writer);
    ASSERT_ARRAY(read_first_batch("{" ID "mode: eval, files: data}"), "id", HR_INT64, "[1]",
                 int64_t, 7);
}

TCase *writer_tests(void)
{
    return CASE("writer", test_compressed_file_is_one_stream_at_any_size,
                test_compression_is_effective_and_independent_of_cpu_count,
                test_uncompressed_file_releases_preallocated_space,
                test_full_disk_fails_and_leaves_no_files,
                test_closing_in_a_forked_child_keeps_the_parent_writer,
                test_rejected_example_leaves_the_writer_usable);
}
