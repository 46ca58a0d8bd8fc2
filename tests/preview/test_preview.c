/* Previews of solid colours, checked by where those colours are in the output image. */
#include "support.h"

#include <headrace/plugin.h>
#include <headrace/preview.h>
#include <png.h>
#include <stdlib.h>

#define RED 0xc81e0a
#define BLUE 0x0a32e6
#define CLASS_1 0x4dabf7
#define IMAGE "image: {type: uint8, raw: true, shape: [8, 16, 3]}"
#define TITLE_HEIGHT 48

static png_image grid;
static uint8_t grid_pixels[4 << 20];

static void run_preview(const char *features, const char *stages, const char *settings,
                        const char *arguments)
{
    run_command("preview",
                format_string("{mode: eval, files: data, features: {%s}, stages: [%s], %s}",
                              features, stages, settings),
                format_string("{out: grid.png, size: 160, %s}", arguments), nullptr);
    grid = (png_image){.version = PNG_IMAGE_VERSION};
    ck_assert(png_image_begin_read_from_file(&grid, "grid.png"));
    ck_assert_uint_le(PNG_IMAGE_SIZE(grid), sizeof grid_pixels);
    ck_assert(png_image_finish_read(&grid, nullptr, grid_pixels, 0, nullptr));
}

typedef struct {
    int count, left, top, width, height;
} patch;

/* The pixels of a colour, and the rectangle around them. */
static patch find_color(uint32_t color)
{
    int count = 0, left = INT32_MAX, top = INT32_MAX, right = 0, bottom = 0;
    const uint8_t *pixel = grid_pixels;
    for (int y = 0; y < (int)grid.height; y++)
        for (int x = 0; x < (int)grid.width; x++, pixel += 3)
            if ((uint32_t)(pixel[0] << 16 | pixel[1] << 8 | pixel[2]) == color) {
                count++;
                left = HR_MIN(left, x);
                top = HR_MIN(top, y);
                right = HR_MAX(right, x + 1);
                bottom = HR_MAX(bottom, y + 1);
            }
    return count ? (patch){count, left, top, right - left, bottom - top} : (patch){0};
}

static void assert_patch(uint32_t color, patch origin, const char *expected)
{
    patch p = find_color(color);
    ck_assert_str_eq(format_string("%d x %d at %d, %d", p.width, p.height, p.left - origin.left,
                                   p.top - origin.top),
                     expected);
}

static uint64_t hash_cells(void)
{
    uint64_t sum = 0;
    for (size_t i = (size_t)TITLE_HEIGHT * grid.width * 3; i < PNG_IMAGE_SIZE(grid); i++)
        sum = sum * 31 + grid_pixels[i];
    return sum;
}

static void fill_pixels(uint8_t *rgb, size_t pixels, uint32_t color)
{
    for (size_t i = 0; i < 3 * pixels; i++)
        rgb[i] = (uint8_t)(color >> (16 - i % 3 * 8));
}

/* One record whose image is red, with two blue rows at the bottom. */
static void write_record(hr_entry first, hr_entry second)
{
    uint8_t image[8][16 * 3];
    for (int y = 0; y < 8; y++)
        fill_pixels(image[y], 16, y < 6 ? RED : BLUE);
    remove("data");
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, BYTES("image", image, sizeof image), first, second);
    finish_records(writer);
}

START_TEST(any_type_and_layout_shows_original_colours)
{
    static const char *const stages[] = {
        "",
        "normalize",
        "{normalize: {dtype: uint8, layout: CHW}}",
        "{normalize: {mean: [0.5, 0.4, 0.3], std: [0.2, 0.3, 0.4], dtype: float16, layout: CHW}}",
        "{normalize: {scale: 1, mean: 128, dtype: bfloat16}}",
    };
    write_record(INTS("a", 0), INTS("b", 0));
    for (size_t i = 0; i < HR_COUNT(stages); i++) {
        run_preview(IMAGE, stages[i], "", "");
        ck_assert_int_eq(find_color(RED).count, 160 * 60);
        assert_patch(BLUE, find_color(RED), "160 x 20 at 0, 60");
    }
}

START_TEST(padding_is_left_out)
{
    uint8_t red[8 * 4 * 3], blue[8 * 16 * 3];
    fill_pixels(red, 32, RED);
    fill_pixels(blue, 128, BLUE);
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, BYTES("image", red, sizeof red));
    ADD_EXAMPLE(writer, BYTES("image", blue, sizeof blue));
    finish_records(writer);
    run_preview("image: {type: uint8, raw: true, shape: [-1, 8, 3]}", "",
                "batch_size: 5, pad: true", "");
    ck_assert_int_eq(find_color(RED).count, 80 * 160);
    ck_assert_int_eq(find_color(BLUE).count, 160 * 80);
    ck_assert_int_eq(find_color(0).count, 0);
    ck_assert_uint_lt(grid.width, 3 * 160);
}

START_TEST(boxes_are_positioned_correctly_in_any_format)
{
    static const char *const styles[] = {"format: yxyx", "format: xywh, unit: pixel",
                                         "format: cxcywh"};
    write_record(FLOATS("boxes", 0.125f, 0.25f, 0.625f, 0.5f, 0, 0, 0, 0), INTS("label", 1, 0));
    for (size_t i = 0; i < HR_COUNT(styles); i++) {
        run_preview(
            IMAGE ", boxes: {type: float32, shape: [-1, 4]}, label: {type: int64, shape: [-1]}",
            format_string("{attach_boxes: {labels: label}}, {convert_boxes: {field: boxes, %s}}",
                          styles[i]),
            "", "");
        assert_patch(CLASS_1, find_color(RED), "40 x 40 at 40, 10");
    }
}

