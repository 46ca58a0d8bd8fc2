#include "support.h"

#include <zlib.h>

#define FEATURES "id: int64, score: float32, name: bytes, list: {type: int64, shape: [-1]}"
#define CONFIG "{mode: eval, files: data, batch_size: 16, features: {%s}, stages: [%s]}"

static void write_three_records(void)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, INTS("id", 1), FLOATS("score", 0.1f), TEXT("name", "12"),
                INTS("list", 1, 2, 3, 4));
    ADD_EXAMPLE(writer, INTS("id", 300), FLOATS("score", -2.5f), TEXT("name", "cat"));
    ADD_EXAMPLE(writer, INTS("id", INT64_MAX), FLOATS("score", 1e9f),
                TEXT("name", "-9007199254740993"), INTS("list", 4, 9));
    finish_records(writer);
}

static const hr_batch *run_stages(const char *stages)
{
    return read_first_batch(CONFIG, FEATURES, stages);
}

#define ASSERT_FAILS(status, stages, part)                                                         \
    ASSERT_CONTAINS(get_failure_message(status, CONFIG, FEATURES, stages), part)

static const char *join_field_names(const hr_batch *batch)
{
    const char *names = "";
    for (size_t i = 0; i < batch->array_count; i++)
        names = format_string("%s%s%s", names, i ? " " : "", batch->arrays[i].field->name);
    return names;
}

START_TEST(rename_swaps_copies_and_updates_tags)
{
    write_three_records();
    const hr_batch *batch =
        run_stages("{tag: {field: list, key: labels, value: id}}, {rename: {from: "
                   "[id, score], to: [score, id]}},"
                   "{rename: {from: record, to: number, copy: true}}");
    ASSERT_ARRAY(batch, "score", HR_INT64, "[3]", int64_t, 1, 300, INT64_MAX);
    ASSERT_ARRAY(batch, "id", HR_FLOAT32, "[3]", float, 0.1f, -2.5f, 1e9f);
    ASSERT_ARRAY(batch, "number", HR_INT64, "[3]", int64_t, 0, 1, 2);
    ck_assert_str_eq(hr_field_tag(hr_batch_array(batch, "list")->field, "labels"), "score");
    ASSERT_FAILS(HR_ERR_CONFIG, "{rename: {from: id, to: name}}", "a field 'name' already");
    ASSERT_FAILS(HR_ERR_CONFIG, "{rename: {from: [id, name], to: x}}", "from has 2 names");
}
END_TEST

START_TEST(select_takes_names_and_patterns)
{
    write_three_records();
    ck_assert_str_eq(join_field_names(run_stages("{select: {keep: [id, 'l*']}}")),
                     "id list list/lengths record");
    ck_assert_str_eq(join_field_names(run_stages("{select: {drop: '*i*'}}")), "score name record");
    ASSERT_FAILS(HR_ERR_CONFIG, "{select: {keep: scores}}", "\"score\"");
}
END_TEST

START_TEST(cast_is_exact_or_fails)
{
    write_three_records();
    const hr_batch *batch = run_stages(
        "{cast: {field: id, dtype: uint64}}, {cast: {field: [score, list], dtype: int32}},"
        "{cast: {field: name, dtype: int64, invalid: -1}}");
    ASSERT_ARRAY(batch, "id", HR_UINT64, "[3]", uint64_t, 1, 300, INT64_MAX);
    ASSERT_ARRAY(batch, "score", HR_INT32, "[3]", int32_t, 0, -2, 1000000000);
    ASSERT_ARRAY(batch, "list", HR_INT32, "[3, 4]", int32_t, 1, 2, 3, 4, 0, 0, 0, 0, 4, 9, 0, 0);
    ASSERT_ARRAY(batch, "name", HR_INT64, "[3]", int64_t, 12, -1, -9007199254740993);
    ASSERT_FAILS(HR_ERR_DATA, "{cast: {field: id, dtype: uint8}}", "id: 300 does not fit uint8");
    ASSERT_FAILS(HR_ERR_DATA, "{cast: {field: id, dtype: int32}}", "record 2");
    ASSERT_FAILS(HR_ERR_DATA, "{cast: {field: score, dtype: uint32}}", "-2.5 does not fit");
    ASSERT_FAILS(HR_ERR_DATA, "{cast: {field: score, dtype: float16}}", "does not fit float16");
    ASSERT_FAILS(HR_ERR_DATA, "{cast: {field: name, dtype: int64}}", "\"cat\" is no decimal");
}
END_TEST

