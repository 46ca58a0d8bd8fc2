/* Keyed random numbers. A generator is a value: a key gives the same sequence on any thread. */
#ifndef HEADRACE_RANDOM_H
#define HEADRACE_RANDOM_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct hr_rng {
    uint64_t (*bits)(struct hr_rng *rng); /* the next 64 bits, from Philox */
    uint64_t key[2];
    uint64_t drawn;
} hr_rng;

/* Uniform in [low, high). */
static inline double hr_uniform(hr_rng *rng, double low, double high)
{
    return low + (high - low) * ((double)(rng->bits(rng) >> 11) * 0x1p-53);
}

/* Uniform over low ... high, both included. The bias is below (high - low) / 2^64. */
static inline int64_t hr_integer(hr_rng *rng, int64_t low, int64_t high)
{
    return low + (int64_t)(rng->bits(rng) % ((uint64_t)(high - low) + 1));
}

static inline bool hr_chance(hr_rng *rng, double p)
{
    return hr_uniform(rng, 0, 1) < p;
}

/* Standard normal, by Box and Muller's method. */
static inline double hr_normal(hr_rng *rng)
{
    double radius = sqrt(-2 * log(1 - hr_uniform(rng, 0, 1)));
    return radius * cos(hr_uniform(rng, 0, 6.283185307179586));
}

/* The logarithm of a Gamma(shape, 1) variate, by Marsaglia and Tsang's method. The variate itself
 * would underflow for small shapes. */
static inline double hr_log_gamma(hr_rng *rng, double shape)
{
    double boost = shape < 1 ? log(1 - hr_uniform(rng, 0, 1)) / shape : 0;
    double d = (shape < 1 ? shape + 1 : shape) - 1.0 / 3;
    for (;;) {
        double x = hr_normal(rng), root = 1 + x / sqrt(9 * d), v = root * root * root;
        if (v > 0 && log(1 - hr_uniform(rng, 0, 1)) < x * x / 2 + d - d * v + d * log(v))
            return log(d * v) + boost;
    }
}

static inline double hr_beta(hr_rng *rng, double a, double b)
{
    double log_a = hr_log_gamma(rng, a);
    return 1 / (1 + exp(hr_log_gamma(rng, b) - log_a));
}

/* Puts `items` in a uniformly random order. */
static inline void hr_shuffle(hr_rng *rng, int64_t *items, int64_t count)
{
    for (int64_t i = count - 1; i > 0; i--) {
        int64_t other = hr_integer(rng, 0, i), moved = items[other];
        items[other] = items[i];
        items[i] = moved;
    }
}

#endif
