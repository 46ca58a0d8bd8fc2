/* Each source takes an evenly spaced fraction of the positions that the earlier ones leave, which
 * can be counted in constant time. Each block of positions is then shuffled. */
#include "order/mixer.h"

#include "base/hash.h"

constexpr uint64_t BLOCK_LENGTH = 64;

bool mixes_samples(const sources *all)
{
    const settings *config = &all->context.settings;
    return config->mix_unit == MIX_UNIT_SAMPLE && config->mode == MODE_TRAIN && all->count > 1;
}

size_t mixer_get_source(const sources *all, int64_t position)
{
    const uint64_t block = (uint64_t)position / BLOCK_LENGTH;
    uint64_t bits = hash_number((uint64_t)all->context.settings.seed, block);
    uint64_t offset = (uint64_t)position;
    for (int round = 0; round < 3; round++, bits >>= 16) {
        offset = (offset * (bits | 1) + (bits >> 8)) % BLOCK_LENGTH;
        offset ^= offset >> 3;
    }
    uint64_t index = block * BLOCK_LENGTH + offset;
    size_t i = 0;
    for (; i + 1 < all->count; i++) {
        const uint64_t taken_count = scale_hash(all->items[i].mix_fraction, index);
        if (scale_hash(all->items[i].mix_fraction, index + 1) > taken_count)
            break;
        index -= taken_count;
    }
    return i;
}

void mixer_count_positions(const sources *all, int64_t end, int64_t factor, int64_t *counts)
{
    int64_t remaining_count = end - end % (int64_t)BLOCK_LENGTH;
    for (int64_t position = remaining_count; position < end; position++)
        counts[mixer_get_source(all, position)] += factor;
    for (size_t i = 0; i + 1 < all->count; i++) {
        int64_t count = (int64_t)scale_hash(all->items[i].mix_fraction, (uint64_t)remaining_count);
        counts[i] += factor * count;
        remaining_count -= count;
    }
    counts[all->count - 1] += factor * remaining_count;
}

/* ---- Sharing a batch. Rows continue in the first source's graph after the first phase. ---- */

#define fail_mix(err, format, ...)                                                                 \
    hr_fail(err, HR_ERR_CONFIG, "mix_unit: sample needs entries " format, __VA_ARGS__)

static const hr_field *get_live_field(const graph *g, size_t index)
{
    const phase *first = &g->phases.items[0];
    return graph_find_version(g, first->live.items[index], first->end).field;
}

/* Finds the slot in `to` of each field that the first phase of `from` leaves. */
static hr_status match_fields(const graph *from, const graph *to, hr_slot *slots, hr_error *err)
{
    const phase *from_phase = &from->phases.items[0], *to_phase = &to->phases.items[0];
    for (size_t i = 0; i < from_phase->live.count; i++) {
        const hr_field *field = get_live_field(from, i);
        size_t k = 0;
        while (k < to_phase->live.count && strcmp(get_live_field(to, k)->name, field->name) != 0)
            k++;
        if (k == to_phase->live.count)
            return fail_mix(err,
                            "with the same fields, but entry %" PRId64 " has \"%s\" and entry "
                            "%" PRId64 " does not; the stage select_fields can drop it",
                            from->source, field->name, to->source);
        const hr_field *other = get_live_field(to, k);
        const hr_shape_text shape = hr_shape_format(&field->shape);
        const hr_shape_text other_shape = hr_shape_format(&other->shape);
        if (field->dtype != other->dtype || strcmp(shape.text, other_shape.text) != 0)
            return fail_mix(err,
                            "with the same fields, but \"%s\" is %s %s in entry %" PRId64
                            " and %s %s in entry %" PRId64,
                            field->name, hr_dtype_name(field->dtype), shape.text, from->source,
                            hr_dtype_name(other->dtype), other_shape.text, to->source);
        if (slots)
            slots[from_phase->live.items[i]] = to_phase->live.items[k];
    }
    return HR_OK;
}

static json_t *describe_later_phases(const source *s)
{
    json_t *work = source_describe_work(s, s->graph.stages.count);
    json_object_del(work, "features");
    for (size_t i = 0; i < s->graph.phases.items[0].end; i++)
        json_array_remove(json_object_get(work, "stages"), 0);
    return work;
}

static hr_status match_source(const source *first, source *s, hr_error *err)
{
    HR_NEED(s->mix_slots = ARENA_NEW(&s->context->arena, hr_slot, first->graph.slots.count), err);
    HR_PASS(match_fields(&first->graph, &s->graph, s->mix_slots, err));
    HR_PASS(match_fields(&s->graph, &first->graph, nullptr, err));
    json_auto_t *expected = describe_later_phases(first), *actual = describe_later_phases(s);
    HR_NEED(expected && actual, err);
    if (!json_equal(expected, actual) || s->graph.copies != first->graph.copies)
        return fail_mix(err,
                        "with the same `duplicate` and batch stages, but those of entry %" PRId64
                        " differ from those of entry 0; put them in `stages` beside `mix`",
                        s->graph.source);
    return HR_OK;
}

hr_status mixer_prepare(sources *all, hr_error *err)
{
    double remaining_weight = 0;
    for (source *s = all->items + all->count; s-- > all->items;) {
        remaining_weight += s->settings->weight;
        s->mix_fraction =
            (uint64_t)(fmin(s->settings->weight / remaining_weight, 1 - 0x1p-53) * 0x1p64);
    }
    for (size_t i = 1; i < all->count; i++)
        HR_PASS(match_source(all->items, &all->items[i], err));
    return HR_OK;
}
