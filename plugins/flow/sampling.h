/* The distributions of a pair's augmentation coefficients, and sampling from them. */
#ifndef FLOW_SAMPLING_H
#define FLOW_SAMPLING_H

#include "render.h"

typedef struct {
    hr_choice rand_type;
    bool exp;
    double mean, spread, prob;
} distribution;

typedef struct {
    double half_life, initial_coeff, final_coeff;
} schedule;

/* For image B, these are relative to image A's coefficients. */
typedef struct {
    distribution translate, rotate, zoom, squeeze, gamma, brightness, contrast, color, noise;
    distribution lmult_pow, lmult_mult, lmult_add, sat_pow, sat_mult, sat_add;
    distribution col_pow, col_mult, col_add, ladd_pow, ladd_mult, ladd_add, col_rotate;
    schedule schedule;
} image_distributions;

typedef struct {
    const char *preset;
    image_distributions image_a, image_b;
    int64_t start_step;
    hr_choice image_b_transform, squeeze_mode;
} pair_distributions;

extern const hr_param pair_distributions_params[6];

[[nodiscard]] hr_status check_distributions(const pair_distributions *distributions, hr_error *err);

/* Samples the augmentations of A and B at batch number `step`. used_fallback[i] is set if no
 * attempt kept the crop of image i inside the source. */
void sample_augmentations(const pair_distributions *distributions, int64_t step, dimensions source,
                          dimensions crop, hr_rng *rng, augmentation_params augmentations[2],
                          bool used_fallback[2]);

#endif
