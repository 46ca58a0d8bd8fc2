#pragma once

#include "support.h"

/* Noise images, whose memory lasts until the test ends. */
hr_bytes make_jpeg(int seed, int height, int width);
hr_bytes make_png(int seed, int height, int width);
/* Writes records in the layout of `pack imagenet`, with 16 x 24 JPEGs, sorted by class. */
void write_dataset(const char *path, int classes, int per_class);

TCase *pack_tests(void);
TCase *pipeline_tests(void);
TCase *recipe_tests(void);
