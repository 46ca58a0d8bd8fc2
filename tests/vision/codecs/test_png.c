#include "simple_png.h"
#include "tests.h"

#include <isa-l/crc.h>
#include <png.h>
#include <stdlib.h>

constexpr int WIDTH = 37;
constexpr int HEIGHT = 29;

typedef struct png_style {
    int type, depth;
    bool interlaced;
} png_style;

static const png_style styles[] = {
    {PNG_COLOR_TYPE_GRAY, 1},          {PNG_COLOR_TYPE_GRAY, 4, true},
    {PNG_COLOR_TYPE_GRAY, 8},          {PNG_COLOR_TYPE_PALETTE, 2},
    {PNG_COLOR_TYPE_PALETTE, 8, true}, {PNG_COLOR_TYPE_GRAY, 16, true},
    {PNG_COLOR_TYPE_GRAY_ALPHA, 8},    {PNG_COLOR_TYPE_GRAY_ALPHA, 16},
    {PNG_COLOR_TYPE_RGB, 8, true},     {PNG_COLOR_TYPE_RGB, 16},
    {PNG_COLOR_TYPE_RGB_ALPHA, 8},     {PNG_COLOR_TYPE_RGB_ALPHA, 16, true},
};
constexpr int SINGLE_VALUE_STYLES = 8;
constexpr int GREY_16 = 5;
constexpr int RGB_8 = 8;

static unsigned get_stored_value(const png_style *style, unsigned x, unsigned y, unsigned channel)
{
    return (x * 7919 + y * 611 + channel * 30011 + x * y) % (1u << style->depth);
}

static png_color get_palette_entry(unsigned index)
{
    return (png_color){(uint8_t)(index * 3), (uint8_t)(255 - index), (uint8_t)(index * 7)};
}

/* With a gamma, which must have no effect. A palette's entry 1 is transparent. */
static hr_bytes make_png(const png_style *style)
{
    char *data;
    size_t size;
    FILE *stream = open_memstream(&data, &size);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, stream);
    png_set_IHDR(png, info, WIDTH, HEIGHT, style->depth, style->type, style->interlaced, 0, 0);
    png_set_gAMA(png, info, 1.0);
    if (style->type == PNG_COLOR_TYPE_PALETTE) {
        png_color palette[256];
        for (unsigned i = 0; i < 256; i++)
            palette[i] = get_palette_entry(i);
        png_set_PLTE(png, info, palette, 1 << style->depth);
        png_set_tRNS(png, info, (uint8_t[]){255, 0}, 2, nullptr);
    }
    unsigned channels = png_get_channels(png, info);
    png_bytep rows[HEIGHT];
    for (unsigned y = 0; y < HEIGHT; y++) {
        uint8_t *out = rows[y] = allocate_guarded((size_t)WIDTH * 8);
        for (unsigned i = 0; i < WIDTH * channels; i++) {
            unsigned value = get_stored_value(style, i / channels, y, i % channels);
            if (style->depth == 16)
                *out++ = (uint8_t)(value >> 8);
            *out++ = (uint8_t)value;
        }
    }
    png_set_rows(png, info, rows);
    png_write_png(png, info, PNG_TRANSFORM_PACKING, nullptr);
    png_destroy_write_struct(&png, &info);
    fclose(stream);
    hr_bytes kept = copy_bytes((hr_bytes){(uint8_t *)data, size});
    free(data);
    return kept;
}

/* Red, green, blue or alpha, scaled to 16 bits. */
static unsigned get_expected_channel(const png_style *style, unsigned x, unsigned y,
                                     unsigned channel)
{
    if (style->type == PNG_COLOR_TYPE_PALETTE) {
        unsigned index = get_stored_value(style, x, y, 0);
        png_color entry = get_palette_entry(index);
        return 257 *
               (unsigned[]){entry.red, entry.green, entry.blue, index == 1 ? 0 : 255}[channel];
    }
    if (channel == 3 && !(style->type & PNG_COLOR_MASK_ALPHA))
        return 0xffff;
    unsigned source = style->type & PNG_COLOR_MASK_COLOR ? channel : channel / 3;
    return get_stored_value(style, x, y, source) * (0xffff / ((1u << style->depth) - 1));
}

static unsigned get_element(hr_codec_rows rows, hr_dtype dtype, unsigned y, unsigned i)
{
    return (unsigned)hr_number_at(dtype, rows.data + y * rows.stride, i);
}

