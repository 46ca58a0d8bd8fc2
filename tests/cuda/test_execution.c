/* Image plans on the device, against the same plans on the CPU. */
#include "tests.h"

#include <headrace/device.h>
#include <headrace/plugin.h>

#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

#define IMAGES "files: images, features: {image: {type: bytes}, label: {type: int64}}"
#define CROP "{random_resized_crop: {size: [19, 23]}}"
#define MIXUP "{one_hot: {classes: 10}}, {mixup: {alpha: 1, cutmix_alpha: 1}}"

static const char *get_training_config(const char *stages)
{
    return format_string(IMAGES ", mode: train, batch_size: 5, stages: [%s]", stages);
}

START_TEST(test_every_filter_shrinks_and_enlarges_levels_and_floats)
{
    write_baseline_images("images", 1, 70);
    static const char *const filters[] = {"bilinear", "legacy", "antialias", "bicubic", "nearest"};
    for (size_t i = 0; i < 2 * HR_COUNT(filters); i++)
        assert_computed_on_gpu(3, get_training_config(format_string(
                                      "decode_image, %s {resize: {size: [21, 34], filter: %s}}, "
                                      "random_flip, {random_crop: {size: [17, 29]}}",
                                      i % 2 ? "normalize," : "", filters[i / 2])));
}

START_TEST(test_geometry_colour_types_and_layouts)
{
    write_baseline_images("images", 20, 60);
    static const char *const stages[] = {
        "decode_image", /* of varying size, so the batch pads it */
        "decode_image, {normalize: {layout: CHW, dtype: float16}}",
        "{decode_image: {channels: 1}}, {random_flip: {vertical: true}}",
        "{decode_image: {channels: 4}}, " CROP ", {normalize: {layout: CHW, dtype: uint8}}",
        "decode_image, {pad_image: {size: 64, fill: [1, 2, 3]}}, {random_crop: {size: 30}}",
        "decode_image, " CROP ", {normalize: {mean: [0.4, 0.5, 0.6], std: 0.2, dtype: bfloat16}}",
        "decode_image, {letterbox: {size: [40, 33]}}",
        "decode_image, {random_affine: {scale: [0.4, 2], translate: 0.2, size: 37}}, random_flip",
        "decode_image, " CROP ", pca_jitter, {random_grey: {p: 0.5}}",
        "decode_image, {color_jitter: {brightness: [-0.3, 0.3], gain: [0.5, 2], contrast: [0.5, "
        "2], "
        "hue: [-0.5, 0.5], saturation: [0, 3], order: random}}, " CROP,
        "{decode_image: {channels: 1}}, normalize, {color_jitter: {contrast: [0.5, 2]}}",
        "decode_image, " CROP ", " MIXUP ", pca_jitter",
        "decode_image, " CROP ", normalize, " MIXUP ", {mixup: {p: 0.5}}, random_flip",
    };
    for (size_t i = 0; i < HR_COUNT(stages); i++)
        assert_computed_on_gpu(6, get_training_config(stages[i]));
}

START_TEST(test_every_exif_orientation)
{
    static const uint8_t exif[] = {0xff, 0xd8, 0xff, 0xe1, 0, 34, 'E', 'x', 'i', 'f', 0,    0, 'M',
                                   'M',  0,    42,   0,    0, 0,  8,   0,   1,   1,   0x12, 0, 3,
                                   0,    0,    0,    1,    0, 0,  0,   0,   0,   0,   0,    0};
    constexpr size_t orientation_offset = 31;
    const hr_bytes jpeg = make_jpeg(&jpeg_styles[0], 45, 27);
    hr_bytes files[8];
    for (int i = 0; i < 8; i++) {
        uint8_t *file = allocate_guarded(sizeof exif + jpeg.size - 2);
        memcpy(mempcpy(file, exif, sizeof exif), jpeg.data + 2, jpeg.size - 2);
        file[orientation_offset] = (uint8_t)(i + 1);
        files[i] = (hr_bytes){file, sizeof exif + jpeg.size - 2};
    }
    write_images("images", files, 8);
    get_batch_array(
        read_first_batch("{" IMAGES ", mode: eval, stages: [{decode_image: {orient: true}}]}"),
        "image", HR_UINT8, "[8, 45, 45, 3]");
    assert_computed_on_gpu(4, get_training_config("{decode_image: {orient: true}}, " CROP));
}

START_TEST(test_filtered_padded_and_single_rows)
{
    write_baseline_images("images", 20, 60);
    assert_computed_on_gpu(0, IMAGES ", mode: eval, batch_size: 4, pad: true, stages: [{filter: "
                                     "{field: label, min: 2}}, decode_image, " CROP "]");
    assert_computed_on_gpu(0, IMAGES ", mode: eval, batch_size: 1, stages: [decode_image]");
}