START_TEST(reshape_and_reinterpret_keep_the_bits)
{
    write_three_records();
    const hr_batch *batch =
        run_stages("{reshape: {field: list, shape: [-1, 2]}}, {reshape: {field: id, shape: [-1]}},"
                   "{reinterpret: {field: id, dtype: int32}}");
    ASSERT_ARRAY(batch, "list", HR_INT64, "[3, 2, 2]", int64_t, 1, 2, 3, 4, 0, 0, 0, 0, 4, 9, 0, 0);
    ASSERT_ARRAY(batch, "list/lengths", HR_INT64, "[3]", int64_t, 2, 0, 1);
    ASSERT_ARRAY(batch, "id", HR_INT32, "[3, 2]", int32_t, 1, 0, 300, 0, -1, INT32_MAX);
    ASSERT_FAILS(HR_ERR_DATA, "{reshape: {field: list, shape: [-1, 4]}}",
                 "list: 2 values do not make the shape [-1, 4]");
    ASSERT_FAILS(HR_ERR_CONFIG, "{reshape: {field: id, shape: 2}}", "do not make the shape [2]");
    ASSERT_FAILS(HR_ERR_CONFIG, "{reshape: {field: list, shape: [-1, -1]}}", "only one size");
    ASSERT_FAILS(HR_ERR_CONFIG, "{reinterpret: {field: score, dtype: int64}}", "no whole int64");
}
END_TEST

START_TEST(decode_raw_inflates_and_checks)
{
    static const uint8_t raw[6000] = {1, 2, 3, 4};
    uint8_t packed[200];
    uLongf size = sizeof packed;
    ck_assert(compress(packed, &size, raw, sizeof raw) == Z_OK);
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, BYTES("plain", raw, 4), BYTES("zlib", packed, size),
                BYTES("cut", packed, size - 1), INTS("sizes", 1000, 3));
    finish_records(writer);

    const char *features = "plain: bytes, zlib: bytes, cut: bytes, sizes: {type: int64, shape: 2}";
    const hr_batch *batch = read_first_batch(
        CONFIG, features,
        "{decode_raw: {field: plain, dtype: uint16, shape: 2, big_endian: true}},"
        "{decode_raw: {field: zlib, dtype: uint16, shape_from: sizes, compressed: true}}");
    ASSERT_ARRAY(batch, "plain", HR_UINT16, "[1, 2]", uint16_t, 0x0102, 0x0304);
    ck_assert_mem_eq(get_batch_array(batch, "zlib", HR_UINT16, "[1, 1000, 3]"), raw, sizeof raw);
    static const char *const invalid_cases[][2] = {
        {"field: cut, dtype: uint8, shape: -1, compressed: true", "cut short"},
        {"field: plain, dtype: uint8, shape: -1, compressed: true", "cannot be inflated"},
        {"field: zlib, dtype: uint8, shape: 10, compressed: true", "inflates to over 10 bytes"},
        {"field: plain, dtype: int64", "holds 4 bytes, but each int64 takes 8"},
        {"field: plain, dtype: bool, shape: 4", "the byte 2"},
        {"field: plain, dtype: uint8, shape_from: sizes",
         "4 values do not make the shape [1000, 3]"},
        {"field: plain, dtype: uint8, shape: [-1, 4], shape_from: sizes", "the size 3, not 4"},
    };
    for (size_t i = 0; i < HR_COUNT(invalid_cases); i++)
        ASSERT_CONTAINS(
            get_failure_message(HR_ERR_DATA, CONFIG, features,
                                format_string("{decode_raw: {%s}}", invalid_cases[i][0])),
            invalid_cases[i][1]);
}
END_TEST

START_TEST(filter_tests_values_and_lengths)
{
    static const char *const cases[][2] = {
        {"field: id, min: 2", "12"},
        {"field: id, in: [9223372036854775806, 1]", "0"},
        {"field: score, max: 0.1", "01"},
        {"field: score, in: 0.1", "0"},
        {"field: name, in: [cat, ca], invert: true", "02"},
        {"field: name, min_length: 3, max_length: 3", "1"},
        {"field: list, min_length: 1", "02"},
        {"field: list, max: 4", "01"},
        {"field: list, in: 9, any: true", "2"},
    };
    write_three_records();
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        const hr_batch *batch = run_stages(format_string("{filter: {%s}}", cases[i][0]));
        char kept[4] = "";
        for (int64_t row = 0; row < batch->rows; row++)
            kept[row] = (char)('0' + ((int64_t *)hr_batch_array(batch, "record")->data)[row]);
        ck_assert_msg(strcmp(kept, cases[i][1]) == 0, "%s keeps %s", cases[i][0], kept);
    }
    ASSERT_FAILS(HR_ERR_CONFIG, "{filter: {field: id}}", "tests nothing");
    ASSERT_FAILS(HR_ERR_CONFIG, "{filter: {field: id, in: cat}}", "\"cat\" is no int64");
    ASSERT_FAILS(HR_ERR_CONFIG, "{filter: {field: name, min: 1}}", "no min or max");
}
END_TEST

START_TEST(a_filter_that_rejects_everything_fails)
{
    write_three_records();
    for (int training = 0; training < 2; training++)
        ASSERT_CONTAINS(
            get_failure_message(HR_ERR_CONFIG,
                                "{mode: %s, files: data, batch_size: 2, features: {id: int64}, "
                                "stages: [{filter: {field: id, max: 0}}]}",
                                training ? "train" : "eval"),
            "filter");
}
END_TEST

