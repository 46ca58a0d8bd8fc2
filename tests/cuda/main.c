#include "tests.h"

#include <dlfcn.h>
#include <stdlib.h>

int64_t count_driver_objects(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    void *symbol = library ? dlsym(library, "fake_cuda_count_objects") : nullptr;
    int64_t (*count_objects)(void);
    memcpy((void *)&count_objects, (void *)&symbol, sizeof symbol);
    return symbol ? count_objects() : -1;
}

void write_images(const char *path, const hr_bytes *files, int count)
{
    hr_writer *writer = start_records(path, HR_PLAIN);
    for (int i = 0; i < count; i++)
        ADD_EXAMPLE(writer, BYTES("image", files[i].data, files[i].size), INTS("label", i % 10));
    finish_records(writer);
}

void write_baseline_images(const char *path, int32_t min_side, int32_t max_side)
{
    hr_bytes files[BASELINE_STYLE_COUNT];
    for (int i = 0; i < BASELINE_STYLE_COUNT; i++) {
        const int32_t width = random_int(min_side, max_side);
        files[i] = make_jpeg(&jpeg_styles[i], width, random_int(min_side, max_side));
    }
    write_images(path, files, BASELINE_STYLE_COUNT);
}

int64_t get_device_statistic(hr_loader *loader, const char *name)
{
    hr_error err;
    char *json;
    ASSERT_OK(hr_loader_stats(loader, &json, &err), err);
    const json_t *value =
        json_object_get(json_object_get(parse_and_free_json(json), "device"), name);
    ck_assert_msg(json_is_integer(value), "no device statistic \"%s\"", name);
    return json_integer_value(value);
}

static void assert_equal_arrays(const hr_array *expected, hr_batch *batch, size_t index)
{
    const hr_array *actual = &batch->arrays[index];
    const hr_shape_text shape = hr_shape_format(&actual->shape),
                        expected_shape = hr_shape_format(&expected->shape);
    ck_assert_str_eq(shape.text, expected_shape.text);
    const size_t size = hr_value_size(&(hr_value){expected->field->dtype, expected->shape});
    if (expected->field->dtype == HR_BYTES) {
        const hr_bytes *a = actual->data, *b = expected->data;
        for (size_t i = 0; i < size / sizeof *a; i++)
            ck_assert(a[i].size == b[i].size && memcmp(a[i].data, b[i].data, a[i].size) == 0);
        return;
    }
    hr_error err;
    uint8_t *copy = malloc(size + 1);
    hr_buffer *buffer = hr_batch_take(batch, index);
    ASSERT_OK(hr_buffer_copy_to_host(buffer, copy, &err), err);
    hr_buffer_release(buffer);
    size_t offset = memcmp(copy, expected->data, size) == 0 ? size : 0;
    while (offset < size && copy[offset] == ((const uint8_t *)expected->data)[offset])
        offset++;
    free(copy);
    ck_assert_msg(offset == size, "step %" PRId64 ": \"%s\" %s differs at byte %zu", batch->step,
                  actual->field->name, shape.text, offset);
}

void assert_equal_batches(hr_loader *expected, hr_loader *actual, int batch_count)
{
    for (bool is_last = false; !is_last;) {
        hr_batch *on_host = read_next_batch(expected), *on_gpu = read_next_batch(actual);
        ck_assert_int_eq(on_host->device_type, HR_DEVICE_CPU);
        ck_assert_int_eq(on_gpu->device_type, HR_DEVICE_CUDA);
        ck_assert_int_eq(on_gpu->step, on_host->step);
        ck_assert_uint_eq(on_gpu->array_count, on_host->array_count);
        for (size_t i = 0; i < on_host->array_count; i++)
            assert_equal_arrays(&on_host->arrays[i], on_gpu, i);
        is_last = batch_count ? --batch_count == 0 : on_host->ends_epoch;
        hr_batch_release(on_host);
        hr_batch_release(on_gpu);
    }
}

run_statistics compare_with_cpu(int batch_count, const char *settings)
{
    hr_loader *expected = open_loader("{threads: 2, %s}", settings);
    hr_loader *actual = open_loader("{threads: 3, device: cuda, execution: gpu, %s}", settings);
    assert_equal_batches(expected, actual, batch_count);
    static const char *const counts[] = {"samples", "filtered", "skipped"};
    for (size_t i = 0; i < HR_COUNT(counts); i++)
        ck_assert_int_eq(get_statistic(actual, counts[i]), get_statistic(expected, counts[i]));
    const run_statistics result = {get_statistic(actual, "samples"),
                                   get_device_statistic(actual, "samples"),
                                   get_device_statistic(actual, "rebuilt_batches")};
    hr_loader_close(expected);
    hr_loader_close(actual);
    return result;
}

void assert_computed_on_gpu(int batch_count, const char *settings)
{
    const run_statistics run = compare_with_cpu(batch_count, settings);
    ck_assert_msg(run.sample_count > 0 && run.device_sample_count == run.sample_count &&
                      run.rebuilt_batch_count == 0,
                  "the GPU computed %" PRId64 " of %" PRId64 " samples of %s",
                  run.device_sample_count, run.sample_count, settings);
}

int main(void)
{
    /* The fault case is last, so that a null ends the list. */
    return RUN_CASES("cuda", make_delivery_case(), make_decoder_case(), make_execution_case(),
                     make_pipeline_case(),
                     count_driver_objects() >= 0 ? make_fault_case() : nullptr);
}
