#include "order/cursor.h"

#include "base/hash.h"
#include "base/system.h"

static bool is_training(const sources *all)
{
    return all->context.settings.mode == MODE_TRAIN;
}

bool samples_sources_randomly(const sources *all)
{
    return is_training(all) && all->count > 1;
}

hr_status cursor_init(cursor *c, arena *a, const sources *all, hr_error *err)
{
    *c = (cursor){all, .sources = ARENA_NEW(a, source_cursor, all->count),
                  .scratch_counts = ARENA_NEW(a, int64_t, all->count)};
    HR_NEED(c->sources && c->scratch_counts, err);
    return HR_OK;
}

void cursor_copy(cursor *to, const cursor *from)
{
    memcpy(to->sources, from->sources, from->all->count * sizeof *to->sources);
    to->epoch = from->epoch;
    to->position = from->position;
    to->step = from->step;
}

/* ---- Sizes ---- */

size_t count_buckets(const source *s)
{
    return HR_MAX(1, s->selection.bucket_count);
}

bucket get_bucket(const sources *all, size_t source_index, size_t bucket_index)
{
    const source *s = &all->items[source_index];
    return s->selection.bucket_count > 0
               ? s->selection.buckets[bucket_index]
               : (bucket){.length = source_get_sample_count(s), .batch_size = all->batch_size};
}

int64_t get_step_size(const sources *all)
{
    return all->batch_size * all->context.settings.world_size;
}

bool drops_last_step(const sources *all)
{
    return is_training(all) || all->context.settings.drop_last;
}

/* The batches, over all ranks, of the steps that cover `sample_count` samples. */
static int64_t count_batches(const sources *all, int64_t batch_size, int64_t sample_count)
{
    const int64_t world_size = all->context.settings.world_size;
    return divide_up(sample_count, batch_size * world_size) * world_size;
}

static bool allows_short_batches(const sources *all)
{
    return !drops_last_step(all) && !all->context.settings.pad;
}

hr_status check_nonempty_batches(const sources *all, int64_t batch_size, int64_t sample_count,
                                 hr_error *err)
{
    if (!allows_short_batches(all) || sample_count >= count_batches(all, batch_size, sample_count))
        return HR_OK;
    return hr_fail(
        err, HR_ERR_CONFIG,
        "%" PRId64 " samples would leave a rank with an empty batch at batch_size=%" PRId64
        " and world_size=%" PRId64 "; set `pad: true`, which marks the real rows in `valid`",
        sample_count, batch_size, all->context.settings.world_size);
}

/* Returns the offset of a batch within the last `sample_count` samples of a bucket, where batches
 * are indexed by step and then by rank. A batch is short only to leave one sample for each later
 * batch, which affects at most the last two steps. */
static int64_t get_batch_offset(const sources *all, int64_t batch_size, int64_t sample_count,
                                int64_t batch_index)
{
    int64_t surplus = sample_count - count_batches(all, batch_size, sample_count);
    bool reserves_samples = allows_short_batches(all) && surplus >= 0;
    return HR_MIN(batch_index * batch_size,
                  reserves_samples ? surplus + batch_index : sample_count);
}

/* Returns the steps that a bucket has left after `position`. */
static int64_t count_bucket_steps(const sources *all, size_t source_index, size_t bucket_index,
                                  int64_t position)
{
    const bucket b = get_bucket(all, source_index, bucket_index);
    const int64_t step_size = b.batch_size * all->context.settings.world_size;
    return drops_last_step(all) ? (b.length - position) / step_size
                                : divide_up(b.length - position, step_size);
}

int64_t count_source_steps(const sources *all, size_t source_index)
{
    int64_t step_count = 0;
    for (size_t k = 0; k < count_buckets(&all->items[source_index]); k++)
        step_count += count_bucket_steps(all, source_index, k, 0);
    return step_count;
}

int64_t count_epoch_steps(const sources *all)
{
    int64_t count = 0;
    for (size_t i = 0; i < all->count; i++)
        count += mixes_samples(all) ? source_get_epoch_length(&all->items[i])
                                    : count_source_steps(all, i);
    return mixes_samples(all) ? count / get_step_size(all) : count;
}

size_t count_step_slices(const sources *all)
{
    return mixes_samples(all) ? all->count : 1;
}

/* ---- A step from one source ---- */

