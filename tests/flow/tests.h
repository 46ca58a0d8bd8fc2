#pragma once

#include "support.h"

#include <headrace/random.h>

TCase *sampling_tests(void);
TCase *format_tests(void);
TCase *kernel_tests(void);
TCase *pack_tests(void);
TCase *pipeline_tests(void);

hr_rng make_rng(uint64_t seed);

/* The content of synthetic pair number `pair`. Channels are in RGB order. */
uint8_t get_test_level(int pair, int image, int x, int y, int channel);
float get_test_flow(int pair, int x, int y, int component);
/* Writes STEM_img1.ppm, STEM_img2.ppm and STEM_flow.flo. */
void write_pair(const char *stem, int pair, int height, int width);

/* For loops, in which Check's passing assertions would be slow. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("%s", #condition);                                                        \
    } while (0)
