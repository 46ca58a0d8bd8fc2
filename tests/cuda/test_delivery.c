/* Batches in device memory: their contents, their lifetime, and the errors of opening a device. */
#include "tests.h"

#include "driver.h"

#include <headrace/dlpack.h>

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define NUMBERS                                                                                    \
    "files: numbers, batch_size: 8, features: {n: {type: int64}, name: {type: bytes}, "            \
    "digits: {type: int64, shape: [-1]}, absent: {type: float32, shape: [-1]}}"
#define ON_GPU "{" NUMBERS ", mode: eval, device: cuda, execution: cpu}"

static void write_numbers(void)
{
    static const int64_t digits[] = {7, 8, 9};
    hr_writer *writer = start_records("numbers", HR_PLAIN);
    for (int i = 0; i < 100; i++)
        ADD_EXAMPLE(writer, INTS("n", i), TEXT("name", format_string("#%d", i)),
                    {"digits", HR_INT64, false, digits, (size_t)i % 4});
    finish_records(writer);
}

static size_t find_array(const hr_batch *batch, const char *name)
{
    return (size_t)(hr_batch_array(batch, name) - batch->arrays);
}

static void skip_batches(hr_loader *loader, int count)
{
    while (count-- > 0)
        hr_batch_release(read_next_batch(loader));
}

static const int64_t first_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7};

START_TEST(test_fixed_varying_empty_and_bytes_fields_equal_the_cpus)
{
    write_numbers();
    static const char *const variants[] = {"mode: train", "mode: eval", "mode: eval, pad: true",
                                           "mode: train, prefetch: 1"};
    for (size_t i = 0; i < HR_COUNT(variants); i++)
        ck_assert_int_eq(
            compare_with_cpu(30, format_string(NUMBERS ", %s", variants[i])).device_sample_count,
            0);
}

START_TEST(test_arrays_outlive_later_batches_and_the_loader)
{
    write_numbers();
    hr_loader *loader = open_loader(ON_GPU);
    hr_batch *batch = read_next_batch(loader);
    hr_buffer *buffer = hr_batch_take(batch, find_array(batch, "n"));
    hr_batch_release(batch);
    skip_batches(loader, 40);
    hr_loader_close(loader);

    int64_t numbers[8];
    hr_error err;
    ASSERT_OK(hr_buffer_copy_to_host(buffer, numbers, &err), err);
    ck_assert_mem_eq(numbers, first_numbers, sizeof numbers);
    hr_buffer_release(buffer);
    ck_assert_int_le(count_driver_objects(), 0);
}

