#include "fixtures.h"

#include <stdlib.h>

static void write_record(void)
{
    const uint16_t raw[] = {1, 2, 3, 4, 5, 6};
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, INTS("n", -5), FLOATS("box", 1, 2, 3, 4), BYTES("raw", raw, sizeof raw),
                ((hr_entry){"void", HR_ANY}),
                make_feature_list(INTS("ragged", 1, 2, 3), 3, (int64_t[]){2, 0, 1}),
                make_feature_list(FLOATS("even", 1, 2, 3, 4), 2, nullptr));
    finish_records(writer);
}

START_TEST(features_take_the_shapes_that_are_asked_for)
{
    write_record();
    hr_loader *loader = open_loader("mode: eval\nfiles: data\nfeatures:\n"
                                    "  n: int64\n"
                                    "  pairs: {key: box, type: float32, shape: [-1, 2]}\n"
                                    "  box: {type: float32, shape: [2, 2], name: square}\n"
                                    "  raw: {type: uint16, raw: true, shape: [-1, 3]}\n"
                                    "  void: {type: int64, shape: [2], default: 7}\n"
                                    "  absent: {type: bytes, default: none given}\n"
                                    "  nothing: {type: float32, shape: [-1]}\n"
                                    "  ragged: {type: int64, shape: [-1], sequence: true}\n"
                                    "  even: {type: float32, shape: [2], sequence: true}\n"
                                    "  no_list: {type: int64, sequence: true, optional: true}\n");
    hr_batch *batch = read_next_batch(loader);
    const float box[] = {1, 2, 3, 4};
    const int64_t sevens[] = {7, 7}, ragged[] = {1, 2, 0, 0, 3, 0}, lengths[] = {2, 0, 1};
    ck_assert_int_eq(*(int64_t *)get_batch_array(batch, "n", HR_INT64, "[1]"), -5);
    ck_assert_mem_eq(get_batch_array(batch, "pairs", HR_FLOAT32, "[1, 2, 2]"), box, sizeof box);
    ck_assert_mem_eq(get_batch_array(batch, "square", HR_FLOAT32, "[1, 2, 2]"), box, sizeof box);
    ck_assert_mem_eq(get_batch_array(batch, "even", HR_FLOAT32, "[1, 2, 2]"), box, sizeof box);
    ck_assert_int_eq(((uint16_t *)get_batch_array(batch, "raw", HR_UINT16, "[1, 2, 3]"))[5], 6);
    ck_assert_mem_eq(get_batch_array(batch, "void", HR_INT64, "[1, 2]"), sevens, sizeof sevens);
    ck_assert_uint_eq(((hr_bytes *)get_batch_array(batch, "absent", HR_BYTES, "[1]"))->size, 10);
    ck_assert_mem_eq(get_batch_array(batch, "ragged", HR_INT64, "[1, 3, 2]"), ragged,
                     sizeof ragged);
    ck_assert_mem_eq(get_batch_array(batch, "ragged/row_lengths", HR_INT64, "[1, 3]"), lengths,
                     sizeof lengths);
    get_batch_array(batch, "nothing", HR_FLOAT32, "[1, 0]");
    get_batch_array(batch, "no_list", HR_INT64, "[1, 0]");
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(a_feature_that_does_not_fit_names_record_key_and_cause)
{
    write_record();
    static const char *const cases[][2] = {
        {"n: float32", "data: record 0: n: holds int64, not float32"},
        {"boxx: float32", "boxx: the record has no such feature; did you mean \"box\"?"},
        {"box: float32", "box: holds 4 values, but shape [] needs 1"},
        {"box: {type: float32, shape: [-1, 3]}", "needs a multiple of 3"},
        {"void: int64", "void: has no value"},
        {"raw: {type: float64, raw: true, shape: 2}",
         "raw: holds 12 bytes, but float64 [2] takes 16"},
        {"ragged: {type: int64, shape: 2, sequence: true}", "ragged: step 1: holds 0 values"},
        {"even: float32", "even: is a feature list; set `sequence: true`"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        ASSERT_CONTAINS(get_failure_message(
                            HR_ERR_DATA, "{mode: eval, files: data, features: {%s}}", cases[i][0]),
                        cases[i][1]);
}

START_TEST(records_are_read_with_no_schema)
{
    write_record();
    hr_error err;
    hr_writer *writer = start_records("other", HR_ZLIB);
    ASSERT_OK(hr_writer_add(writer, (hr_bytes){(const uint8_t *)"\x18\x01", 2}, &err), err);
    finish_records(writer);

    hr_records *records;
    const hr_record *record;
    hr_config *config = make_config("files: [other, data]");
    ASSERT_OK(hr_records_open(config, &records, &err), err);
    hr_config_free(config);
    ck_assert_int_eq(hr_records_count(records), 2);
    ASSERT_OK(hr_records_get(records, 1, &record, &err), err);
    ck_assert(!record->is_example && record->payload.size == 2 &&
              strcmp(record->file, "other") == 0);
    ASSERT_OK(hr_records_get(records, 0, &record, &err), err);
    const hr_entry *ragged = hr_record_entry(record, "ragged");
    ck_assert(record->entry_count == 6 && hr_record_entry(record, "void")->dtype == HR_ANY);
    ck_assert(ragged->steps == 3 && ragged->step_lengths[2] == 1 &&
              ((const int64_t *)ragged->values)[2] == 3);
    ck_assert_int_eq(hr_records_get(records, 2, &record, &err), HR_ERR_USAGE);
    hr_records_close(records);
}

/* Under a sanitizer, this shows that reading in place never leaves the record. */
START_TEST(a_damaged_example_is_read_or_refused)
{
    enum { MUTANTS = 4000 };
    size_t size;
    write_record();
    const uint8_t *payload = read_test_file("data", &size) + 12;
    size -= 16;
    hr_error err;
    hr_writer *writer = start_records("mutants", HR_PLAIN);
    unsigned seed = 1;
    for (int i = 0; i < MUTANTS; i++) {
        uint8_t mutant[512];
        memcpy(mutant, payload, size);
        for (int changes = 1 + i % 3; changes > 0; changes--)
            mutant[(size_t)rand_r(&seed) % size] ^= (uint8_t)(1 << rand_r(&seed) % 8);
        if (hr_writer_add(writer,
                          (hr_bytes){mutant, size - (size_t)(i % 16 == 0 ? i / 16 % 64 : 0)},
                          &err) != HR_OK)
            ck_abort_msg("%s", err.message);
    }
    finish_records(writer);
    hr_loader *loader =
        open_loader("{mode: eval, files: mutants, batch_size: %d, on_error: skip, max_skipped: "
                    "1e9, features: {n: int64, "
                    "box: {type: float32, shape: 4}, raw: {type: uint16, raw: true, shape: -1}, "
                    "ragged: {type: int64, shape: -1, sequence: true}}}",
                    MUTANTS);
    digest_batches(loader, 1);
    int64_t read = get_statistic(loader, "samples");
    ck_assert(read > MUTANTS / 10 && read < MUTANTS / 2 &&
              read + get_statistic(loader, "skipped") == MUTANTS);
    hr_loader_close(loader);
}

START_TEST(sixteen_bit_floats_round_to_nearest_even)
{
    for (uint32_t half = 0; half < 0x7bff; half++) {
        float low = hr_from_float16((uint16_t)half), high = hr_from_float16((uint16_t)(half + 1));
        float middle = (low + high) / 2;
        if (hr_to_float16(-low) != (half | 0x8000) || hr_to_float16(middle) != half + half % 2 ||
            hr_to_float16(nextafterf(middle, 0)) != half ||
            hr_to_float16(nextafterf(middle, high)) != half + 1)
            ck_abort_msg("float16 %x", half);
    }
    ck_assert(hr_from_float16(0x3c00) == 1 && hr_from_float16(1) == 0x1p-24f &&
              hr_from_float16(0x7bff) == 65504);
    ck_assert(hr_to_float16(65520) == 0x7c00 && isnan(hr_from_float16(hr_to_float16(NAN))));
    ck_assert(hr_to_bfloat16(1 + 0x1p-8f) == 0x3f80 && hr_to_bfloat16(1 + 0x3p-8f) == 0x3f82);
}

TCase *feature_tests(void)
{
    return CASE("features", features_take_the_shapes_that_are_asked_for,
                a_feature_that_does_not_fit_names_record_key_and_cause,
                records_are_read_with_no_schema, a_damaged_example_is_read_or_refused,
                sixteen_bit_floats_round_to_nearest_even);
}
