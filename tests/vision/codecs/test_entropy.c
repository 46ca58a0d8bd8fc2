/* The custom entropy decoder, against libjpeg's. */
#include "tests.h"

#include <jpeglib.h>

static void assert_decoders_agree(hr_bytes file, hr_codec_request request)
{
    const char *difference = compare_entropy_decoders(file, request);
    ck_assert_msg(!difference, "%s: %d x %d at (%d, %d)", difference, request.width, request.height,
                  request.x, request.y);
}

static entropy_decoder get_used_decoder(hr_bytes file, const hr_codec_request *request)
{
    entropy_decoder decoder = get_best_entropy_decoder();
    hr_codec_rows rows;
    hr_error err;
    ck_assert_int_eq(decode_jpeg_with(&decoder, file, request, &rows, &test_worker, &err), HR_OK);
    return decoder;
}

static hr_bytes make_checkpoint_metadata(hr_bytes file)
{
    hr_bytes metadata;
    hr_error err;
    ck_assert_int_eq(
        annotate_jpeg_with(get_best_entropy_decoder(), file, &metadata, &test_worker, &err), HR_OK);
    return metadata;
}

START_TEST(details_name_the_entropy_decoder)
{
    bool is_custom = get_best_entropy_decoder() != LIBRARY_DECODER;
    ck_assert(is_custom == (LIBJPEG_TURBO_VERSION_NUMBER < 4'000'000));
    ck_assert(strstr(get_codec_details(),
                     is_custom ? "decoder: headrace's" : "decoder: libjpeg-turbo's"));
}

/* Falling back would give the right pixels too, so this also checks that it does not. */
START_TEST(valid_images_use_custom_decoder_and_match)
{
    int32_t width = random_int(250, 300), height = random_int(250, 300);
    hr_bytes file = make_jpeg(&jpeg_styles[_i], width, height),
             metadata = make_checkpoint_metadata(file);
    entropy_decoder expected =
        _i < CUSTOM_DECODER_STYLE_COUNT ? get_best_entropy_decoder() : LIBRARY_DECODER;
    ck_assert((metadata.size > 0) == (expected != LIBRARY_DECODER));
    for (int i = 0; i < (_i < CUSTOM_DECODER_STYLE_COUNT ? 8 : 1); i++) {
        hr_codec_request request = (i ? make_random_request : make_full_request)(width, height, 3);
        request.flags = i % 4 == 3 ? HR_DECODE_FAST : 0;
        assert_decoders_agree(file, request);
        ck_assert_int_eq(get_used_decoder(file, &request), expected);
        request.note = metadata;
        ck_assert_int_eq(get_used_decoder(file, &request), expected);
    }
}

START_TEST(every_small_size_is_equal)
{
    for (int32_t side = 1; side < 36; side++) {
        int32_t other = random_int(1, 36);
        hr_bytes file = make_jpeg(&jpeg_styles[_i], side, other);
        assert_decoders_agree(file, make_random_request(side, other, 3));
        hr_codec_request all = make_full_request(side, other, 3);
        ck_assert_int_eq(get_used_decoder(file, &all), get_best_entropy_decoder());
        release_to(0);
    }
}

/* It exceeds the speculative decoders' capacity, so finding its block offsets takes several rounds.
 */
START_TEST(a_large_image_is_equal)
{
    hr_bytes file = make_jpeg(&jpeg_styles[_i], 1100, 900);
    hr_codec_request request = make_full_request(90, 70, 3);
    request.x = 1000;
    request.y = 830;
    assert_decoders_agree(file, request);
    ck_assert_int_eq(get_used_decoder(file, &request), get_best_entropy_decoder());
}

/* A grey image of `side` by `side` blocks, whose coefficients come from `fill_block`. */
static hr_bytes make_jpeg_from_blocks(JDIMENSION side, int quality,
                                      void (*fill_block)(JCOEF *block, int argument), int argument)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct info = {.err = jpeg_std_error(&errors)};
    unsigned long size = 1 << 18;
    unsigned char *data = allocate_guarded(size);
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &data, &size);
    info.image_width = info.image_height = side * DCTSIZE;
    info.input_components = 1;
    info.in_color_space = JCS_GRAYSCALE;
    jpeg_set_defaults(&info);
    jpeg_set_quality(&info, quality, TRUE);
    info.optimize_coding = TRUE;
#if JPEG_LIB_VERSION >= 70
    jpeg_calc_jpeg_dimensions(&info);
#endif
    j_common_ptr common = (j_common_ptr)&info;
    jvirt_barray_ptr array =
        info.mem->request_virt_barray(common, JPOOL_IMAGE, TRUE, side, side, side);
    jpeg_write_coefficients(&info, &array);
    JBLOCKARRAY rows = info.mem->access_virt_barray(common, array, 0, side, TRUE);
    for (size_t i = 0; i < (size_t)side * side; i++)
        fill_block(rows[i / side][i % side], argument);
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    return (hr_bytes){data, size};
}

/* Sets a few of the last coefficients, so that many blocks end with no symbol for it. */
static void fill_last_coefficients(JCOEF *block, int rarity)
{
    for (int k = 0; k < DCTSIZE2; k++)
        if (k == 0 || k / DCTSIZE + k % DCTSIZE > 10)
            block[k] = (JCOEF)(random_int(1, rarity) == 1);
}