START_TEST(pad_fields_pads_cuts_and_counts)
{
    write_three_records();
    const hr_batch *batch = run_stages("{pad_fields: {field: list, length: 3, count: n}}");
    ASSERT_ARRAY(batch, "list", HR_INT64, "[3, 3]", int64_t, 1, 2, 3, 0, 0, 0, 4, 9, 0);
    ASSERT_ARRAY(batch, "n", HR_INT64, "[3]", int64_t, 3, 0, 2);
    ASSERT_FAILS(HR_ERR_CONFIG, "{pad_fields: {field: id}}", "one value, not a list");
}
END_TEST

START_TEST(one_hot_smooths_and_checks)
{
    write_three_records();
    const hr_batch *batch = run_stages(
        "{filter: {field: id, max: 1}}, {one_hot: {from: id, classes: 2, smoothing: 0.5}}");
    ASSERT_ARRAY(batch, "target", HR_FLOAT32, "[1, 2]", float, 0.25f, 0.75f);
    ASSERT_FAILS(HR_ERR_DATA, "{one_hot: {from: id, classes: 300}}", "300 is out of range");
}
END_TEST

START_TEST(unbatch_makes_a_sample_of_each_entry)
{
    write_three_records();
    const hr_batch *batch = run_stages("{unbatch: {field: list}}");
    ASSERT_ARRAY(batch, "list", HR_INT64, "[6]", int64_t, 1, 2, 3, 4, 4, 9);
    ASSERT_ARRAY(batch, "record", HR_INT64, "[6]", int64_t, 0, 0, 0, 0, 2, 2);
}
END_TEST

START_TEST(rows_keep_their_lengths)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, INTS("flat", 1, 2, 3), INTS("flat/row_lengths", 2, 0, 1),
                INTS("wrong", 2, 2));
    finish_records(writer);
    const char *features = "flat: {type: int64, shape: -1}, flat/row_lengths: {type: int64, shape: "
                           "-1}, wrong: {type: int64, shape: -1}";
    const hr_batch *batch = read_first_batch(
        CONFIG, features,
        "{split_rows: {field: flat, lengths: flat/row_lengths}},"
        "{rename: {from: flat, to: rows}}, {select: {keep: rows}}, {unbatch: {field: rows}}");
    ASSERT_ARRAY(batch, "rows", HR_INT64, "[3, 2]", int64_t, 1, 2, 0, 0, 3, 0);
    ASSERT_ARRAY(batch, "rows/lengths", HR_INT64, "[3]", int64_t, 2, 0, 1);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, CONFIG, features,
                                        "{split_rows: {field: flat, lengths: wrong}}"),
                    "do not add up to its 3 entries");
    ASSERT_CONTAINS(
        get_failure_message(HR_ERR_DATA, CONFIG, features, "{unbatch: {field: [flat, wrong]}}"),
        "wrong: has 2 entries, but 'flat' has 3");
}
END_TEST

START_TEST(windows_repeat_the_ends_and_mask_them)
{
    write_three_records();
    const hr_batch *batch = run_stages(
        "{filter: {field: id, min: 301}}, {rename: {from: [list, list], to: [seen, next], copy: "
        "true}},"
        "{window: {field: [list, seen, next], past: seen, future: next, history: 2, horizon: 3}}");
    ASSERT_ARRAY(batch, "list", HR_INT64, "[2]", int64_t, 4, 9);
    ASSERT_ARRAY(batch, "seen", HR_INT64, "[2, 2]", int64_t, 4, 4, 4, 9);
    ASSERT_ARRAY(batch, "history_mask", HR_BOOL, "[2, 2]", bool, 0, 1, 1, 1);
    ASSERT_ARRAY(batch, "next", HR_INT64, "[2, 3]", int64_t, 4, 9, 9, 9, 9, 9);
    ASSERT_ARRAY(batch, "horizon_mask", HR_BOOL, "[2, 3]", bool, 1, 1, 0, 1, 0, 0);
    ASSERT_ARRAY(batch, "step", HR_INT64, "[2]", int64_t, 0, 1);
    ASSERT_FAILS(HR_ERR_CONFIG, "{window: {field: list, past: list, future: list}}", "only one of");
}
END_TEST

int main(void)
{
    return RUN_CASES("fields",
                     CASE("stages", rename_swaps_copies_and_updates_tags,
                          select_takes_names_and_patterns, cast_is_exact_or_fails,
                          reshape_and_reinterpret_keep_the_bits, decode_raw_inflates_and_checks,
                          filter_tests_values_and_lengths, a_filter_that_rejects_everything_fails,
                          pad_fields_pads_cuts_and_counts, one_hot_smooths_and_checks,
                          unbatch_makes_a_sample_of_each_entry, rows_keep_their_lengths,
                          windows_repeat_the_ends_and_mask_them));
}
