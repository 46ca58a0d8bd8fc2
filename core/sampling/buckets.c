#include "sampling/buckets.h"

#include "base/system.h"

/* The padding that automatic boundaries allow, as a fraction of the real tokens, if every batch
 * were padded to its bucket's boundary. */
constexpr double MAX_PADDING = 0.09;

/* ---- Choosing boundaries ---- */

/* Lengths are first counted in bins that are at most 1 / 64 of their lengths wide. */
constexpr int MANTISSA_BITS = 6;
constexpr size_t BIN_COUNT = 32 << MANTISSA_BITS;

typedef struct length_bin {
    int64_t count, max_length;
} length_bin;

static size_t find_bin(int64_t length)
{
    int shift = HR_MAX(0, 63 - __builtin_clzll((uint64_t)length | 1) - MANTISSA_BITS);
    return ((size_t)shift << MANTISSA_BITS) + (size_t)(length >> shift);
}

static double get_merge_cost(const length_bin *bin)
{
    return (double)bin->count * (double)(bin[1].max_length - bin->max_length);
}

/* Merges the adjacent bins that add the least padding, as long as that stays within `budget`.
 * Returns the number of bins left. */
static size_t merge_bins(length_bin *bins, size_t count, double budget)
{
    for (; count > 1; count--) {
        size_t best = 0;
        for (size_t i = 1; i + 1 < count; i++)
            if (get_merge_cost(&bins[i]) < get_merge_cost(&bins[best]))
                best = i;
        budget -= get_merge_cost(&bins[best]);
        if (budget < 0 && count <= MAX_BUCKETS)
            break;
        bins[best + 1].count += bins[best].count;
        memmove(&bins[best], &bins[best + 1], (count - best - 1) * sizeof *bins);
    }
    return count;
}

static void choose_boundaries(selection *selected, key_table *keys, int64_t max_length)
{
    length_bin bins[BIN_COUNT] = {};
    double budget = 0;
    for (int64_t entry = 0; entry < selected->count; entry++) {
        int64_t key = key_table_get(keys, selection_get_sample(selected, entry), keys->width - 1);
        int64_t length = clamp(key, 0, max_length);
        length_bin *bin = &bins[find_bin(length)];
        *bin = (length_bin){bin->count + 1, HR_MAX(bin->max_length, length)};
        budget += (double)length;
    }
    budget *= 1 + MAX_PADDING;
    size_t count = 0;
    for (size_t i = 0; i < BIN_COUNT; i++) {
        budget -= (double)bins[i].count * (double)bins[i].max_length;
        if (bins[i].count > 0)
            bins[count++] = bins[i];
    }
    selected->bucket_count = merge_bins(bins, count, budget);
    for (size_t i = 0; i < selected->bucket_count; i++)
        selected->buckets[i].boundary = bins[i].max_length;
}

/* ---- Assigning samples ---- */

static void define_buckets(source *s, key_table *keys, int64_t batch_size)
{
    const bucket_options *options = &s->sampling.buckets;
    selection *selected = &s->selection;
    const bool has_budget = options->max_tokens != HR_UNSET;
    selected->bucket_count = options->boundaries.count + options->size_count;
    if (selected->bucket_count == 0)
        choose_boundaries(selected, keys,
                          has_budget ? HR_MIN(options->max_tokens, INT32_MAX) : INT32_MAX);
    for (size_t i = 0; i < selected->bucket_count; i++) {
        bucket *b = &selected->buckets[i];
        *b = (bucket){.batch_size = batch_size,
                      .boundary =
                          options->boundaries.count ? options->boundaries.items[i] : b->boundary,
                      .height = options->heights[i],
                      .width = options->widths[i]};
        if (options->batch_sizes.count)
            b->batch_size = options->batch_sizes.items[i];
        else if (has_budget)
            b->batch_size = HR_MIN(options->max_tokens / HR_MAX(1, b->boundary), MAX_BATCH_SIZE);
    }
}

/* Returns the bucket whose aspect ratio differs from the key's by the smallest factor. */
static size_t find_aspect_bucket(const selection *selected, int64_t key)
{
    const double height = (double)HR_MAX(1, key >> 32), width = (double)HR_MAX(1, key & INT32_MAX);
    size_t best = 0;
    double best_factor = INFINITY;
    for (size_t i = 0; i < selected->bucket_count; i++) {
        double a = height * (double)selected->buckets[i].width;
        double b = width * (double)selected->buckets[i].height;
        double factor = HR_MAX(a, b) / HR_MIN(a, b);
        best = factor < best_factor ? i : best;
        best_factor = HR_MIN(factor, best_factor);
    }
    return best;
}

/* Returns the first bucket whose boundary is at least `key`, or else the bucket count. */
static size_t find_boundary_bucket(const selection *selected, int64_t key)
{
    size_t index = 0;
    for (size_t count = selected->bucket_count; count > 1; count -= count / 2)
        index += selected->buckets[index + count / 2 - 1].boundary < key ? count / 2 : 0;
    return index + (selected->buckets[index].boundary < key);
}

static hr_status find_buckets(source *s, key_table *keys, uint8_t *bucket_indices, hr_error *err)
{
    const bucket_options *options = &s->sampling.buckets;
    selection *selected = &s->selection;
    for (int64_t entry = 0; entry < selected->count; entry++) {
        const int64_t index = selection_get_sample(selected, entry);
        const int64_t key = key_table_get(keys, index, keys->width - 1);
        const size_t found = options->by == BUCKET_BY_ASPECT ? find_aspect_bucket(selected, key)
                                                             : find_boundary_bucket(selected, key);
        if (found == selected->bucket_count)
            return hr_fail(
                err, HR_ERR_CONFIG,
                "buckets: record %" PRId64 " fits no bucket: the %s of \"%s\" is %" PRId64
                ", and %s is %" PRId64 "; raise that, or add a `filter`",
                source_find_record(s, index), options->by == BUCKET_BY_LENGTH ? "length" : "value",
                options->field, key, options->boundaries.count ? "the last boundary" : "max_tokens",
                selected->buckets[found - 1].boundary);
        bucket_indices[entry] = (uint8_t)found;
        selected->buckets[found].count++;
    }
    return HR_OK;
}

static hr_status sort_by_bucket(selection *selected, const uint8_t *bucket_indices, hr_error *err)
{
    uint32_t *sorted = malloc((size_t)selected->count * sizeof *sorted);
    HR_NEED(sorted, err);
    int64_t first = 0;
    for (bucket *b = selected->buckets; b < selected->buckets + selected->bucket_count; b++) {
        b->first = b->first_position = first;
        first += b->count;
    }
    for (int64_t entry = 0; entry < selected->count; entry++) {
        bucket *b = &selected->buckets[bucket_indices[entry]];
        sorted[b->first + b->length++] = (uint32_t)selection_get_sample(selected, entry);
    }
    free(selected->samples);
    selected->samples = sorted;
    return HR_OK;
}

hr_status assign_buckets(source *s, key_table *keys, int64_t batch_size, hr_error *err)
{
    define_buckets(s, keys, batch_size);
    SCOPED(arena_free) arena scratch = {};
    uint8_t *bucket_indices = ARENA_NEW(&scratch, uint8_t, s->selection.count);
    HR_NEED(bucket_indices, err);
    HR_PASS(find_buckets(s, keys, bucket_indices, err));
    return sort_by_bucket(&s->selection, bucket_indices, err);
}