/* The fake driver runs the queued copy only once something waits for it. */
static void read_array_in_a_stream(bool closes_first)
{
    hr_error err;
    ASSERT_OK(load_driver(&err), err);
    CUcontext context;
    CUstream stream;
    int64_t *numbers;
    ck_assert(!driver.cuDevicePrimaryCtxRetain(&context, 0));
    USE_CONTEXT(context);
    ck_assert(!driver.cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    ck_assert(!driver.cuMemHostAlloc((void **)&numbers, sizeof first_numbers, 0));

    hr_loader *loader = open_loader(ON_GPU);
    hr_batch *batch = read_next_batch(loader);
    if (closes_first)
        hr_loader_close(loader);
    ck_assert(!driver.cuMemcpyDtoHAsync_v2(numbers, (CUdeviceptr)hr_batch_array(batch, "n")->data,
                                           sizeof first_numbers, stream));
    hr_batch_release(batch);
    if (!closes_first) {
        skip_batches(loader, 40);
        hr_loader_close(loader);
    }
    ck_assert(!driver.cuStreamSynchronize(stream));
    ck_assert_mem_eq(numbers, first_numbers, sizeof first_numbers);
    driver.cuMemFreeHost(numbers);
    driver.cuStreamDestroy_v2(stream);
}

START_TEST(test_released_arrays_stay_valid_for_queued_work)
{
    write_numbers();
    read_array_in_a_stream(false);
    read_array_in_a_stream(true);
}

START_TEST(test_dlpack_tensors_describe_and_retain_the_array)
{
    write_numbers();
    hr_loader *loader = open_loader(ON_GPU);
    hr_batch *batch = read_next_batch(loader);
    const void *data = hr_batch_array(batch, "digits")->data;
    hr_buffer *digits = hr_batch_take(batch, find_array(batch, "digits"));
    hr_buffer *names = hr_batch_take(batch, find_array(batch, "name"));
    hr_dlpack_versioned *versioned = hr_buffer_export_dlpack(digits);
    hr_dlpack_unversioned *unversioned = hr_buffer_export_unversioned_dlpack(digits);
    ck_assert_ptr_null(hr_buffer_export_dlpack(names));
    hr_buffer_release(digits);
    hr_buffer_release(names);
    hr_batch_release(batch);
    hr_loader_close(loader);

    const hr_dlpack_tensor *tensor = &versioned->dl_tensor;
    ck_assert(versioned->major_version == 1 && versioned->flags == 0);
    ck_assert(tensor->data == data && unversioned->dl_tensor.data == data);
    ck_assert(tensor->device_type == 2 && tensor->device_id == 0);
    ck_assert(tensor->type_code == 0 && tensor->type_bits == 64 && tensor->type_lanes == 1);
    ck_assert(tensor->ndim == 2 && tensor->shape[0] == 8 && tensor->shape[1] == 3);
    ck_assert(tensor->strides[0] == 3 && tensor->strides[1] == 1);
    versioned->deleter(versioned);
    ck_assert_int_ne(count_driver_objects(), 0);
    unversioned->deleter(unversioned);
    ck_assert_int_le(count_driver_objects(), 0);
}

START_TEST(test_memory_does_not_grow_with_the_batch_count)
{
    write_baseline_images("images", 40, 60);
    hr_loader *loader =
        open_loader("{pipeline: imagenet, files: images, mode: train, batch_size: 4, "
                    "device: cuda, execution: gpu, threads: 2, prefetch: 2, params: "
                    "{crop_size: 16, num_classes: 20000}}");
    skip_batches(loader, 20);
    const int64_t peak = get_device_statistic(loader, "peak_memory_bytes");
    const int64_t pinned = get_device_statistic(loader, "pinned_bytes");
    ck_assert(peak >= get_device_statistic(loader, "memory_bytes") && peak > 0 && pinned > 0);
    skip_batches(loader, 60);
    /* The batches that have passed take 19 MB. */
    ck_assert_int_le(get_device_statistic(loader, "peak_memory_bytes"), peak + 2'000'000);
    ck_assert_int_eq(get_device_statistic(loader, "pinned_bytes"), pinned);
    hr_loader_close(loader);
}

START_TEST(test_invalid_device_settings_are_config_errors)
{
    write_numbers();
    static const char *const cases[][2] = {
        {"device: 'cuda:x'", "must be cpu, cuda or cuda:N"},
        {"device: 'cuda:'", "must be cpu, cuda or cuda:N"},
        {"device: 'cuda:-1'", "must be cpu, cuda or cuda:N"},
        {"device: '../cuda'", "must be cpu, cuda or cuda:N"},
        {"device: tpu", "device tpu: no plugin provides it"},
        {"device: 'cuda:999'", "device cuda:999: there is no such GPU"},
        {"execution: gpu", "needs a `device`"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++)
        ASSERT_CONTAINS(
            get_failure_message(HR_ERR_CONFIG, "{" NUMBERS ", mode: eval, %s}", cases[i][0]),
            cases[i][1]);
}

START_TEST(test_a_forked_child_gets_an_error)
{
    write_numbers();
    hr_config *config = make_config(ON_GPU);
    hr_loader *loader = open_loader(ON_GPU);
    const pid_t child = fork();
    if (child == 0) {
        hr_error err;
        hr_loader *other;
        _exit(hr_loader_open(config, &other, &err) != HR_ERR_USAGE ||
              !strstr(err.message, "spawn"));
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    skip_batches(loader, 1);
    hr_loader_close(loader);
    hr_config_free(config);
}

TCase *make_delivery_case(void)
{
    return CASE("delivery", test_fixed_varying_empty_and_bytes_fields_equal_the_cpus,
                test_arrays_outlive_later_batches_and_the_loader,
                test_released_arrays_stay_valid_for_queued_work,
                test_dlpack_tensors_describe_and_retain_the_array,
                test_memory_does_not_grow_with_the_batch_count,
                test_invalid_device_settings_are_config_errors, test_a_forked_child_gets_an_error);
}

/* ---- Faults that the fake driver injects ---- */

#define IMAGES                                                                                     \
    "pipeline: imagenet, files: images, mode: train, batch_size: 4, params: {crop_size: 24}, "     \
    "device: cuda"

START_TEST(test_the_device_index_reaches_the_batch)
{
    write_numbers();
    ck_assert_int_eq(read_first_batch("{" NUMBERS ", mode: eval, device: 'cuda:1'}")->device_index,
                     1);
    ck_assert_int_eq(read_first_batch(ON_GPU)->device_index, 0);

    hr_error err;
    CUcontext context;
    ASSERT_OK(load_driver(&err), err);
    driver.cuDevicePrimaryCtxRetain(&context, 1);
    USE_CONTEXT(context);
    ck_assert_int_eq(read_first_batch(ON_GPU)->device_index, 1);
}

START_TEST(test_a_driver_without_a_gpu_is_reported)
{
    write_numbers();
    setenv("FAKE_CUDA_DEVICE_COUNT", "0", 1);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, ON_GPU), "finds no GPU");
}

START_TEST(test_too_little_device_memory_is_reported)
{
    write_baseline_images("images", 40, 60);
    static const char *const cases[][2] = {{"10000", "cpu"}, {"10000", "gpu"}, {"1500000", "gpu"}};
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        setenv("FAKE_CUDA_MEMORY", cases[i][0], 1);
        ASSERT_CONTAINS(
            get_failure_message(HR_ERR_MEMORY, "{" IMAGES ", execution: %s}", cases[i][1]),
            "out of GPU memory");
        ck_assert_int_eq(count_driver_objects(), 0);
    }
}

START_TEST(test_a_gpu_without_kernels_still_receives_batches)
{
    write_baseline_images("images", 40, 60);
    setenv("FAKE_CUDA_NO_BINARY", "1", 1);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_CONFIG, "{" IMAGES ", execution: gpu}"),
                    "set `execution: cpu`");
    hr_loader *loader = open_loader("{" IMAGES "}");
    skip_batches(loader, 10);
    ck_assert_int_eq(get_device_statistic(loader, "samples"), 0);
    hr_loader_close(loader);
}

START_TEST(test_wrong_kernels_fail_the_self_test)
{
    write_baseline_images("images", 40, 60);
    setenv("FAKE_CUDA_SKIP_IDCT", "1", 1);
    ASSERT_CONTAINS(get_failure_message(HR_ERR_PLUGIN, "{" IMAGES ", execution: gpu}"),
                    "different bytes");
}

TCase *make_fault_case(void)
{
    return CASE("faults", test_the_device_index_reaches_the_batch,
                test_a_driver_without_a_gpu_is_reported, test_too_little_device_memory_is_reported,
                test_a_gpu_without_kernels_still_receives_batches,
                test_wrong_kernels_fail_the_self_test);
}
