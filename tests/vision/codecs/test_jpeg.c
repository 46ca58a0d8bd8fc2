#include "tests.h"

#include <jpeglib.h>

constexpr int WIDTH = 67;
constexpr int HEIGHT = 53;

static const jpeg_style *const baseline_style = &jpeg_styles[0];

/* Returns the offset of the first `marker` at or after `from`, or the file size. */
static size_t find_marker(hr_bytes file, size_t from, uint8_t marker)
{
    const uint8_t *at = memmem(file.data + from, file.size - from, (uint8_t[]){0xff, marker}, 2);
    return at ? (size_t)(at - file.data) : file.size;
}

/* A copy with the bytes from `from` to `to` replaced. */
static hr_bytes splice_bytes(hr_bytes file, size_t from, size_t to, const void *bytes, size_t count)
{
    size_t size = file.size - (to - from) + count;
    uint8_t *out = allocate_guarded(size);
    memcpy(mempcpy(mempcpy(out, file.data, from), bytes, count), file.data + to, file.size - to);
    return (hr_bytes){out, size};
}

START_TEST(full_images_equal_libjpeg)
{
    const jpeg_style *style = &jpeg_styles[_i];
    hr_bytes file = make_jpeg(style, 200, 150);
    for (uint32_t flags = 0; flags <= HR_DECODE_FAST; flags += HR_DECODE_FAST) {
        hr_codec_request request = make_full_request(200, 150, 3);
        request.flags = flags;
        hr_codec_rows rows = decode_or_abort(&jpeg_codec, file, request);

        struct jpeg_error_mgr errors;
        struct jpeg_decompress_struct info = {.err = jpeg_std_error(&errors)};
        jpeg_create_decompress(&info);
        jpeg_mem_src(&info, file.data, file.size);
        jpeg_read_header(&info, TRUE);
        info.out_color_space = style->channels == 4 ? JCS_CMYK : JCS_RGB;
        info.dct_method = flags ? JDCT_IFAST : JDCT_ISLOW;
        jpeg_start_decompress(&info);
        for (size_t y = 0; y < 150; y++) {
            uint8_t row[4 * 200];
            jpeg_read_scanlines(&info, &(JSAMPROW){row}, 1);
            for (size_t x = 0; style->channels == 4 && x < 200; x++)
                for (size_t c = 0; c < 3; c++)
                    row[3 * x + c] = (uint8_t)lround(row[4 * x + c] * row[4 * x + 3] / 255.0);
            ck_assert_mem_eq(rows.data + y * rows.stride, row, 600);
        }
        jpeg_destroy_decompress(&info);
    }
}

START_TEST(region_equals_crop_of_full_image)
{
    hr_bytes file = make_jpeg(&jpeg_styles[_i], WIDTH, HEIGHT);
    int32_t channels = 1 + _i % 4;
    hr_codec_rows full =
        decode_or_abort(&jpeg_codec, file, make_full_request(WIDTH, HEIGHT, channels));
    for (int32_t edge = 0; edge < WIDTH; edge++) {
        hr_codec_request region = make_full_request(1, 1, channels);
        region.x = edge;
        region.y = edge % HEIGHT;
        assert_region_matches(&jpeg_codec, file, full, region);
        region.width = random_int(1, WIDTH - region.x);
        region.height = random_int(1, HEIGHT - region.y);
        assert_region_matches(&jpeg_codec, file, full, region);
    }
}

START_TEST(truncation_is_rejected_but_missing_end_marker_is_not)
{
    const jpeg_style *style = &jpeg_styles[_i];
    hr_bytes file = make_jpeg(style, WIDTH, HEIGHT);
    hr_codec_request all = make_full_request(WIDTH, HEIGHT, 3);
    for (size_t size = 3; size < file.size - 2;
         size += size + 40 < file.size ? (size_t)random_int(1, 80) : 1)
        assert_rejected(&jpeg_codec, copy_bytes((hr_bytes){file.data, size}), all, "cut short");
    hr_codec_rows full = decode_or_abort(&jpeg_codec, file, all);
    for (size_t cut = 1; cut <= 2 && !style->arithmetic; cut++)
        assert_region_matches(&jpeg_codec, copy_bytes((hr_bytes){file.data, file.size - cut}), full,
                              all);
}