START_TEST(test_the_cpu_computes_only_the_samples_that_have_no_kernel)
{
    hr_bytes files[JPEG_STYLE_COUNT + 1];
    for (int i = 0; i < JPEG_STYLE_COUNT; i++)
        files[i] = make_jpeg(&jpeg_styles[i], 50, 40);
    const hr_codec_picture image = make_test_image(50, 40, 3);
    hr_error err;
    ASSERT_OK(png_codec.encode(&image, 0, &files[JPEG_STYLE_COUNT], &test_worker, &err), err);
    write_images("images", files, JPEG_STYLE_COUNT + 1);

    run_statistics run = compare_with_cpu(0, get_training_config("decode_image, " CROP));
    ck_assert(run.device_sample_count == BASELINE_STYLE_COUNT && run.rebuilt_batch_count == 0);
    /* The rows that the CPU has decoded are uploaded, to be mixed with the others. */
    assert_computed_on_gpu(0, get_training_config("decode_image, " CROP ", " MIXUP));
    run = compare_with_cpu(0, get_training_config("{decode_image: {dct: fast}}"));
    ck_assert_int_eq(run.device_sample_count, 0);
    static const char *const cpu_stages[] = {
        "{random_erasing: {p: 1}}", "{random_affine: {degrees: [5, 40]}}",
        "{random_perspective: {p: 1}}", "{mosaic: {size: 70}}", "random_hsv"};
    for (size_t i = 0; i < HR_COUNT(cpu_stages); i++) {
        run = compare_with_cpu(
            0, get_training_config(format_string("decode_image, %s", cpu_stages[i])));
        ck_assert(run.device_sample_count == 0 && run.rebuilt_batch_count == 0);
    }
    reset_worker();
}

START_TEST(test_a_cpu_stage_after_mixup_rebuilds_only_the_batches_in_flight)
{
    write_baseline_images("images", 20, 60);
    const run_statistics run = compare_with_cpu(
        12, format_string("prefetch: 2, %s", get_training_config("decode_image, " CROP ", " MIXUP
                                                                 ", {random_erasing: {p: 1}}")));
    ck_assert_int_eq(run.rebuilt_batch_count, 2);
}

/* inf * 0 gives a NaN, whose bits differ between processors. */
START_TEST(test_nan_is_left_to_the_cpu)
{
    write_baseline_images("images", 20, 30);
    const char *stages = "decode_image, {normalize: {scale: 1e38}}, {normalize: {scale: 0}}";
    ck_assert_int_eq(compare_with_cpu(1, get_training_config(stages)).rebuilt_batch_count, 1);
}

static void write_damaged_images(void)
{
    hr_bytes files[40];
    for (int i = 0; i < 40; i++) {
        files[i] = make_jpeg(&jpeg_styles[i % BASELINE_STYLE_COUNT], 70, 60);
        uint8_t *scan = (uint8_t *)files[i].data + files[i].size * 3 / 4;
        if (i == 13)
            files[i].size = 30; /* in its header, after a record that fails only when decoded */
        else if (i % 10 == 1 && i > 1)
            files[i].size -= files[i].size / 4;
        else if (i == 6)
            memcpy(scan, (uint8_t[]){0xff, 0xd9}, 2); /* decodes, with its last blocks missing */
        else if (i % 10 == 7 && i > 7)
            memset(scan, 0xfe, 8);
    }
    write_images("images", files, 40);
}

START_TEST(test_damage_gives_the_same_skips_and_refills)
{
    write_damaged_images();
    static const char *const settings[] = {
        "mode: eval, stages: [decode_image]",
        "mode: train, stages: [decode_image, " CROP "]",
        "mode: train, stages: [decode_image, " CROP ", " MIXUP "]",
    };
    for (size_t i = 0; i < HR_COUNT(settings); i++) {
        const run_statistics run = compare_with_cpu(
            0, format_string(IMAGES ", batch_size: 4, on_error: skip, %s", settings[i]));
        ck_assert(run.rebuilt_batch_count > 0 && run.device_sample_count > 0);
    }
}

START_TEST(test_damage_gives_the_same_error)
{
    write_damaged_images();

    for (int batch_size = 4; batch_size <= 16; batch_size *= 4) {
        const char *settings = format_string(
            IMAGES ", mode: eval, batch_size: %d, stages: [decode_image]", batch_size);
        const char *expected = get_failure_message(HR_ERR_DATA, "{%s}", settings);
        ASSERT_CONTAINS(expected, "record 11");
        ck_assert_str_eq(
            get_failure_message(HR_ERR_DATA, "{device: cuda, execution: gpu, %s}", settings),
            expected);
    }
}