START_TEST(labels_of_boxes_may_be_floats)
{
    write_record(FLOATS("boxes", 0.125f, 0.25f, 0.625f, 0.5f, 0, 0, 0, 0), FLOATS("label", 1, NAN));
    run_preview(IMAGE
                ", boxes: {type: float32, shape: [-1, 4]}, label: {type: float32, shape: [-1]}",
                "{attach_boxes: {labels: label}}", "", "");
    assert_patch(CLASS_1, find_color(RED), "40 x 40 at 40, 10");
}

START_TEST(a_mask_tints_its_pixels)
{
    uint8_t mask[8][16] = {[1] = {[2] = 1, 1, 1}};
    write_record(BYTES("mask", mask, sizeof mask), INTS("b", 0));
    run_preview(IMAGE ", mask: {type: uint8, raw: true, shape: [8, 16, 1]}",
                "{attach_mask: {field: mask}}", "", "");
    assert_patch(0x8a6581, find_color(RED), "30 x 10 at 20, 10"); /* half red, half CLASS_1 */
}

START_TEST(a_clip_is_a_strip_of_evenly_spaced_frames)
{
    uint8_t clip[5][4 * 4 * 3];
    for (uint32_t frame = 0; frame < 5; frame++)
        fill_pixels(clip[frame], 16, RED + frame);
    write_record(BYTES("clip", clip, sizeof clip), INTS("b", 0));
    run_preview("clip: {type: uint8, raw: true, shape: [5, 4, 4, 3]}", "", "", "frames: 3");
    assert_patch(RED + 2, find_color(RED), "160 x 160 at 163, 0");
    assert_patch(RED + 4, find_color(RED), "160 x 160 at 326, 0");
    ck_assert_int_eq(find_color(RED + 1).count, 0);
}

START_TEST(labels_and_texts_are_written)
{
    char long_name[3000];
    memset(long_name, 0xf0, sizeof long_name);
    const hr_entry records[][2] = {
        {INTS("label", 1), TEXT("name", "cat")},
        {INTS("label", 2), TEXT("name", "cat")},
        {INTS("label", 2), TEXT("name", "%n ñu 猫 \xff\xc3")},
        {INTS("label", 2), BYTES("name", long_name, sizeof long_name)},
        {INTS("label", 2), BYTES("name", "\0\1", 2)},
    };
    for (int with_image = 0; with_image < 2; with_image++) {
        uint64_t last = 0;
        for (size_t i = 0; i < HR_COUNT(records); i++) {
            write_record(records[i][0], records[i][1]);
            run_preview(format_string("label: {type: int64}, name: {type: bytes}, %s",
                                      with_image ? IMAGE : ""),
                        "", "", "");
            ck_assert_uint_ne(hash_cells(), last);
            last = hash_cells();
        }
    }
}

static hr_status draw_extras(hr_card *card, const hr_field *field, const hr_value *value,
                             hr_error *err)
{
    hr_value size;
    ck_assert_ptr_nonnull(card->find(card, "size", &size));
    ck_assert_ptr_null(card->picture(card, "image", 1));
    double side = (double)*(const int64_t *)size.data;
    card->outline(card, card->picture(card, "image", 0),
                  &(hr_outline){4, 2, 4 + side, 2 + side, 1});
    hr_picture *extra = card->add_picture(card, "extra", 2, 2);
    HR_NEED(extra, err);
    fill_pixels(extra->rgb, 4, (uint32_t)*(const int64_t *)value->data);
    return HR_OK;
}

static hr_status tag_colour(void *self, hr_binder *binder, hr_error *err)
{
    return binder->tag(binder, binder->find(binder, "colour"), HR_TAG_PREVIEW, "preview/1/extras",
                       err);
}

START_TEST(plugin_adds_images_and_outlines)
{
    const hr_stage stage = {sizeof stage, "extras", "Tags.", HR_STAGE_EXTRACT, .bind = tag_colour};
    const hr_previewer table = {sizeof table, draw_extras};
    const hr_service service = {sizeof service, "preview/1/extras", "Draws.", &table};
    use_plugin(&(hr_plugin){sizeof(hr_plugin), HR_ABI_MAJOR, HR_ABI_MINOR, "extras", "1",
                            HR_LIST(hr_stage, &stage), .services = HR_LIST(hr_service, &service)});
    write_record(INTS("colour", 0x00ff00), INTS("size", 3));
    run_preview(IMAGE ", colour: {type: int64}, size: {type: int64}", "extras", "", "");
    assert_patch(CLASS_1, find_color(RED), "30 x 30 at 40, 20");
    assert_patch(0x00ff00, find_color(RED), "160 x 160 at 163, 0");
}

START_TEST(the_name_chooses_the_format)
{
    const char *settings = "{mode: train, files: data, features: {" IMAGE "}}";
    write_record(INTS("a", 0), INTS("b", 0));
    run_command("preview", settings, "{out: grid.JPG}", nullptr);
    size_t size;
    ck_assert_mem_eq(read_test_file("grid.JPG", &size), "\xff\xd8", 2);
    hr_error err;
    ck_assert_ptr_null(run_command("preview", settings, "{out: grid.gif}", &err));
    ASSERT_CONTAINS(err.message, ".png or .jpg");
}

int main(void)
{
    return RUN_CASES("preview",
                     CASE("preview", any_type_and_layout_shows_original_colours,
                          padding_is_left_out, boxes_are_positioned_correctly_in_any_format,
                          labels_of_boxes_may_be_floats, a_mask_tints_its_pixels,
                          a_clip_is_a_strip_of_evenly_spaced_frames, labels_and_texts_are_written,
                          plugin_adds_images_and_outlines, the_name_chooses_the_format));
}
