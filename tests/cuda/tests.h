/* The tests of the cuda plugin. They use whichever libcuda.so.1 the dynamic linker finds: the fake
 * one under `meson test`, and the real one under `scripts/test.sh --gpu`. */
#pragma once

#include "../support/support.h"

/* Both headers are named support.h. */
#include "../vision/codecs/support.h"

TCase *make_delivery_case(void);
TCase *make_fault_case(void); /* needs the fake driver */
TCase *make_decoder_case(void);
TCase *make_execution_case(void);
TCase *make_pipeline_case(void);

/* The first styles of `jpeg_styles`, which are baseline with one scan. */
constexpr int BASELINE_STYLE_COUNT = CUSTOM_DECODER_STYLE_COUNT + 1;

/* Returns the number of objects that the fake driver holds, or -1 with a real driver. */
int64_t count_driver_objects(void);

/* Writes records with the keys "image" and "label". */
void write_images(const char *path, const hr_bytes *files, int count);
/* Writes one image of each baseline style, of random sizes within `min_side` ... `max_side`. */
void write_baseline_images(const char *path, int32_t min_side, int32_t max_side);

int64_t get_device_statistic(hr_loader *loader, const char *name);

/* Asserts that the next `batch_count` batches of the two loaders are equal, and those of `actual`
 * on the GPU. If `batch_count` is 0, goes to the end of the epoch. */
void assert_equal_batches(hr_loader *expected, hr_loader *actual, int batch_count);

typedef struct run_statistics {
    int64_t sample_count, device_sample_count, rebuilt_batch_count;
} run_statistics;

/* Compares a config's batches and counts on the CPU and with `execution: gpu`. `settings` are the
 * members of a YAML map. */
run_statistics compare_with_cpu(int batch_count, const char *settings);
/* The same, and asserts that the GPU has computed every sample. */
void assert_computed_on_gpu(int batch_count, const char *settings);
