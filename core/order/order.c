#include "order/order.h"

#include "base/hash.h"
#include "base/system.h"

constexpr int64_t UNIFORM_REFILL_COUNT = 256;

/* A Feistel network on the next power of two, applied again until the result is in range. Halves
 * of a few bits would reach too few permutations, so small ranges use a larger network. */
constexpr int ROUND_PAIRS = 3;
constexpr int MIN_BITS = 8;

int64_t permute(uint64_t key, int64_t count, int64_t index)
{
    int bits = 64 - __builtin_clzll((uint64_t)(count - 1) | 1 << (MIN_BITS - 1));
    int low_bits = bits / 2;
    uint64_t low_mask = (UINT64_C(1) << low_bits) - 1,
             high_mask = (UINT64_C(1) << (bits - low_bits)) - 1;
    uint64_t value = (uint64_t)index;
    do {
        uint64_t low = value & low_mask, high = value >> low_bits;
        for (uint64_t pair = 0; pair < ROUND_PAIRS; pair++) {
            high = (high + hash_mix(key ^ (low << 8 | 2 * pair))) & high_mask;
            low = (low + hash_mix(key ^ (high << 8 | (2 * pair + 1)))) & low_mask;
        }
        value = high << low_bits | low;
    } while (value >= (uint64_t)count);
    return (int64_t)value;
}

run_geometry get_version_1_geometry(int64_t sample_size)
{
    return (run_geometry){HR_MAX(1, (1 << 20) / sample_size), 64};
}

/* Windows are of about equal size, so that the last mixes as well as the others. */
int64_t get_window_runs(run_geometry geometry, int64_t run_count)
{
    return divide_up(run_count, divide_up(run_count, geometry.max_window_runs));
}

order order_make(hr_choice shuffle, uint64_t key, int64_t samples, run_geometry geometry)
{
    int64_t run_count = HR_MAX(1, divide_up(samples, geometry.run_length));
    return (order){shuffle, key, samples, geometry, get_window_runs(geometry, run_count)};
}

/* The runs in an epoch's order. The last run of the data is short by `missing` samples, and is
 * at `short_slot`; the complete runs are permuted around it. */
typedef struct run_layout {
    uint64_t key;
    int64_t runs, short_slot, missing;
} run_layout;

static uint64_t get_epoch_key(const order *o, int64_t epoch)
{
    return hash_number(o->key, (uint64_t)epoch);
}

static run_layout make_run_layout(const order *o, uint64_t key)
{
    int64_t runs = divide_up(o->samples, o->geometry.run_length);
    return (run_layout){key, runs, (int64_t)(hash_mix(key) % (uint64_t)runs),
                        runs * o->geometry.run_length - o->samples};
}

static sample_range get_run_range(const order *o, const run_layout *l, int64_t slot)
{
    if (slot == l->short_slot)
        return (sample_range){(l->runs - 1) * o->geometry.run_length,
                              o->geometry.run_length - l->missing};
    int64_t run = permute(l->key, l->runs - 1, slot - (slot > l->short_slot));
    return (sample_range){run * o->geometry.run_length, o->geometry.run_length};
}

static int64_t get_slot_start(const order *o, const run_layout *l, int64_t slot)
{
    slot = HR_MIN(slot, l->runs);
    return slot * o->geometry.run_length - (slot > l->short_slot ? l->missing : 0);
}

static int64_t find_slot(const order *o, const run_layout *l, int64_t index)
{
    return (index + (index >= get_slot_start(o, l, l->short_slot + 1) ? l->missing : 0)) /
           o->geometry.run_length;
}

/* Returns the sample at `position` or, given `random_value`, a random sample of its window. */
static order_position locate_block_sample(const order *o, int64_t epoch, int64_t position,
                                          const uint64_t *random_value)
{
    run_layout l = make_run_layout(o, get_epoch_key(o, epoch));
    int64_t window = find_slot(o, &l, position) / o->window_runs;
    int64_t start = get_slot_start(o, &l, window * o->window_runs);
    int64_t size = HR_MAX(1, get_slot_start(o, &l, (window + 1) * o->window_runs) - start);
    int64_t index = start + (random_value ? (int64_t)(*random_value % (uint64_t)size)
                                          : permute(hash_number(l.key, (uint64_t)window), size,
                                                    position - start));
    int64_t slot = find_slot(o, &l, index);
    return (order_position){get_run_range(o, &l, slot).first + index - get_slot_start(o, &l, slot),
                            window, slot - window * o->window_runs};
}

order_position order_get_position(const order *o, int64_t epoch, int64_t position)
{
    if (o->shuffle == SHUFFLE_BLOCKS)
        return locate_block_sample(o, epoch, position, nullptr);
    bool shuffled = o->shuffle == SHUFFLE_FULL;
    return (order_position){
        shuffled ? permute(get_epoch_key(o, epoch), o->samples, position) : position, -1};
}

order_refill order_get_refill(const order *o, int64_t epoch, int64_t position, int64_t attempt,
                              bool stays_in_window)
{
    uint64_t key = hash_number(~get_epoch_key(o, epoch), (uint64_t)position);
    int64_t index = attempt - 1 - (o->shuffle == SHUFFLE_FULL ? 0 : UNIFORM_REFILL_COUNT);
    if (index >= o->samples)
        return (order_refill){{-1}};
    if (o->shuffle == SHUFFLE_FULL)
        return (order_refill){{permute(key, o->samples, index), -1}};
    if (index < 0) {
        uint64_t random_value = hash_number(key, (uint64_t)attempt);
        order_position uniform_sample = {(int64_t)(random_value % (uint64_t)o->samples), -1};
        return (order_refill){stays_in_window && o->shuffle == SHUFFLE_BLOCKS
                                  ? locate_block_sample(o, epoch, position, &random_value)
                                  : uniform_sample,
                              true};
    }
    run_layout l = make_run_layout(o, key);
    int64_t slot = find_slot(o, &l, index);
    sample_range run = get_run_range(o, &l, slot);
    return (order_refill){
        {run.first + permute(key, run.count, index - get_slot_start(o, &l, slot)), -1}, false, run};
}

int64_t order_count_runs(const order *o, int64_t window)
{
    return HR_MIN(o->window_runs,
                  divide_up(o->samples, o->geometry.run_length) - window * o->window_runs);
}

sample_range order_get_run(const order *o, int64_t epoch, int64_t window, int64_t run)
{
    run_layout l = make_run_layout(o, get_epoch_key(o, epoch));
    return get_run_range(o, &l, window * o->window_runs + run);
}
