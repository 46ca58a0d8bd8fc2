/* The arrays of `indices` and `weights`: a list in the config, a .npy file or a text file. */
#pragma once

#include "pipeline/context.h"

#include <headrace/numbers.h>

typedef struct number_array {
    hr_dtype dtype;
    const void *data;
    int64_t count;
} number_array;

/* Returns whether `node` is a list or names a file, as opposed to a field. */
bool is_number_array(const hr_config *config, const hr_node *node);

/* The array lasts as long as `a`. Messages start with `setting`. */
hr_status read_number_array(context *c, arena *a, const hr_node *node, const char *setting,
                            number_array *array, hr_error *err);

static inline double get_array_number(const number_array *array, int64_t index)
{
    return hr_number_at(array->dtype, array->data, (size_t)index);
}
