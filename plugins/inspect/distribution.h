/* The mean, the standard deviation and the quantiles of a stream of numbers. */
#pragma once

#include <headrace/types.h>

#include <jansson.h>

/* All zeros is an empty distribution. */
typedef struct distribution {
    int64_t count;
    double mean, squared_deviations;
    double *sample; /* all values, or a uniform sample of them once there are many */
} distribution;

/* Ignores a value that is not finite. */
hr_status add_to_distribution(distribution *self, double value, hr_error *err);
void free_distribution(distribution *self);

/* Describes `count` distributions: each statistic is a number if `count` is 1, and else a list.
 * It sorts their samples. */
json_t *distributions_to_json(const distribution *items, size_t count);
