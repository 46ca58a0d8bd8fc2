#include "tests.h"

#define EVAL "{pipeline: tfrecord, mode: eval, files: data, batch_size: 2"

START_TEST(test_features_are_inferred)
{
    hr_writer *writer = start_records("data", HR_GZIP);
    ADD_EXAMPLE(writer, INTS("one", 1), FLOATS("pair", 1, 2), INTS("varies", 7),
                make_feature_list(INTS("steps", 1, 2, 3, 4), 2, nullptr));
    ADD_EXAMPLE(writer, INTS("one", 2), FLOATS("pair", 3, 4), INTS("varies", 8, 9),
                TEXT("late", "here"),
                make_feature_list(INTS("ragged", 5, 6, 7), 2, (int64_t[]){1, 2}));
    finish_records(writer);

    hr_loader *loader = open_loader(EVAL "}");
    hr_batch *batch = read_next_batch(loader);
    ASSERT_ARRAY(batch, "one", HR_INT64, "[2]", int64_t, 1, 2);
    ASSERT_ARRAY(batch, "pair", HR_FLOAT32, "[2, 2]", float, 1, 2, 3, 4);
    ASSERT_ARRAY(batch, "varies", HR_INT64, "[2, 2]", int64_t, 7, 0, 8, 9);
    ASSERT_ARRAY(batch, "varies/lengths", HR_INT64, "[2]", int64_t, 1, 2);
    ASSERT_ARRAY(batch, "late/lengths", HR_INT64, "[2]", int64_t, 0, 1);
    ASSERT_ARRAY(batch, "steps", HR_INT64, "[2, 2, 2]", int64_t, 1, 2, 3, 4, 0, 0, 0, 0);
    ASSERT_ARRAY(batch, "ragged", HR_INT64, "[2, 2, 2]", int64_t, 0, 0, 0, 0, 5, 0, 6, 7);
    ASSERT_ARRAY(batch, "ragged/row_lengths", HR_INT64, "[2, 2]", int64_t, 0, 0, 1, 2);
    hr_batch_release(batch);
    hr_loader_close(loader);
}
END_TEST

static void write_mismatch_after_sampled_records(hr_entry first, hr_entry second)
{
    static const char filler[1 << 19];
    hr_writer *writer = start_records("data", HR_PLAIN);
    for (int i = 0; i < 17; i++)
        ADD_EXAMPLE(writer, BYTES("filler", filler, sizeof filler), INTS("label", i));
    ADD_EXAMPLE(writer, first, second, TEXT("filler", ""));
    finish_records(writer);
}

START_TEST(test_key_after_sampled_records_is_error)
{
    write_mismatch_after_sampled_records(INTS("label", 1), FLOATS("late", 1));
    const char *message = get_failure_message(HR_ERR_DATA, EVAL "}");
    ASSERT_CONTAINS(message, "record 17: late: is not among the features");
    ASSERT_CONTAINS(message, "infer: all");

    hr_loader *loader = open_loader(
        "{pipeline: tfrecord, mode: eval, files: data, batch_size: 18, params: {infer: all}}");
    hr_batch *batch = read_next_batch(loader);
    ck_assert(((float *)get_batch_array(batch, "late", HR_FLOAT32, "[18, 1]"))[17] == 1);
    hr_batch_release(batch);
    hr_loader_close(loader);
}
END_TEST

START_TEST(test_length_change_after_sampled_records_is_error)
{
    write_mismatch_after_sampled_records(INTS("label", 1), INTS("label", 1, 2));
    const char *message = get_failure_message(HR_ERR_DATA, EVAL "}");
    ASSERT_CONTAINS(message, "label: holds 2 values");
    ASSERT_CONTAINS(message, "infer: all");
}
END_TEST

START_TEST(test_conflicting_keys_get_underscore)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, INTS("record", 1), INTS("record_", 2), INTS("valid", 3), INTS("source", 4),
                INTS("a", 5), INTS("a/lengths", 6), make_feature_list(INTS("a", 7), 1, nullptr),
                INTS("", 8));
    finish_records(writer);

    hr_loader *loader =
        open_loader("{pipeline: tfrecord, mode: eval, files: data, batch_size: 1, pad: true}");
    hr_batch *batch = read_next_batch(loader);
    const char *names[] = {"record", "record__", "record_", "valid_", "source", "a_", "a/lengths_"};
    for (size_t i = 0; i < HR_COUNT(names); i++)
        ASSERT_ARRAY(batch, names[i], HR_INT64, "[1]", int64_t, (int64_t)i);
    ASSERT_ARRAY(batch, "a", HR_INT64, "[1, 1]", int64_t, 7);
    ASSERT_ARRAY(batch, "_", HR_INT64, "[1]", int64_t, 8);
    hr_batch_release(batch);
    hr_loader_close(loader);
}
END_TEST

START_TEST(test_explicit_features_disable_inference)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, INTS("a", 1), INTS("b", 2));
    finish_records(writer);
    hr_loader *loader = open_loader(EVAL ", features: {a: int64}}");
    hr_batch *batch = read_next_batch(loader);
    ck_assert(hr_batch_array(batch, "a") && !hr_batch_array(batch, "b"));
    hr_batch_release(batch);
    hr_loader_close(loader);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, EVAL ", features: {a: float32}}"),
                    "a: holds int64, not float32");
}
END_TEST

START_TEST(test_non_example_records_are_payloads)
{
    hr_error err;
    hr_writer *writer = start_records("data", HR_PLAIN);
    ASSERT_OK(hr_writer_add(writer, (hr_bytes){(const uint8_t *)"\xff\xff", 2}, &err), err);
    finish_records(writer);
    hr_loader *loader = open_loader(EVAL "}");
    hr_batch *batch = read_next_batch(loader);
    ck_assert_uint_eq(((hr_bytes *)get_batch_array(batch, "payload", HR_BYTES, "[1]"))->size, 2);
    hr_batch_release(batch);
    hr_loader_close(loader);
}
END_TEST

START_TEST(test_records_pipeline_infers_features)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, INTS("id", 7), FLOATS("pair", 1, 2));
    finish_records(writer);
    hr_loader *loader = open_loader("{pipeline: records, mode: eval, files: data, batch_size: 1}");
    hr_batch *batch = read_next_batch(loader);
    ASSERT_ARRAY(batch, "id", HR_INT64, "[1]", int64_t, 7);
    ASSERT_ARRAY(batch, "pair", HR_FLOAT32, "[1, 2]", float, 1, 2);
    hr_batch_release(batch);
    hr_loader_close(loader);
}
END_TEST

TCase *make_tfrecord_tests(void)
{
    return CASE("tfrecord", test_features_are_inferred, test_key_after_sampled_records_is_error,
                test_length_change_after_sampled_records_is_error,
                test_conflicting_keys_get_underscore, test_explicit_features_disable_inference,
                test_non_example_records_are_payloads, test_records_pipeline_infers_features);
}