START_TEST(skipping_unread_rows_keeps_other_rows)
{
    constexpr int IMAGE_WIDTH = 200;
    constexpr int IMAGE_HEIGHT = 151;
    hr_bytes file = make_jpeg(&jpeg_styles[_i], IMAGE_WIDTH, IMAGE_HEIGHT);
    for (int i = 0; i < 40; i++) {
        hr_codec_request request =
            (i < 4 ? make_full_request : make_random_request)(IMAGE_WIDTH, IMAGE_HEIGHT, 1 + i % 4);
        hr_codec_rows expected = decode_or_abort(&jpeg_codec, file, request), rows;
        bool read[IMAGE_HEIGHT];
        for (int y = 0; y < IMAGE_HEIGHT; y++)
            read[y] = random_int(0, 4) == 0;
        request.rows_read = read;
        hr_error err;
        entropy_decoder decoder = get_best_entropy_decoder();
        ASSERT_OK(decode_jpeg_with(&decoder, file, &request, &rows, &test_worker, &err), err);
        size_t mismatch_count = 0, size = (size_t)request.width * (size_t)request.channels;
        for (size_t y = 0; y < (size_t)request.height; y++)
            mismatch_count += read[y] && memcmp(rows.data + y * rows.stride,
                                                expected.data + y * expected.stride, size) != 0;
        ck_assert_uint_eq(mismatch_count, 0);
    }
}

START_TEST(truncated_file_is_rejected_for_any_region)
{
    hr_bytes file = make_jpeg(&jpeg_styles[_i], 200, 200);
    assert_rejected(&jpeg_codec, copy_bytes((hr_bytes){file.data, file.size - 9}),
                    make_full_request(8, 8, 3), "cut short");
    /* Bytes after the end marker are no truncation. */
    hr_codec_rows expected = decode_or_abort(&jpeg_codec, file, make_full_request(200, 200, 3));
    assert_region_matches(&jpeg_codec, splice_bytes(file, file.size, file.size, "\0\0\0", 3),
                          expected, make_full_request(8, 8, 3));
}

START_TEST(short_scan_is_reported_and_decodes_equally_in_any_region)
{
    hr_bytes file = make_jpeg(&jpeg_styles[_i], 200, 200);
    file = splice_bytes(file, file.size * 3 / 5, file.size, "\xff\xd9", 2);
    damage_count = 0;
    hr_codec_rows expected = decode_or_abort(&jpeg_codec, file, make_full_request(200, 200, 3));
    /* Arithmetic coding allows a scan to omit its trailing zeros. */
    ck_assert_int_eq(damage_count, !jpeg_styles[_i].arithmetic);
    for (int i = 0; i < 20; i++) {
        hr_codec_request region = make_random_request(200, 200, 3);
        assert_region_matches(&jpeg_codec, file, expected, region);
        ck_assert_pstr_eq(compare_entropy_decoders(file, region), nullptr);
    }
}

START_TEST(missing_last_scans_are_rejected)
{
    hr_bytes file = make_jpeg(
        &(jpeg_style){3, 80, 2, 2, .progressive = _i, .scan_per_component = !_i}, WIDTH, HEIGHT);
    size_t scans = 1;
    for (size_t at = find_marker(file, 0, 0xda); (at = find_marker(file, at + 2, 0xda)) < file.size;
         scans++)
        assert_rejected(&jpeg_codec, splice_bytes(file, at, file.size, "\xff\xd9", 2),
                        make_full_request(8, 8, 3), "lacks its last scans");
    ck_assert_uint_ge(scans, 3);
}

START_TEST(no_table_is_kept_from_the_last_image)
{
    hr_bytes file = make_jpeg(baseline_style, WIDTH, HEIGHT);
    hr_codec_request all = make_full_request(WIDTH, HEIGHT, 3);
    hr_codec_rows full = decode_or_abort(&jpeg_codec, file, all);
    size_t tables = find_marker(file, 0, 0xdb), frame = find_marker(file, 0, 0xc0);
    assert_rejected(&jpeg_codec, splice_bytes(file, tables, frame, "", 0), all,
                    "Quantization table");

    /* Frames of Motion JPEG leave out the standard codes. */
    decode_or_abort(&jpeg_codec, make_jpeg(&jpeg_styles[1], WIDTH, HEIGHT), all);
    assert_region_matches(
        &jpeg_codec,
        splice_bytes(file, find_marker(file, 0, 0xc4), find_marker(file, 0, 0xda), "", 0), full,
        all);
}

START_TEST(scans_and_memory_are_limited)
{
    hr_bytes file = make_jpeg(&(jpeg_style){1, 50, 1, 1, .progressive = true}, 400, 400);
    hr_codec_request request = make_full_request(8, 8, 1);
    request.max_memory = 100000;
    assert_rejected(&jpeg_codec, file, request, "need more than");

    file = make_jpeg(&(jpeg_style){3, 50, 1, 1, .scan_per_component = true}, 8, 8);
    size_t first = find_marker(file, 0, 0xda), end = find_marker(file, first, 0xc4);
    for (int i = 0; i < 500; i++)
        file = splice_bytes(file, first, first, file.data + first, end - first);
    assert_rejected(&jpeg_codec, file, make_full_request(8, 8, 3),
                    "503 scans, more than max_scans");
}

