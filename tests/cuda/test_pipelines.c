/* The built-in pipelines on the device. They read the files of $HEADRACE_TEST_DATA if it is set,
 * and synthetic images otherwise. A real GPU gets more of them than the simulator has time for. */
#include "tests.h"

#include <glob.h>
#include <stdlib.h>

constexpr int MAX_FILE_COUNT = 250;

static bool is_simulated(void)
{
    return count_driver_objects() >= 0;
}

/* Reads up to `count` files, evenly spaced among those that match `pattern`. */
static int read_images(const char *pattern, hr_bytes *files, int count)
{
    const char *directory = getenv("HEADRACE_TEST_DATA");
    if (!directory) {
        for (int i = 0; i < count; i++)
            files[i] = make_jpeg(&jpeg_styles[i % BASELINE_STYLE_COUNT], 150, 110);
        return count;
    }
    glob_t found;
    ck_assert_int_eq(glob(format_string("%s/%s", directory, pattern), 0, nullptr, &found), 0);
    count = HR_MIN(count, (int)found.gl_pathc);
    for (int i = 0; i < count; i++)
        files[i].data = read_test_file(found.gl_pathv[(size_t)i * found.gl_pathc / (size_t)count],
                                       &files[i].size);
    globfree(&found);
    return count;
}

static bool is_progressive(hr_bytes file)
{
    size_t offset = 2;
    while ((file.data[offset + 1] & 0xfc) != 0xc0)
        offset += 2 + ((size_t)file.data[offset + 2] << 8 | file.data[offset + 3]);
    return file.data[offset + 1] == 0xc2;
}

/* Writes the photographs that are baseline JPEG. */
static void write_photographs(int count)
{
    hr_bytes files[MAX_FILE_COUNT];
    int baseline_count = 0;
    count = read_images("photos/*.JPEG", files, is_simulated() ? count : MAX_FILE_COUNT);
    for (int i = 0; i < count; i++)
        if (files[i].data[0] == 0xff && !is_progressive(files[i]))
            files[baseline_count++] = files[i];
    ck_assert_int_gt(baseline_count, count * 3 / 4);
    write_images("photos", files, baseline_count);
}

static const char *get_imagenet_config(const char *mode, const char *params)
{
    return format_string(
        "pipeline: imagenet, files: photos, batch_size: %d, mode: %s, params: {%s}",
        is_simulated() ? 4 : 48, mode, params);
}

START_TEST(test_imagenet_crop_and_default_recipe)
{
    write_photographs(24);
    assert_computed_on_gpu(0, get_imagenet_config("train", "mixup: false, pca_jitter: false"));
    assert_computed_on_gpu(0, get_imagenet_config("train", ""));
}

START_TEST(test_imagenet_recipes_in_both_modes)
{
    write_photographs(5);
    static const char *const recipes[] = {"regnet", "basic", "deit", "resnet_a1"};
    for (size_t i = 0; i < HR_COUNT(recipes); i++) {
        const char *params = format_string("recipe: %s", recipes[i]);
        assert_computed_on_gpu(1, get_imagenet_config("eval", params));
        ck_assert_int_gt(
            compare_with_cpu(1, get_imagenet_config("train", params)).device_sample_count, 0);
    }
}

START_TEST(test_coco)
{
    hr_bytes files[MAX_FILE_COUNT];
    const int count = read_images("coco/val2017/*.jpg", files, is_simulated() ? 4 : 48);
    hr_writer *writer = start_records("coco", HR_PLAIN);
    for (int i = 0; i < count; i++)
        ADD_EXAMPLE(writer, BYTES("image/encoded", files[i].data, files[i].size),
                    TEXT("image/source_id", "7"), FLOATS("image/object/bbox/ymin", 10),
                    FLOATS("image/object/bbox/xmin", 20), FLOATS("image/object/bbox/ymax", 80),
                    FLOATS("image/object/bbox/xmax", 90), INTS("image/object/class/label", 3),
                    INTS("image/object/is_crowd", 0), FLOATS("image/object/area", 50));
    finish_records(writer);
    static const char *const modes[][2] = {
        {"train", ""}, {"train", "color_jitter_strength: 0.5"}, {"eval", "layout: CHW"}};
    for (size_t i = 0; i < HR_COUNT(modes); i++)
        assert_computed_on_gpu(
            0, format_string("pipeline: coco, files: coco, batch_size: %d, mode: %s, "
                             "params: {image_size: %d, %s}",
                             count, modes[i][0], is_simulated() ? 160 : 1024, modes[i][1]));
}

static void write_videos(const char *key)
{
    constexpr int frame_count = 5;
    static const float boxes[4 * frame_count] = {0.1f, 0.2f, 0.8f, 0.9f};
    static const int64_t labels[frame_count] = {1};
    static const int64_t box_lengths[frame_count] = {4}, label_lengths[frame_count] = {1};
    hr_writer *writer = start_records("videos", HR_PLAIN);
    for (int i = 0; i < 2; i++) {
        hr_bytes frames[frame_count];
        read_images(i ? "video/box/*.jpg" : "video/cup/*.jpg", frames, frame_count);
        ADD_EXAMPLE(writer, TEXT("name", "video"), INTS("len", frame_count),
                    INTS("length", frame_count), INTS("label", i),
                    {key, HR_BYTES, true, frames, frame_count, frame_count},
                    {"anno/bboxes", HR_FLOAT32, true, boxes, 4, frame_count, box_lengths},
                    {"anno/label", HR_INT64, true, labels, 1, frame_count, label_lengths});
    }
    finish_records(writer);
}

START_TEST(test_detection)
{
    write_videos("images");
    for (int i = 0; i < 2; i++)
        assert_computed_on_gpu(
            1, format_string("pipeline: detection, files: videos, batch_size: 2, mode: "
                             "%s, params: {sequence_length: %d}",
                             i ? "eval" : "train", i ? 6 : 2));
}

START_TEST(test_video_alignment)
{
    write_videos("video");
    for (int i = 0; i < 2; i++)
        assert_computed_on_gpu(
            1,
            format_string(
                "pipeline: video_alignment, files: videos, batch_size: 2, mode: %s, params: "
                "{image_size: 64, num_frames: 2, random_crop: true, hue: true, saturation: true}",
                i ? "eval" : "train"));
}

/* Blurring, solarizing and torchvision's colours have no GPU kernels, so the CPU computes each
 * field with a view that has one. */
START_TEST(test_dino)
{
    write_photographs(6);
    const char *config = "pipeline: dino, files: photos, batch_size: 2, mode: train, params: "
                         "{global_size: 32, local_size: 16, local_count: 2, dtype: float16, ";
    assert_computed_on_gpu(1, format_string("%s recipe: mae}", config));
    assert_computed_on_gpu(1, format_string("%s layout: CHW, color_jitter: 0, global_blur: 0, "
                                            "global_solarize: 0, local_blur: 0}",
                                            config));
    compare_with_cpu(2, format_string("%s color_jitter: 0.3, global_blur: 0.3}", config));
}

TCase *make_pipeline_case(void)
{
    return CASE("pipelines", test_imagenet_crop_and_default_recipe,
                test_imagenet_recipes_in_both_modes, test_coco, test_dino, test_detection,
                test_video_alignment);
}