START_TEST(test_a_state_resumes_on_the_other_device)
{
    write_baseline_images("images", 20, 60);
    const char *settings = get_training_config("decode_image, " CROP ", " MIXUP);
    hr_loader *on_cpu = open_loader("{%s}", settings);
    hr_loader *on_gpu = open_loader("{device: cuda, execution: gpu, %s}", settings);
    assert_equal_batches(on_cpu, on_gpu, 2);
    hr_error err;
    char *state;
    ASSERT_OK(hr_loader_save(on_cpu, &state, &err), err);
    hr_batch_release(read_next_batch(on_gpu));
    ASSERT_OK(hr_loader_restore(on_gpu, state, &err), err);
    hr_free(state);
    assert_equal_batches(on_cpu, on_gpu, 5);
    hr_loader_close(on_cpu);
    hr_loader_close(on_gpu);
}

/* ---- execution: auto ---- */

static _Atomic int64_t sample_delay_us, processed_count;

static hr_status bind_delay(void *self, hr_binder *binder, hr_error *err)
{
    return HR_OK;
}

static hr_status process_delay(const void *self, hr_sample *sample, hr_error *err)
{
    usleep((useconds_t)sample_delay_us);
    processed_count++;
    return HR_OK;
}

static const hr_stage delay_stage = {sizeof(hr_stage),   "delay",
                                     "Sleeps.",          HR_STAGE_AUGMENT,
                                     .bind = bind_delay, .process = process_delay};

/* Adds the stage `delay`, and the device `automatic`: cuda's back end, with is_automatic set. */
static void use_test_plugin(void)
{
    static hr_device_backend backend;
    static const hr_service service = {sizeof service, HR_DEVICE_PREFIX "automatic", "", &backend};
    static const hr_service *const services[] = {&service, nullptr};
    static const hr_stage *const stages[] = {&delay_stage, nullptr};
    static const hr_plugin plugin = {sizeof plugin, HR_ABI_MAJOR, HR_ABI_MINOR,        "test",
                                     "1",           stages,       .services = services};
    Dl_info library;
    ck_assert(dladdr(hr_version(), &library));
    const int directory_length = (int)(strrchr(library.dli_fname, '/') - library.dli_fname);
    void *module = dlopen(
        format_string("%.*s/headrace/cuda/cuda.so", directory_length, library.dli_fname), RTLD_NOW);
    ck_assert_ptr_nonnull(module);
    const hr_plugin *cuda = dlsym(module, "headrace_plugin");
    backend = *(const hr_device_backend *)cuda->services[0]->table;
    backend.is_automatic = true;
    use_plugin(&plugin);
}

static hr_loader *open_delayed_loader(const char *device)
{
    return open_loader("{" IMAGES ", mode: train, batch_size: 1, threads: 1, prefetch: 2, device: "
                       "%s, stages: [delay, decode_image]}",
                       device);
}

/* Returns the number of samples that the device has computed, and closes the loader. */
static int64_t starve_consumer(hr_loader *loader)
{
    sample_delay_us = 20'000;
    for (int i = 0; i < 15; i++)
        hr_batch_release(read_next_batch(loader));
    const int64_t sample_count = get_device_statistic(loader, "samples");
    hr_loader_close(loader);
    return sample_count;
}

START_TEST(test_auto_uses_the_gpu_only_while_the_consumer_waits)
{
    use_test_plugin();
    write_baseline_images("images", 8, 16);
    hr_loader *loader = open_delayed_loader("automatic");
    /* With one worker, a batch is complete once the next one is being processed. */
    for (int64_t taken = 1; taken <= 20; taken++) {
        hr_batch_release(read_next_batch(loader));
        while (processed_count < taken + 2)
            usleep(100);
    }
    ck_assert_int_eq(get_device_statistic(loader, "samples"), 0);
    ck_assert_int_gt(starve_consumer(loader), 0);
    ck_assert_int_eq(starve_consumer(open_delayed_loader("cuda")), 0);
    if (count_driver_objects() < 0)
        return;
    setenv("FAKE_CUDA_NO_BINARY", "1", 1);
    ck_assert_int_eq(starve_consumer(open_delayed_loader("automatic")), 0);
}

TCase *make_execution_case(void)
{
    return CASE("execution", test_every_filter_shrinks_and_enlarges_levels_and_floats,
                test_geometry_colour_types_and_layouts, test_every_exif_orientation,
                test_filtered_padded_and_single_rows,
                test_the_cpu_computes_only_the_samples_that_have_no_kernel,
                test_a_cpu_stage_after_mixup_rebuilds_only_the_batches_in_flight,
                test_nan_is_left_to_the_cpu, test_damage_gives_the_same_skips_and_refills,
                test_damage_gives_the_same_error, test_a_state_resumes_on_the_other_device,
                test_auto_uses_the_gpu_only_while_the_consumer_waits);
}