START_TEST(colours_are_scaled_and_regions_match)
{
    const png_style *style = &styles[_i];
    hr_bytes file = make_png(style);
    for (unsigned variant = 0; variant < 8; variant++) {
        unsigned channels = 1 + variant / 2, shift = variant % 2 ? 0 : 8, mismatch_count = 0;
        hr_codec_request request = make_full_request(WIDTH, HEIGHT, (int32_t)channels);
        request.dtype = shift ? HR_UINT8 : HR_UINT16;
        hr_codec_rows full = decode_or_abort(&png_codec, file, request);
        for (unsigned y = 0; y < HEIGHT; y++)
            for (unsigned i = 0; i < WIDTH * channels; i++) {
                unsigned x = i / channels, c = i % channels, v[4];
                for (unsigned k = 0; k < 4; k++)
                    v[k] = get_expected_channel(style, x, y, k) >> shift;
                double expected = channels > 2 ? v[c]
                                  : c          ? v[3]
                                               : .299 * v[0] + .587 * v[1] + .114 * v[2];
                mismatch_count += fabs(get_element(full, request.dtype, y, i) - expected) > .99;
            }
        ck_assert_msg(mismatch_count == 0, "%u wrong in variant %u", mismatch_count, variant);
        hr_codec_request region = make_random_request(WIDTH, HEIGHT, request.channels);
        region.dtype = request.dtype;
        assert_region_matches(&png_codec, file, full, region);
    }
}

START_TEST(values_are_kept)
{
    const png_style *style = &styles[_i];
    hr_codec_request request = make_full_request(WIDTH, HEIGHT, 1);
    request.flags = HR_DECODE_VALUES;
    for (int wide = style->depth == 16; wide <= 1; wide++) {
        request.dtype = wide ? HR_UINT16 : HR_UINT8;
        hr_codec_rows rows = decode_or_abort(&png_codec, make_png(style), request);
        unsigned mismatch_count = 0;
        for (unsigned y = 0; y < HEIGHT; y++)
            for (unsigned x = 0; x < WIDTH; x++)
                mismatch_count +=
                    get_element(rows, request.dtype, y, x) != get_stored_value(style, x, y, 0);
        ck_assert_uint_eq(mismatch_count, 0);
    }
}

START_TEST(lossy_value_conversion_is_rejected)
{
    hr_codec_request request = make_full_request(WIDTH, HEIGHT, 1);
    request.flags = HR_DECODE_VALUES;
    assert_rejected(&png_codec, make_png(&styles[GREY_16]), request, "7919, which needs uint16");
    assert_rejected(&png_codec, make_png(&styles[RGB_8]), request, "not one value");
}

START_TEST(header_describes_stored_format)
{
    static const int32_t channels[] = {1, 1, 1, 4, 4, 1, 2, 2, 3, 3, 4, 4};
    hr_bytes file = make_png(&styles[_i]);
    hr_codec_header header;
    hr_error err;
    ck_assert(png_codec.recognise(file) && !jpeg_codec.recognise(file));
    ck_assert_int_eq(png_codec.read_header(file, &header, &test_worker, &err), HR_OK);
    ck_assert(header.width == WIDTH && header.height == HEIGHT && header.orientation == 1);
    ck_assert(header.depth == styles[_i].depth && header.channels == channels[_i]);
    ck_assert(header.indexed == (styles[_i].type == PNG_COLOR_TYPE_PALETTE));
}

START_TEST(corruption_is_rejected_but_missing_end_chunk_is_not)
{
    hr_bytes file = make_png(&styles[RGB_8 + _i]);
    hr_codec_request all = make_full_request(WIDTH, HEIGHT, 3);
    hr_codec_rows full = decode_or_abort(&png_codec, file, all);
    file.size -= 12;
    assert_region_matches(&png_codec, file, full, all);
    for (size_t size = 8; size < file.size; size += (size_t)random_int(1, 30))
        assert_rejected(&png_codec, copy_bytes((hr_bytes){file.data, size}),
                        size % 2 ? all : make_full_request(1, 1, 3), "cut short");
    for (int i = 0; i < 30; i++) {
        hr_bytes damaged = copy_bytes(file);
        ((uint8_t *)damaged.data)[random_int(60, (int32_t)file.size - 1)] ^= 4;
        assert_rejected(&png_codec, damaged, all, "bad PNG");
    }
}

/* Encodes an 8-bit PNG with any of `filters`, and `chunk_size` bytes in each chunk. */
static hr_bytes make_simple_png(const hr_codec_picture *image, int filters, size_t chunk_size)
{
    static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA, PNG_COLOR_TYPE_RGB,
                                PNG_COLOR_TYPE_RGB_ALPHA};
    char *data;
    size_t size;
    FILE *stream = open_memstream(&data, &size);
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, stream);
    png_set_IHDR(png, info, (uint32_t)image->width, (uint32_t)image->height, 8,
                 types[image->channels - 1], 0, 0, 0);
    png_set_filter(png, 0, filters);
    png_set_compression_level(png, random_int(0, 3));
    png_set_compression_buffer_size(png, chunk_size);
    png_write_info(png, info);
    for (size_t y = 0; y < (size_t)image->height; y++)
        png_write_row(png, get_image_row(image, y));
    png_write_end(png, info);
    png_destroy_write_struct(&png, &info);
    fclose(stream);
    hr_bytes kept = copy_bytes((hr_bytes){(uint8_t *)data, size});
    free(data);
    return kept;
}

