#include "sampling/record_mask.h"

#include "base/hash.h"
#include "base/system.h"
#include "base/text.h"
#include "pipeline/number_array.h"
#include "sampling/classes.h"
#include "sampling/keys.h"

static void set_bit(uint64_t *bits, int64_t index, bool value)
{
    bits[index / 64] |= (uint64_t)value << index % 64;
}

/* ---- Slices ---- */

/* As in TFDS, a percentage rounds to the nearest record, and a bound beyond an end is that end. */
static int64_t resolve_bound(const dataset *d, slice_bound bound, int64_t default_value)
{
    if (bound.unit == BOUND_ABSENT)
        return default_value;
    double total = bound.unit == BOUND_SHARDS ? (double)d->segment_count : (double)d->record_count;
    double value = bound.unit == BOUND_PERCENT ? rint(bound.value * total / 100) : bound.value;
    int64_t index = (int64_t)fmin(fmax(value < 0 ? value + total : value, 0), total);
    return bound.unit == BOUND_SHARDS ? HR_MIN(d->segments[index].first, d->record_count) : index;
}

static hr_status mark_slices(const source *s, uint64_t *mask, hr_error *err)
{
    const split_options *split = &s->sampling.split;
    for (size_t i = 0; i < split->slices.count; i++) {
        const split_slice *slice = &split->slices.items[i];
        int64_t end = resolve_bound(&s->dataset, slice->end, s->dataset.record_count);
        for (int64_t record = resolve_bound(&s->dataset, slice->start, 0); record < end; record++) {
            if (is_bit_set(mask, record))
                return hr_fail(err, HR_ERR_CONFIG,
                               "split: the slices of '%s' overlap at record %" PRId64, split->text,
                               record);
            set_bit(mask, record, true);
        }
    }
    return HR_OK;
}

/* ---- Hold-outs ---- */

static int64_t get_class(key_table *keys, int64_t record)
{
    return keys->segments ? key_table_get(keys, record, 0) : 0;
}

static hr_status fail_empty_class(const source *s, key_table *keys, const class_entry *class,
                                  hr_error *err)
{
    const split_options *split = &s->sampling.split;
    hr_error_set(err, "split: holdout=%s leaves the part `%s` with none of the %" PRIu32 " records",
                 float64_to_text(split->holdout).text, class->holdout_count ? "train" : "holdout",
                 class->count);
    if (!split->stratify)
        return HR_ERR_CONFIG;
    int64_t record = 0;
    while (get_class(keys, record) != class->key)
        record++;
    if (keys->plan.columns[0].dtype <= HR_INT64)
        hr_error_append(err, " of the class %s=%" PRId64, split->stratify, class->key);
    else
        hr_error_append(err, " of the class whose \"%s\" is that of record %" PRId64,
                        split->stratify, record);
    hr_error_append(err, "; change `holdout`, or remove `stratify`");
    return HR_ERR_CONFIG;
}

/* Knuth's selection sampling within each class, which holds out an exact count. Users rely on
 * getting the same records from every release. */
static hr_status sample_holdout(const source *s, key_table *keys, class_table *classes,
                                uint64_t *mask, hr_error *err)
{
    const split_options *split = &s->sampling.split;
    const int64_t record_count = s->dataset.record_count;
    for (int64_t record = 0; record < record_count; record++)
        HR_PASS(class_table_add(classes, get_class(keys, record), err));
    for (class_entry *c = classes->entries; c < classes->entries + classes->capacity; c++) {
        c->holdout_count = (uint32_t)round(split->holdout * c->count);
        if (c->count > 0 && c->key != KEY_BAD_RECORD && c->key != KEY_REJECTED &&
            (c->holdout_count == 0 || c->holdout_count == c->count))
            return fail_empty_class(s, keys, c, err);
        c->count += c->count > 0; /* so that the entry stays in use while it counts down */
    }
    const uint64_t seed = hash_text((uint64_t)split->seed, "holdout");
    for (int64_t record = 0; record < record_count; record++) {
        class_entry *c = class_table_find(classes, get_class(keys, record));
        uint64_t index = scale_hash(hash_number(seed, (uint64_t)record), --c->count);
        bool is_held_out = index < c->holdout_count;
        c->holdout_count -= is_held_out;
        set_bit(mask, record, is_held_out == (split->part == PART_HOLDOUT));
    }
    return HR_OK;
}

static hr_status mark_holdout(source *s, uint64_t *mask, hr_error *err)
{
    const char *field_name = s->sampling.split.stratify;
    SCOPED(key_table_close)
    key_table keys = {.plan = {{{"split: stratify", field_name, KEY_CLASS}}, 1, true}};
    SCOPED(class_table_free) class_table classes = {};
    if (field_name)
        HR_PASS(key_table_open(&keys, s, err));
    return sample_holdout(s, &keys, &classes, mask, err);
}

/* ---- Indices ---- */

static hr_status mark_indices(source *s, uint64_t *mask, hr_error *err)
{
    const int64_t record_count = s->dataset.record_count;
    SCOPED(arena_free) arena scratch = {};
    number_array indices;
    HR_PASS(
        read_number_array(s->context, &scratch, s->settings->indices, "indices", &indices, err));
    if (indices.dtype == HR_BOOL && indices.count != record_count)
        return hr_fail(err, HR_ERR_CONFIG,
                       "indices: the mask has %" PRId64 " values, but there are %" PRId64
                       " records",
                       indices.count, record_count);
    for (int64_t i = 0; i < indices.count; i++) {
        const double index = get_array_number(&indices, i);
        if (indices.dtype == HR_BOOL) {
            set_bit(mask, i, index != 0);
            continue;
        }
        if (!(index >= 0 && index < (double)record_count) || index != (double)(int64_t)index)
            return hr_fail(err, HR_ERR_CONFIG,
                           "indices: %s is out of range; expected an integer from 0 to %" PRId64,
                           float64_to_text(index).text, record_count - 1);
        if (is_bit_set(mask, (int64_t)index))
            return hr_fail(err, HR_ERR_CONFIG,
                           "indices: %" PRId64 " is listed twice; `weights` can repeat a record",
                           (int64_t)index);
        set_bit(mask, (int64_t)index, true);
    }
    return HR_OK;
}

hr_status make_record_mask(source *s, arena *a, uint64_t **mask, hr_error *err)
{
    const int64_t word_count = divide_up(s->dataset.record_count, 64);
    *mask = nullptr;
    if (s->settings->indices) {
        HR_NEED(*mask = ARENA_NEW(a, uint64_t, word_count), err);
        HR_PASS(mark_indices(s, *mask, err));
    }
    if (!s->settings->split)
        return HR_OK;
    uint64_t *split_mask = ARENA_NEW(a, uint64_t, word_count);
    HR_NEED(split_mask, err);
    HR_PASS(s->sampling.split.text ? mark_slices(s, split_mask, err)
                                   : mark_holdout(s, split_mask, err));
    for (int64_t i = 0; *mask && i < word_count; i++)
        split_mask[i] &= (*mask)[i];
    *mask = split_mask;
    return HR_OK;
}
