#include "distribution.h"

#include "content.h"

#include <math.h>
#include <stdlib.h>

constexpr int64_t MAX_SAMPLE_SIZE = 1 << 15;

/* SplitMix64's output for the state `number`. */
static uint64_t generate_bits(uint64_t number)
{
    uint64_t x = number * UINT64_C(0x9e3779b97f4a7c15);
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

/* Welford's update for the moments, and reservoir sampling for the quantiles. */
hr_status add_to_distribution(distribution *self, double value, hr_error *err)
{
    if (!isfinite(value))
        return HR_OK;
    int64_t index = self->count;
    if (index >= MAX_SAMPLE_SIZE) {
        double uniform = (double)(int64_t)(generate_bits((uint64_t)index) >> 11) * 0x1p-53;
        index = (int64_t)(uniform * (double)(index + 1));
    } else if ((index & (index - 1)) == 0) { /* the capacity doubles at each power of two */
        double *grown = reallocarray(self->sample, 2 * (size_t)index + 1, sizeof *grown);
        HR_NEED(grown, err);
        self->sample = grown;
    }
    if (index < MAX_SAMPLE_SIZE)
        self->sample[index] = value;
    double difference = value - self->mean;
    self->mean += difference / (double)++self->count;
    self->squared_deviations += difference * (value - self->mean);
    return HR_OK;
}

void free_distribution(distribution *self)
{
    free(self->sample);
}

static int compare_doubles(const void *first, const void *second)
{
    const double *a = first, *b = second;
    return (*a > *b) - (*a < *b);
}

static size_t get_sample_size(const distribution *self)
{
    return (size_t)HR_MIN(self->count, MAX_SAMPLE_SIZE);
}

static double get_mean(const distribution *self, double unused)
{
    return self->mean;
}

static double get_deviation(const distribution *self, double unused)
{
    return sqrt(self->squared_deviations / (double)self->count);
}

/* Interpolates linearly in the sorted sample, as NumPy does by default. */
static double get_quantile(const distribution *self, double fraction)
{
    const double rank = fraction * (double)(get_sample_size(self) - 1);
    const double low = self->sample[(size_t)rank], high = self->sample[(size_t)ceil(rank)];
    return low + (high - low) * (rank - floor(rank));
}

json_t *distributions_to_json(const distribution *items, size_t count)
{
    static const struct {
        const char *name;
        double (*compute)(const distribution *self, double fraction);
        double fraction;
    } statistics[] = {{"mean", get_mean},          {"std", get_deviation},
                      {"q01", get_quantile, 0.01}, {"q25", get_quantile, 0.25},
                      {"q50", get_quantile, 0.5},  {"q75", get_quantile, 0.75},
                      {"q99", get_quantile, 0.99}};
    for (size_t i = 0; i < count; i++)
        if (items[i].count > 0)
            qsort(items[i].sample, get_sample_size(&items[i]), sizeof(double), compare_doubles);
    json_t *json = json_object();
    for (size_t k = 0; k < HR_COUNT(statistics); k++) {
        json_auto_t *values = json_array();
        for (size_t i = 0; i < count; i++) {
            double value =
                items[i].count > 0 ? statistics[k].compute(&items[i], statistics[k].fraction) : NAN;
            /* A float32 has too few digits for large integers, such as timestamps. */
            json_array_append_new(values, fabs(value) >= 0x1p24 ? json_real(round(value))
                                                                : float_to_json((float)value));
        }
        json_object_set(json, statistics[k].name, count == 1 ? json_array_get(values, 0) : values);
    }
    return json;
}