START_TEST(fast_path_reads_every_filter_and_chunk_size)
{
    static const int filters[] = {PNG_FILTER_NONE, PNG_FILTER_SUB,   PNG_FILTER_UP,
                                  PNG_FILTER_AVG,  PNG_FILTER_PAETH, PNG_ALL_FILTERS};
    constexpr int FIRST_IDAT = 33;
    for (size_t i = 0; i < 3 * HR_COUNT(filters); i++) {
        int32_t width = i / 6 ? random_int(1, 70) : 640, height = i / 6 ? random_int(1, 70) : 440;
        hr_codec_picture image = make_test_image(width, height, _i);
        hr_bytes file =
            make_simple_png(&image, filters[i % 6], i / 6 == 1 ? random_int(6, 9) : 8192);
        hr_codec_rows expected = {(uint8_t *)image.data, (size_t)width * (size_t)_i}, rows;
        hr_codec_request all = make_full_request(width, height, _i);
        simple_png png = {{file.data + FIRST_IDAT, file.size - FIRST_IDAT}, width, height, _i};
        ck_assert_msg(read_simple_png(&png, &all, &rows, &test_worker), "fell back for %zu", i);
        ck_assert(are_pixels_equal(rows, expected, &all));
        for (int k = 0; k < 3; k++)
            assert_region_matches(&png_codec, file, expected,
                                  make_random_request(width, height, _i));
    }
}

/* The chunk's CRC is valid, but the deflate stream in it is corrupt. */
START_TEST(corrupt_stream_with_valid_crc_is_rejected)
{
    hr_codec_picture image = make_test_image(WIDTH, HEIGHT, 3);
    hr_codec_request all = make_full_request(WIDTH, HEIGHT, 3);
    hr_codec_rows expected = {(uint8_t *)image.data, (size_t)WIDTH * 3}, rows;
    int rejected_count = 0;
    for (int i = 0; i < 300; i++) {
        hr_bytes file = make_simple_png(&image, PNG_ALL_FILTERS, 1 << 16);
        uint8_t *name = (uint8_t *)file.data + 37;
        uint32_t size = png_get_uint_32(name - 4);
        name[4 + random_int(0, (int32_t)size - 1)] ^= (uint8_t)(1 << random_int(0, 7));
        png_save_uint_32(name + 4 + size, crc32_gzip_refl(0, name, 4 + size));
        hr_error err;
        hr_status status = png_codec.decode(file, &all, &rows, &test_worker, &err);
        ck_assert(status == HR_OK ? are_pixels_equal(rows, expected, &all) : status == HR_ERR_DATA);
        rejected_count += status != HR_OK;
    }
    ck_assert_int_gt(rejected_count, 280);
}

START_TEST(allocation_failure_is_reported)
{
    for (size_t i = RGB_8; i < HR_COUNT(styles); i++)
        assert_handles_allocation_failures(&png_codec, make_png(&styles[i]),
                                           make_full_request(WIDTH, HEIGHT, 1));
}

START_TEST(encoding_is_lossless)
{
    hr_codec_picture image = make_test_image(200, 100, _i);
    image.stride = 200 * (size_t)_i;
    image.width = 190;
    hr_bytes file;
    hr_error err;
    ck_assert_int_eq(png_codec.encode(&image, 0, &file, &test_worker, &err), HR_OK);
    assert_region_matches(&png_codec, file, (hr_codec_rows){(uint8_t *)image.data, image.stride},
                          make_full_request(190, 100, _i));
}

TCase *png_tests(void)
{
    TCase *tests = make_empty_case("png");
    tcase_add_loop_test(tests, colours_are_scaled_and_regions_match, 0, HR_COUNT(styles));
    tcase_add_loop_test(tests, values_are_kept, 0, SINGLE_VALUE_STYLES);
    tcase_add_test(tests, lossy_value_conversion_is_rejected);
    tcase_add_loop_test(tests, header_describes_stored_format, 0, HR_COUNT(styles));
    tcase_add_loop_test(tests, corruption_is_rejected_but_missing_end_chunk_is_not, 0, 3);
    tcase_add_loop_test(tests, fast_path_reads_every_filter_and_chunk_size, 1, 5);
    tcase_add_test(tests, corrupt_stream_with_valid_crc_is_rejected);
    tcase_add_test(tests, allocation_failure_is_reported);
    tcase_add_loop_test(tests, encoding_is_lossless, 1, 5);
    return tests;
}
