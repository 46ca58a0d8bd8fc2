/* Loads the kernels, and checks them against the CPU. */
#include "job.h"

#include <headrace/vision.h>

#ifdef HAS_KERNELS
#include "kernel_image.h"
#define NO_KERNELS_MESSAGE                                                                         \
    "the kernels need compute capability 8.0 or later, and driver 580 or later"
#else
static const char kernel_image[] = ""; /* which no driver accepts, except the tests' simulator */
#define NO_KERNELS_MESSAGE "this headrace was built without a CUDA compiler, so it has no kernels"
#endif

constexpr int32_t TEST_WIDTH = 77;
constexpr int32_t TEST_HEIGHT = 45;
constexpr int32_t TEST_QUALITY = 90;
constexpr size_t TEST_SIZE = (size_t)TEST_WIDTH * TEST_HEIGHT * 3;

static hr_status load_module(hr_device *device, hr_error *err)
{
    static const char *const names[] = KERNEL_NAMES;
    USE_CONTEXT(device->context);
    hr_status status = check_result(driver.cuModuleLoadData(&device->module, kernel_image),
                                    "cuModuleLoadData", err);
    if (status == HR_ERR_PLUGIN)
        HR_TRY(HR_ERR_CONFIG, err, NO_KERNELS_MESSAGE "; set `execution: cpu`");
    HR_PASS(status);
    for (int i = 0; i < KERNEL_COUNT; i++)
        CUDA_PASS(err, cuModuleGetFunction, &device->kernels[i], device->module, names[i]);
    return HR_OK;
}

/* Makes `image` the deferred result of decoding a JPEG and scaling its levels. */
static hr_status create_test_image(const hr_device_host *host, hr_value *image, hr_error *err)
{
    static const hr_decoding options = {.struct_size = sizeof options, .dtype = HR_UINT8};
    static const double gain = 0.9;
    const hr_codec *jpeg;
    const hr_vision *vision;
    HR_PASS(host->find_service(host, HR_CODEC_JPEG, (const void **)&jpeg, err));
    HR_PASS(host->find_service(host, HR_VISION, (const void **)&vision, err));

    uint8_t pixels[TEST_SIZE];
    for (size_t i = 0; i < TEST_SIZE; i++)
        pixels[i] = (uint8_t)(i * i / 97);
    hr_bytes *file = hr_value_new(image, HR_BYTES, HR_SCALAR, host->worker);
    HR_NEED(file, err);
    HR_PASS(jpeg->encode(&(hr_codec_picture){pixels, 0, TEST_WIDTH, TEST_HEIGHT, 3}, TEST_QUALITY,
                         file, host->worker, err));
    HR_PASS(vision->decode(image, "the test image", &options, host->worker, err));
    return vision->adjust(image, (hr_reals){&gain, 1}, (hr_reals){}, host->worker, err);
}

static hr_status compare_test_image(hr_device_job *job, const hr_device_array *array,
                                    const hr_device_host *host, hr_error *err)
{
    uint8_t expected[TEST_SIZE], actual[TEST_SIZE];
    hr_value image;
    HR_PASS(create_test_image(host, &image, err));
    HR_PASS(host->worker->write(host->worker, &image, expected, err));

    if (record_value(job, &image, false, host->worker)) /* if not, one of the checks below fails */
        store_value(job, &image, array->data, &image.shape);
    bool is_exact;
    HR_PASS(launch_job(job, err));
    HR_PASS(wait_for_job(job, &is_exact, err));
    HR_PASS(download_array(array, actual, TEST_SIZE, err));
    if (!is_exact || memcmp(actual, expected, TEST_SIZE) != 0)
        return hr_fail(err, HR_ERR_PLUGIN,
                       "the GPU and the CPU decode a test image to different bytes; set "
                       "`execution: cpu`, and report the GPU and its driver version");
    return HR_OK;
}

hr_status load_kernels(hr_device *device, const hr_device_host *host, hr_error *err)
{
    hr_device_job *job;
    HR_PASS(load_module(device, err));
    HR_PASS(create_job(device, &job, err));
    hr_device_array *array = nullptr;
    hr_status status = create_array(device, TEST_SIZE, &array, err);
    if (status == HR_OK)
        status = compare_test_image(job, array, host, err);
    destroy_job(job);
    if (array)
        release_array(array);
    return status;
}
