#include "simulated_decoder.h"

#include "../../plugins/cuda/jpeg.h"
#include "../vision/codecs/support.h"
#include "simulator.h"

decoder_outcome compare_simulated_decoder(hr_bytes jpeg, const hr_codec_request *request)
{
    const hr_rect region = {request->x, request->y, request->width, request->height};
    jpeg_image image;
    hr_bytes scan;
    if (!parse_jpeg(jpeg, region, &image, &scan))
        return OUTCOME_UNSUPPORTED;
    uint32_t *offsets = allocate_guarded((image.interval_count + 1) * sizeof *offsets);
    uint8_t *unstuffed = allocate_guarded(scan.size + SCAN_PADDING);
    if (!copy_entropy_data(scan, image.interval_count, offsets, unstuffed))
        return OUTCOME_UNSUPPORTED;
    image.interval_offsets = (uintptr_t)offsets;
    image.scan = (uintptr_t)unstuffed;

    const size_t sample_count = (size_t)get_region_block_count(&image) * BLOCK_LENGTH;
    const int64_t stride = region.width * request->channels;
    const hr_codec_rows actual = {allocate_guarded((size_t)(stride * region.height)),
                                  (size_t)stride};
    task t = {.op.output = {(uintptr_t)actual.data, stride, request->channels, 1, region.height,
                            region.width, request->channels, HR_UINT8},
              .jpeg = (uintptr_t)&image};
    t.op.inputs[COEFFICIENT_INPUT].address = (uintptr_t)allocate_guarded(2 * sample_count);
    t.op.inputs[PLANE_INPUT].address = (uintptr_t)allocate_guarded(sample_count);
    uint32_t error_flag = 0;
    simulate_kernel(KERNEL_DECODE_HUFFMAN, 1, 1, (const task *[]){&t}, &error_flag);
    simulate_kernel(KERNEL_COMPUTE_IDCT, 1, 2, (const task *[]){&t}, &error_flag);
    simulate_kernel(KERNEL_CONVERT_COLORS, 1, 2, (const task *[]){&t}, &error_flag);
    if (error_flag)
        return OUTCOME_FLAGGED;

    hr_codec_rows expected;
    hr_error err;
    damage_count = 0;
    return jpeg_codec.decode(jpeg, request, &expected, &test_worker, &err) == HR_OK &&
                   damage_count == 0 && are_pixels_equal(actual, expected, request)
               ? OUTCOME_EQUAL
               : OUTCOME_DIFFERENT;
}
