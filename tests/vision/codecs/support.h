/* What the codec tests and the fuzzers share: a worker, synthetic images and the comparison of
 * entropy decoders. */
#pragma once

#include "jpeg/jpeg.h"

/* Each allocation is a separate malloc block, filled with 0xa5, so that a sanitizer guards it. */
extern hr_worker test_worker;
/* The worker fails the allocation that takes this to zero. */
extern int allocations_until_failure;
/* The number of calls to the worker's report_damage. */
extern int damage_count;

void *allocate_guarded(size_t size);
hr_bytes copy_bytes(hr_bytes bytes);
/* Frees what was allocated after `mark`, the result of an earlier call with SIZE_MAX. */
size_t release_to(size_t mark);
/* Frees everything, the worker's state too. */
void reset_worker(void);

/* Returns a seeded random integer from `low` to `high`, inclusive. */
int32_t random_int(int32_t low, int32_t high);

/* Flat, smooth and noisy patches, so that blocks of every length occur. */
hr_codec_picture make_test_image(int32_t width, int32_t height, int32_t channels);

typedef struct jpeg_style {
    int channels, quality;
    int horizontal_sampling, vertical_sampling; /* the first component's sampling factors */
    int restart;                                /* MCUs between markers */
    bool optimized, progressive, arithmetic, scan_per_component;
    bool untransformed; /* RGB or CMYK, for which all components share their tables */
} jpeg_style;

/* The custom entropy decoder supports the first CUSTOM_DECODER_STYLE_COUNT styles. */
constexpr int CUSTOM_DECODER_STYLE_COUNT = 14;
constexpr int JPEG_STYLE_COUNT = 19;
extern const jpeg_style jpeg_styles[JPEG_STYLE_COUNT];

hr_bytes make_jpeg(const jpeg_style *style, int32_t width, int32_t height);

hr_codec_request make_full_request(int32_t width, int32_t height, int32_t channels);
hr_codec_request make_random_request(int32_t width, int32_t height, int32_t channels);
bool are_pixels_equal(hr_codec_rows a, hr_codec_rows b, const hr_codec_request *request);

/* Decodes with every entropy decoder: without checkpoints, with them, and with corrupt ones.
 * Returns a description of the first difference from libjpeg's decoder, or nullptr. */
const char *compare_entropy_decoders(hr_bytes jpeg, hr_codec_request request);