START_TEST(the_header_gives_size_and_orientation)
{
    static const char exif[][37] = {
        "\xff\xe1\0\42Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0\0",
        "\xff\xe1\0\42Exif\0\0II*\0\10\0\0\0\1\0\22\1\3\0\1\0\0\0\10\0\0\0\0\0\0\0",
        "\xff\xe1\0\42Exif\0\0MM\0*\0\0\0\10\0\1\1\22\0\3\0\0\0\1\0\11\0\0\0\0\0\0",
        "\xff\xe1\0\42Exif\0\0MM\0*\xff\xff\xff\xff\0\1\1\22\0\3\0\0\0\1\0\6\0\0\0\0\0\0",
    };
    static const int32_t orientations[] = {6, 8, 1, 1};
    hr_bytes file = splice_bytes(make_jpeg(baseline_style, WIDTH, HEIGHT), 2, 2, exif[_i], 36);
    file = splice_bytes(file, 38, 38, "junk\xff", 5);
    hr_codec_header header;
    hr_error err;
    ck_assert(jpeg_codec.recognise(file) && !png_codec.recognise(file));
    ck_assert_int_eq(jpeg_codec.read_header(file, &header, &test_worker, &err), HR_OK);
    ck_assert(header.width == WIDTH && header.height == HEIGHT && header.channels == 3);
    ck_assert_int_eq(header.orientation, orientations[_i]);
    decode_or_abort(&jpeg_codec, file, make_full_request(WIDTH, HEIGHT, 3));
}

START_TEST(other_kinds_of_jpeg_are_named)
{
    hr_bytes file = make_jpeg(baseline_style, WIDTH, HEIGHT);
    hr_codec_request all = make_full_request(WIDTH, HEIGHT, 3);
    size_t at = find_marker(file, 0, 0xc0);
    assert_rejected(&jpeg_codec, splice_bytes(file, at + 1, at + 2, "\xc3", 1), all, "lossless");
    assert_rejected(&jpeg_codec, splice_bytes(file, at + 4, at + 5, "\14", 1), all, "12 bits");
    assert_rejected(&jpeg_codec, splice_bytes(file, at + 5, at + 7, "\0", 2), all, "67 x 0");
    assert_rejected(&jpeg_codec, splice_bytes(file, at + 9, at + 10, "\2", 1), all, "2 components");
}

START_TEST(allocation_failure_is_reported)
{
    assert_handles_allocation_failures(&jpeg_codec, make_jpeg(&jpeg_styles[1], 2000, 60),
                                       make_full_request(2000, 60, 1));
}

START_TEST(encoding_keeps_the_brightness)
{
    hr_codec_picture image = make_test_image(400, 300, 3);
    hr_bytes file;
    hr_error err;
    ck_assert_int_eq(jpeg_codec.encode(&image, 100, &file, &test_worker, &err), HR_OK);
    ck_assert_uint_gt(file.size, 64 << 10);
    hr_codec_rows rows = decode_or_abort(&jpeg_codec, file, make_full_request(400, 300, 1));
    double error = 0;
    for (size_t y = 0; y < 300; y++)
        for (size_t x = 0; x < 400; x++) {
            const uint8_t *rgb = get_image_row(&image, y) + 3 * x;
            error += fabs(rows.data[y * rows.stride + x] -
                          (.299 * rgb[0] + .587 * rgb[1] + .114 * rgb[2]));
        }
    ck_assert_double_lt(error / (400 * 300), 1);
}

TCase *jpeg_tests(void)
{
    TCase *tests = make_empty_case("jpeg");
    tcase_add_loop_test(tests, full_images_equal_libjpeg, 0, JPEG_STYLE_COUNT);
    tcase_add_loop_test(tests, region_equals_crop_of_full_image, 0, JPEG_STYLE_COUNT);
    tcase_add_loop_test(tests, truncation_is_rejected_but_missing_end_marker_is_not, 0,
                        JPEG_STYLE_COUNT);
    tcase_add_loop_test(tests, skipping_unread_rows_keeps_other_rows, 0, JPEG_STYLE_COUNT);
    tcase_add_loop_test(tests, truncated_file_is_rejected_for_any_region, 0, JPEG_STYLE_COUNT);
    tcase_add_loop_test(tests, short_scan_is_reported_and_decodes_equally_in_any_region, 0,
                        JPEG_STYLE_COUNT);
    tcase_add_loop_test(tests, missing_last_scans_are_rejected, 0, 2);
    tcase_add_test(tests, no_table_is_kept_from_the_last_image);
    tcase_add_test(tests, scans_and_memory_are_limited);
    tcase_add_loop_test(tests, the_header_gives_size_and_orientation, 0, 4);
    tcase_add_test(tests, other_kinds_of_jpeg_are_named);
    tcase_add_test(tests, allocation_failure_is_reported);
    tcase_add_test(tests, encoding_keeps_the_brightness);
    return tests;
}
