/* Exact access to integers of any type. */
#pragma once

#include <headrace/numbers.h>

/* Holds any value of any integer type. */
__extension__ typedef __int128 wide_int;

static inline bool is_integer(hr_dtype dtype)
{
    return dtype <= HR_INT64 || dtype == HR_BOOL;
}

static inline wide_int get_integer(hr_dtype dtype, const void *data, size_t i)
{
    if (dtype == HR_UINT64)
        return ((const uint64_t *)data)[i];
    return dtype == HR_INT64 ? ((const int64_t *)data)[i] : (int64_t)hr_number_at(dtype, data, i);
}

/* Parses decimal digits with an optional sign, and no other characters. */
static inline bool parse_integer(hr_bytes text, wide_int *value)
{
    size_t first = text.size > 0 && (text.data[0] == '-' || text.data[0] == '+');
    *value = 0;
    for (size_t i = first; i < text.size; i++) {
        if (text.data[i] < '0' || text.data[i] > '9' || *value > UINT64_MAX)
            return false;
        *value = *value * 10 + (text.data[i] - '0');
    }
    if (first && text.data[0] == '-')
        *value = -*value;
    return text.size > first;
}