/* The first row is in range in most blocks, and the only one in some. */
static void fill_large_coefficients(JCOEF *block, int bit_count)
{
    const int limit = (1 << bit_count) - 1, first_row_limit = random_int(0, 3) ? 32 : limit;
    const int count = random_int(0, 3) ? DCTSIZE2 : DCTSIZE;
    for (int k = 0; k < count; k++) {
        const int magnitude = k < DCTSIZE ? first_row_limit : limit;
        block[k] = (JCOEF)random_int(-magnitude, magnitude);
    }
}

START_TEST(idct_overflows_as_the_library_does)
{
    hr_bytes file = make_jpeg_from_blocks(31, 10, fill_large_coefficients, _i);
    hr_codec_request request = make_full_request(248, 248, 1);
    assert_decoders_agree(file, request);
    ck_assert_int_eq(get_used_decoder(file, &request), get_best_entropy_decoder());
}

START_TEST(no_run_of_symbols_crosses_the_end_of_a_block)
{
    hr_bytes file = make_jpeg_from_blocks(60, 75, fill_last_coefficients, _i);
    hr_codec_request request = make_full_request(480, 480, 1);
    assert_decoders_agree(file, request);
    ck_assert_int_eq(get_used_decoder(file, &request), get_best_entropy_decoder());
}

START_TEST(corruption_gives_same_pixels_or_error)
{
    hr_bytes clean = make_jpeg(&jpeg_styles[_i], 90, 80);
    size_t mark = release_to(SIZE_MAX);
    for (int i = 0; i < 60; i++) {
        hr_bytes file = copy_bytes(clean);
        int32_t at = random_int(200, (int32_t)file.size - 5);
        static const char *const damages[] = {"\xff\xd1", "\xff\xff\0", "\xff\0\xff", "\0\0\0"};
        if (i % 3 == 0)
            ((uint8_t *)file.data)[at] ^= (uint8_t)(1 << random_int(0, 7));
        else if (i % 3 == 1)
            memcpy((uint8_t *)file.data + at, damages[i % 4], 3 + (i % 4 == 2));
        else
            file = copy_bytes((hr_bytes){file.data, (size_t)at});
        assert_decoders_agree(file, make_random_request(90, 80, 3));
        release_to(mark);
    }
}

START_TEST(truncated_image_gets_no_checkpoints)
{
    hr_bytes file = make_jpeg(&jpeg_styles[_i], 200, 200);
    file.size -= 4;
    ck_assert_uint_eq(make_checkpoint_metadata(file).size, 0);
}

START_TEST(checkpoints_skip_data_outside_the_region)
{
    hr_bytes file = make_jpeg(&jpeg_styles[1], 200, 200);
    hr_codec_rows full = decode_or_abort(&jpeg_codec, file, make_full_request(200, 200, 3));
    hr_codec_request region = make_full_request(50, 50, 3);
    region.x = region.y = 140;
    region.note = make_checkpoint_metadata(file);
    for (size_t i = 2000; region.note.size && i < 4000; i++)
        if (file.data[i] != 0xff && file.data[i - 1] != 0xff)
            ((uint8_t *)file.data)[i] = 0;
    assert_region_matches(&jpeg_codec, file, full, region);
}

START_TEST(checkpoints_of_another_image_are_ignored)
{
    hr_bytes file = make_jpeg(&jpeg_styles[1], 200, 200),
             valid_metadata = make_checkpoint_metadata(file);
    hr_codec_request request = make_full_request(200, 200, 3);
    hr_codec_rows full = decode_or_abort(&jpeg_codec, file, request);
    request.note = make_checkpoint_metadata(make_jpeg(&jpeg_styles[1], 200, 200));
    assert_region_matches(&jpeg_codec, file, full, request);
    for (size_t size = 1; size < valid_metadata.size; size += size) {
        request.note = copy_bytes((hr_bytes){valid_metadata.data, size});
        assert_region_matches(&jpeg_codec, file, full, request);
    }
}

TCase *entropy_tests(void)
{
    TCase *tests = make_empty_case("entropy");
    tcase_add_test(tests, details_name_the_entropy_decoder);
    tcase_add_loop_test(tests, valid_images_use_custom_decoder_and_match, 0, JPEG_STYLE_COUNT);
    tcase_add_loop_test(tests, every_small_size_is_equal, 0, CUSTOM_DECODER_STYLE_COUNT);
    tcase_add_loop_test(tests, a_large_image_is_equal, 2, 4);
    tcase_add_loop_test(tests, no_run_of_symbols_crosses_the_end_of_a_block, 2, 7);
    tcase_add_loop_test(tests, idct_overflows_as_the_library_does, 1, 11);
    tcase_add_loop_test(tests, corruption_gives_same_pixels_or_error, 0,
                        CUSTOM_DECODER_STYLE_COUNT);
    tcase_add_loop_test(tests, truncated_image_gets_no_checkpoints, CUSTOM_DECODER_STYLE_COUNT - 4,
                        CUSTOM_DECODER_STYLE_COUNT);
    tcase_add_test(tests, checkpoints_skip_data_outside_the_region);
    tcase_add_test(tests, checkpoints_of_another_image_are_ignored);
    return tests;
}
