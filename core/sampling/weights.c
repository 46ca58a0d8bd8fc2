#include "sampling/weights.h"

#include "base/text.h"
#include "pipeline/number_array.h"
#include "sampling/classes.h"

constexpr uint32_t NO_ALIAS = UINT32_MAX;

typedef struct weight_reader {
    source *source;
    key_table *keys;
    number_array array;
    class_table classes;
    arena memory;
    /* A bad record has the mean weight, so that the run reaches it and reports it. */
    double bad_record_weight;
    double divisor; /* the largest weight, which keeps the sums finite */
} weight_reader;

/* Returns false for a bad record, which has no weight. */
static inline bool read_weight(weight_reader *reader, int64_t entry, double *weight)
{
    const source *s = reader->source;
    const int64_t index = selection_get_sample(&s->selection, entry);
    if (s->sampling.weight_array) {
        *weight = get_array_number(&reader->array, source_find_record(s, index));
        return true;
    }
    const int64_t key = key_table_get(reader->keys, index, 0);
    if (key == KEY_BAD_RECORD)
        return false;
    if (s->sampling.balance)
        *weight = 1.0 / class_table_find(&reader->classes, key)->count;
    else
        memcpy(weight, &key, sizeof *weight);
    return true;
}

static double get_scaled_weight(weight_reader *reader, int64_t entry)
{
    double weight;
    return read_weight(reader, entry, &weight) ? weight / reader->divisor
                                               : reader->bad_record_weight;
}

static hr_status open_reader(weight_reader *reader, hr_error *err)
{
    source *s = reader->source;
    for (int64_t entry = 0; s->sampling.balance && entry < s->selection.count; entry++)
        HR_PASS(class_table_add(
            &reader->classes,
            key_table_get(reader->keys, selection_get_sample(&s->selection, entry), 0), err));
    if (!s->sampling.weight_array)
        return HR_OK;
    HR_PASS(read_number_array(s->context, &reader->memory, s->sampling.weight_array, "weights",
                              &reader->array, err));
    if (reader->array.count != s->dataset.record_count)
        return hr_fail(err, HR_ERR_CONFIG,
                       "weights: has %" PRId64 " values, but needs one for each of the %" PRId64
                       " records, whether or not they are in the subset",
                       reader->array.count, s->dataset.record_count);
    return HR_OK;
}

static void close_reader(weight_reader *reader)
{
    class_table_free(&reader->classes);
    arena_free(&reader->memory);
}

static hr_status check_weights(weight_reader *reader, hr_error *err)
{
    const source *s = reader->source;
    double largest = 0, mean = 0, share = 1 / (double)s->selection.count;
    int64_t bad_count = 0;
    for (int64_t entry = 0; entry < s->selection.count; entry++) {
        double weight = 0;
        bad_count += !read_weight(reader, entry, &weight);
        if (!(weight >= 0 && weight < INFINITY))
            return hr_fail(err, HR_ERR_CONFIG,
                           "weights: the weight of record %" PRId64
                           " is %s, but must be finite and not negative",
                           source_find_record(s, selection_get_sample(&s->selection, entry)),
                           float64_to_text(weight).text);
        largest = HR_MAX(largest, weight);
        mean += weight * share;
    }
    if (largest == 0 && bad_count == 0)
        return hr_fail(err, HR_ERR_CONFIG, "weights: all %" PRId64 " weights are 0",
                       s->selection.count);
    reader->divisor = largest > 0 ? largest : 1;
    reader->bad_record_weight = largest > 0 ? HR_MIN(mean / largest, 1) : 1;
    return HR_OK;
}

/* Vose's method, in place: one index sweeps the entries below the mean, and one those above. */
static void link_aliases(alias_entry *entries, int64_t first, int64_t end)
{
    int64_t large = first;
    for (int64_t i = first; i < end && entries[large].probability < 1; i++)
        if (entries[i].probability > entries[large].probability)
            large = i; /* the first entry of at least 1, which rounding may leave none of */
    double surplus = entries[large].probability;
    int64_t next_large = large;
    for (int64_t small = first; small < end; small++) {
        if (small == large || entries[small].probability >= 1 || entries[small].alias != NO_ALIAS)
            continue;
        entries[small].alias = (uint32_t)large;
        surplus -= 1 - (double)entries[small].probability;
        while (surplus < 1 && next_large < end) {
            do
                next_large++;
            while (next_large < end && entries[next_large].probability < 1);
            if (next_large == end)
                break;
            entries[large] = (alias_entry){(float)surplus, (uint32_t)next_large};
            large = next_large;
            surplus += (double)entries[large].probability - 1;
        }
    }
    entries[large].probability = 1;
}

static hr_status build_aliases(weight_reader *reader, hr_error *err)
{
    selection *selected = &reader->source->selection;
    const size_t size = (size_t)selected->count * sizeof *selected->aliases;
    alias_entry *entries = selected->aliases = calloc(1, size);
    HR_NEED(entries, err);
    double masses[MAX_BUCKETS] = {}, total_mass = 0;
    for (size_t i = 0; i < selected->bucket_count; i++) {
        const int64_t first = selected->buckets[i].first, end = first + selected->buckets[i].count;
        for (int64_t entry = first; entry < end; entry++) {
            entries[entry] = (alias_entry){(float)get_scaled_weight(reader, entry), NO_ALIAS};
            masses[i] += entries[entry].probability;
        }
        total_mass += masses[i];
        if (masses[i] == 0)
            continue;
        const double scale = (double)(end - first) / masses[i];
        for (int64_t entry = first; entry < end; entry++)
            entries[entry].probability = (float)(entries[entry].probability * scale);
        link_aliases(entries, first, end);
    }
    double mass = 0;
    int64_t position = 0;
    for (size_t i = 0; i < selected->bucket_count; i++) {
        bucket *b = &selected->buckets[i];
        mass += masses[i];
        b->first_position = position;
        position = llround(mass / total_mass * (double)selected->count);
        b->length = position - b->first_position;
    }
    selected->weight_checksum = crc32c(entries, size);
    return HR_OK;
}

hr_status assign_weights(source *s, key_table *keys, hr_error *err)
{
    SCOPED(close_reader) weight_reader reader = {s, keys};
    HR_PASS(open_reader(&reader, err));
    HR_PASS(check_weights(&reader, err));
    return build_aliases(&reader, err);
}