static size_t sample_source_index(const sources *all, int64_t step)
{
    double total = 0;
    for (size_t i = 0; i < all->count; i++)
        total += all->items[i].settings->weight;
    uint64_t bits =
        hash_number(hash_text((uint64_t)all->context.settings.seed, "mix"), (uint64_t)step);
    double random_weight = (double)(bits >> 11) * 0x1p-53 * total;
    size_t i = 0;
    for (; i + 1 < all->count && random_weight >= all->items[i].settings->weight; i++)
        random_weight -= all->items[i].settings->weight;
    return i;
}

/* Evaluation takes the sources of a mix one after another. */
static size_t get_next_source_index(const cursor *c)
{
    if (samples_sources_randomly(c->all))
        return sample_source_index(c->all, c->step);
    size_t i = 0;
    while (i + 1 < c->all->count && c->sources[i].epoch > c->epoch)
        i++;
    return i;
}

/* Training draws a bucket in proportion to the steps that it has left, which interleaves the
 * buckets uniformly. Evaluation takes them one after another. */
static size_t get_next_bucket_index(const cursor *c, size_t source_index)
{
    const size_t bucket_count = count_buckets(&c->all->items[source_index]);
    const source_cursor *from = &c->sources[source_index];
    if (bucket_count == 1)
        return 0;
    int64_t step_ends[MAX_BUCKETS], step_count = 0;
    for (size_t k = 0; k < bucket_count; k++)
        step_ends[k] = step_count +=
            count_bucket_steps(c->all, source_index, k, from->positions[k]);
    uint64_t bits =
        hash_number(hash_text((uint64_t)c->all->context.settings.seed, "buckets"), source_index);
    bits = hash_number(hash_number(bits, (uint64_t)from->epoch), (uint64_t)step_count);
    const int64_t step = is_training(c->all) ? (int64_t)scale_hash(bits, (uint64_t)step_count) : 0;
    size_t k = 0;
    while (k + 1 < bucket_count && step_ends[k] <= step)
        k++;
    return k;
}

static slice take_source_step(cursor *c, size_t source_index)
{
    const sources *all = c->all;
    const settings *config = &all->context.settings;
    const size_t bucket_index = get_next_bucket_index(c, source_index);
    const bucket b = get_bucket(all, source_index, bucket_index);
    int64_t *position = &c->sources[source_index].positions[bucket_index];
    const int64_t remaining_count = b.length - *position;
    const int64_t offset = get_batch_offset(all, b.batch_size, remaining_count, config->rank);
    slice s = {.source = source_index,
               .bucket = bucket_index,
               .source_epoch = c->sources[source_index].epoch,
               .first = b.first_position + *position + offset,
               .count =
                   get_batch_offset(all, b.batch_size, remaining_count, config->rank + 1) - offset,
               .wrap_position = INT64_MAX,
               .batch_size = b.batch_size};
    s.batch_epoch = is_training(all) ? s.source_epoch : 0;
    s.batch_position = s.first;
    *position += get_batch_offset(all, b.batch_size, remaining_count, config->world_size);
    return s;
}

/* ---- A step that mixes samples ---- */

/* The modulus only keeps a step from a damaged state from overflowing. */
static int64_t get_mix_position(const sources *all, int64_t step)
{
    return step % (INT64_MAX / 4 / get_step_size(all)) * get_step_size(all);
}

/* Stores each source's share of mix positions first ... end - 1 in `scratch_counts`. */
static const int64_t *count_mixed_samples(const cursor *c, int64_t first, int64_t end)
{
    memset(c->scratch_counts, 0, c->all->count * sizeof *c->scratch_counts);
    if (first < end) {
        mixer_count_positions(c->all, end, 1, c->scratch_counts);
        mixer_count_positions(c->all, first, -1, c->scratch_counts);
    }
    return c->scratch_counts;
}

static void skip_mixed_samples(cursor *c, int64_t first, int64_t end)
{
    const int64_t *counts = count_mixed_samples(c, first, end);
    for (size_t i = 0; i < c->all->count; i++) {
        const int64_t position = c->sources[i].positions[0] + counts[i];
        const int64_t length = source_get_epoch_length(&c->all->items[i]);
        c->sources[i].epoch += position / length;
        c->sources[i].positions[0] = position % length;
    }
}

