/* The JPEG kernels alone, in the simulator, against libjpeg-turbo. */
#include "tests.h"

#include "simulated_decoder.h"

static decoder_outcome decode_random_region(hr_bytes jpeg, int32_t width, int32_t height)
{
    const hr_codec_request request = make_random_request(width, height, random_int(1, 4));
    return compare_simulated_decoder(jpeg, &request);
}

static void assert_style_is_exact(const jpeg_style *style, int32_t width, int32_t height)
{
    const hr_bytes jpeg = make_jpeg(style, width, height);
    const hr_codec_request full = make_full_request(width, height, 3);
    ck_assert_msg(compare_simulated_decoder(jpeg, &full) == OUTCOME_EQUAL &&
                      decode_random_region(jpeg, width, height) == OUTCOME_EQUAL,
                  "%d x %d, %d channels, sampling %d x %d, restart %d", width, height,
                  style->channels, style->horizontal_sampling, style->vertical_sampling,
                  style->restart);
    release_to(0);
}

START_TEST(test_every_baseline_style_is_exact_at_odd_sizes)
{
    for (int i = 0; i < 8 * BASELINE_STYLE_COUNT; i++) {
        const int32_t max_side = i % 8 < 4 ? 6 : i % 8 < 7 ? 50 : 200;
        const int32_t width = random_int(1, max_side);
        assert_style_is_exact(&jpeg_styles[i / 8], width, random_int(1, max_side));
    }
    reset_worker();
}

START_TEST(test_every_chroma_sampling_is_exact)
{
    for (int h = 1; h <= 4; h++)
        for (int v = 1; v <= 4 && h * v <= 8; v++)
            for (int32_t side = 3; side < 100; side = 3 * side + 1)
                assert_style_is_exact(&(jpeg_style){3, 85, h, v}, side, side + 2);
    reset_worker();
}

/* From two intervals of many chunks each to more intervals than threads. */
START_TEST(test_every_number_of_restart_intervals_is_exact)
{
    static const int intervals[] = {1, 2, 3, 5, 33, 400, 1088, 1089, 5000};
    for (size_t i = 0; i < HR_COUNT(intervals); i++)
        assert_style_is_exact(&(jpeg_style){1, 90, 1, 1, .restart = intervals[i]}, 259, 263);
    reset_worker();
}

/* Its blocks are all alike, so a decoder that has guessed wrong may never resynchronise. */
START_TEST(test_a_flat_image_is_exact)
{
    constexpr int32_t side = 700;
    constexpr size_t size = 3ul * side * side;
    const hr_codec_picture image = {memset(allocate_guarded(size), 200, size), 0, side, side, 3};
    hr_bytes jpeg;
    hr_error err;
    ASSERT_OK(jpeg_codec.encode(&image, 75, &jpeg, &test_worker, &err), err);
    ck_assert_int_eq(decode_random_region(jpeg, side, side), OUTCOME_EQUAL);
    reset_worker();
}

START_TEST(test_other_styles_are_left_to_the_cpu)
{
    for (int i = BASELINE_STYLE_COUNT; i < JPEG_STYLE_COUNT; i++)
        ck_assert_int_eq(decode_random_region(make_jpeg(&jpeg_styles[i], 40, 30), 40, 30),
                         OUTCOME_UNSUPPORTED);
    reset_worker();
}

START_TEST(test_damage_never_gives_other_pixels_or_hides_an_error)
{
    int outcome_counts[OUTCOME_DIFFERENT + 1] = {};
    for (int i = 0; i < 60 * BASELINE_STYLE_COUNT; i++) {
        const int32_t width = random_int(9, 48), height = random_int(9, 48);
        hr_bytes jpeg = make_jpeg(&jpeg_styles[i / 60], width, height);
        uint8_t *bytes = (uint8_t *)jpeg.data;
        const int32_t offset = random_int(3, (int32_t)jpeg.size - 1);
        switch (i % 4) {
        case 0: jpeg = copy_bytes((hr_bytes){bytes, (size_t)offset}); break;
        case 1: bytes[offset] ^= (uint8_t)(1 << random_int(0, 7)); break;
        case 2: bytes[offset] = 0xff; break;
        default: bytes[offset] = (uint8_t)random_int(0, 255); break;
        }
        outcome_counts[decode_random_region(jpeg, width, height)]++;
        release_to(0);
    }
    ck_assert_int_eq(outcome_counts[OUTCOME_DIFFERENT], 0);
    for (int outcome = 0; outcome < OUTCOME_DIFFERENT; outcome++)
        ck_assert_int_gt(outcome_counts[outcome], 50);
    reset_worker();
}

TCase *make_decoder_case(void)
{
    return CASE("decoder", test_every_baseline_style_is_exact_at_odd_sizes,
                test_every_chroma_sampling_is_exact,
                test_every_number_of_restart_intervals_is_exact, test_a_flat_image_is_exact,
                test_other_styles_are_left_to_the_cpu,
                test_damage_never_gives_other_pixels_or_hides_an_error);
}