static void take_mixed_step(cursor *c, slice *slices)
{
    const sources *all = c->all;
    const int64_t start = get_mix_position(all, c->step);
    const int64_t first = start + (slices ? all->context.settings.rank * all->batch_size : 0);
    skip_mixed_samples(c, start, first);
    const int64_t *counts = count_mixed_samples(c, first, slices ? first + all->batch_size : first);
    for (size_t i = 0; slices && i < all->count; i++)
        slices[i] = (slice){.source = i,
                            .source_epoch = c->sources[i].epoch,
                            .first = c->sources[i].positions[0],
                            .count = counts[i],
                            .wrap_position = source_get_epoch_length(&all->items[i]),
                            .batch_size = all->batch_size,
                            .batch_position = first};
    skip_mixed_samples(c, first, start + get_step_size(all));
}

/* ---- Moving ---- */

static bool is_source_exhausted(const cursor *c, size_t source_index)
{
    const source *s = &c->all->items[source_index];
    for (size_t k = 0; k < count_buckets(s); k++)
        if (count_bucket_steps(c->all, source_index, k, c->sources[source_index].positions[k]) > 0)
            return false;
    return s->dataset.is_complete;
}

bool cursor_settle(cursor *c)
{
    const sources *all = c->all;
    for (size_t i = 0; i < all->count; i++)
        if (mixes_samples(all)
                ? c->sources[i].positions[0] == source_get_epoch_length(&all->items[i])
                : is_source_exhausted(c, i))
            c->sources[i] = (source_cursor){c->sources[i].epoch + 1};
    const int64_t step_size = get_step_size(all);
    bool ended = samples_sources_randomly(all)
                     ? c->position + step_size > count_epoch_steps(all) * step_size
                     : c->sources[all->count - 1].epoch > c->epoch;
    if (ended) {
        c->epoch++;
        c->position = 0;
    }
    return ended;
}

void cursor_advance(cursor *c, slice *slices)
{
    const int64_t epoch = c->epoch;
    if (mixes_samples(c->all)) {
        take_mixed_step(c, slices);
    } else {
        const slice taken = take_source_step(c, get_next_source_index(c));
        if (slices)
            *slices = taken;
    }
    c->position += get_step_size(c->all);
    c->step++;
    const bool ends_epoch = cursor_settle(c);
    for (size_t i = 0; slices && i < count_step_slices(c->all); i++) {
        slices[i].epoch = epoch;
        slices[i].step = c->step - 1;
        slices[i].ends_epoch = ends_epoch;
    }
}

/* Stores in `scratch_counts` how many of the first `c->step` steps each source supplies. */
static void count_steps_by_source(const cursor *c, int64_t step_in_epoch)
{
    const sources *all = c->all;
    memset(c->scratch_counts, 0, all->count * sizeof *c->scratch_counts);
    if (samples_sources_randomly(all)) {
        for (int64_t step = 0; step < c->step; step++)
            c->scratch_counts[sample_source_index(all, step)]++;
        return;
    }
    int64_t remaining_count = step_in_epoch;
    for (size_t i = 0; i < all->count; i++) {
        int64_t steps = count_source_steps(all, i), step_count = HR_MIN(remaining_count, steps);
        c->scratch_counts[i] = c->epoch * steps + step_count;
        remaining_count -= step_count;
    }
}

static void seek_source(cursor *c, size_t source_index, int64_t step)
{
    const sources *all = c->all;
    const int64_t step_count = HR_MAX(1, count_source_steps(all, source_index));
    source_cursor *moved = &c->sources[source_index];
    moved->epoch = step / step_count;
    if (count_buckets(&all->items[source_index]) > 1) {
        for (int64_t i = 0; i < step % step_count; i++)
            take_source_step(c, source_index);
        return;
    }
    const bucket b = get_bucket(all, source_index, 0);
    moved->positions[0] = get_batch_offset(all, b.batch_size, b.length,
                                           step % step_count * all->context.settings.world_size);
}

void cursor_seek(cursor *c, int64_t step)
{
    const sources *all = c->all;
    const int64_t epoch_step_count = HR_MAX(1, count_epoch_steps(all));
    c->step = step;
    c->epoch = step / epoch_step_count;
    c->position = step % epoch_step_count * get_step_size(all);
    memset(c->sources, 0, all->count * sizeof *c->sources);
    if (mixes_samples(all)) {
        skip_mixed_samples(c, 0, get_mix_position(all, step));
        return;
    }
    count_steps_by_source(c, step % epoch_step_count);
    for (size_t i = 0; i < all->count; i++)
        seek_source(c, i, c->scratch_counts[i]);
}
