/* Hashes and the seed are strings, which no JSON reader rounds. */
#include "order/state.h"

#include "base/text.h"
#include "source/sample_counts.h"

constexpr int STATE_VERSION = 2;

/* Far beyond any run, and far enough from overflow. */
constexpr int64_t STATE_NUMBER_LIMIT = INT64_C(1) << 60;
constexpr int64_t MAX_RUN_LENGTH = INT32_MAX;
constexpr int64_t MAX_WINDOW_RUNS = 1 << 16;

static const char *const shuffle_names[] = {"full", "blocks", "none"};

typedef struct number_string {
    char text[24];
} number_string;

static number_string format_seed(const sources *all)
{
    number_string out;
    snprintf(out.text, sizeof out.text, "%" PRId64, all->context.settings.seed);
    return out;
}

static number_string format_hash(uint64_t hash)
{
    number_string out;
    snprintf(out.text, sizeof out.text, "%016" PRIx64, hash);
    return out;
}

static const char *get_mode_name(const sources *all)
{
    return all->context.settings.mode == MODE_TRAIN ? "train" : "eval";
}

/* ---- Saving ---- */

static json_t *save_source(const source *s, const source_cursor *from, const sampler *p)
{
    json_t *buckets = count_buckets(s) > 1 ? json_array() : nullptr;
    json_int_t position = 0;
    for (size_t k = 0; k < count_buckets(s); k++) {
        position += from->positions[k];
        if (buckets)
            buckets = json_append(buckets, json_integer(from->positions[k]));
    }
    const run_geometry geometry = p->order.geometry;
    const json_int_t sample_count = source_get_sample_count(s);
    json_t *json = json_pack("{sI,ss,ss,ss,sI,sI,so*}", "samples", sample_count, "data",
                             format_hash(source_compute_fingerprint(s, sample_count)).text,
                             "selection", format_hash(s->selection.fingerprint).text, "shuffle",
                             shuffle_names[p->order.shuffle], "epoch", (json_int_t)from->epoch,
                             "position", position, "buckets", buckets);
    if (p->order.shuffle == SHUFFLE_BLOCKS)
        json = json_with(json_with(json, "run_length", json_integer(geometry.run_length)),
                         "window_runs", json_integer(geometry.max_window_runs));
    return from->epoch == p->version_1_epoch ? json_with(json, "version_1_order", json_true())
                                             : json;
}

json_t *state_save(const cursor *c, const sampler *samplers)
{
    json_t *list = json_array();
    for (size_t i = 0; i < c->all->count; i++)
        list = json_append(list, save_source(&c->all->items[i], &c->sources[i], &samplers[i]));
    return json_pack("{si,ss,ss,sI,sI,sI,so}", "version", STATE_VERSION, "mode",
                     get_mode_name(c->all), "seed", format_seed(c->all).text, "epoch",
                     (json_int_t)c->epoch, "position", (json_int_t)c->position, "step",
                     (json_int_t)c->step, "sources", list);
}

/* ---- Restoring ---- */

#define fail_state(err, ...) hr_fail(err, HR_ERR_CONFIG, "the saved state " __VA_ARGS__)

typedef struct saved_source {
    json_int_t samples, epoch, position, run_length, window_runs;
    const char *data, *shuffle, *selection;
    json_t *buckets;
    int has_version_1_order;
    bool has_version_1_position; /* which counts the samples that are not selected too */
    bool has_version_1_count;    /* which leaves out the records that varying filters rejected */
} saved_source;

static bool is_valid_number(json_int_t number)
{
    return number >= 0 && number < STATE_NUMBER_LIMIT;
}

/* Evaluation selects the samples that the state counted, so its position stays exact. Training
 * has other samples now, and continues at the same fraction of its epoch. */
static void migrate_version_1_count(const source *s, saved_source *saved)
{
    const int64_t epoch_length = source_get_epoch_length(s);
    if (!has_varying_record_filter(&s->graph) || saved->samples >= source_get_sample_count(s) ||
        saved->position < 0 || saved->position >= saved->samples ||
        (s->context->settings.mode != MODE_TRAIN && saved->position > 0 &&
         saved->samples != epoch_length))
        return;
    const double scale = (double)epoch_length / (double)saved->samples;
    saved->position = (json_int_t)((double)saved->position * scale);
    saved->has_version_1_count = true;
    saved->has_version_1_position = false;
    saved->has_version_1_order = 0;
}

static hr_status parse_source(json_t *json, json_int_t version, const source *s, const sampler *p,
                              saved_source *saved, hr_error *err)
{
    json_error_t json_error;
    *saved = (saved_source){.selection = ""};
    if (json_unpack_ex(json, &json_error, 0, "{sI,ss,ss,sI,sI,s?s,s?o,s?I,s?I,s?b}", "samples",
                       &saved->samples, "data", &saved->data, "shuffle", &saved->shuffle, "epoch",
                       &saved->epoch, "position", &saved->position, "selection", &saved->selection,
                       "buckets", &saved->buckets, "run_length", &saved->run_length, "window_runs",
                       &saved->window_runs, "version_1_order", &saved->has_version_1_order) != 0)
        return fail_state(err, "is damaged: %s", json_error.text);
    const bool is_blocks = p->order.shuffle == SHUFFLE_BLOCKS &&
                           !strcmp(saved->shuffle, shuffle_names[SHUFFLE_BLOCKS]);
    if (!is_blocks || version == 1) {
        run_geometry geometry =
            is_blocks ? get_version_1_geometry(p->sample_size) : p->default_geometry;
        saved->run_length = geometry.run_length;
        saved->window_runs = geometry.max_window_runs;
    }
    saved->has_version_1_position = version == 1;
    saved->has_version_1_order =
        (saved->has_version_1_order || version == 1) && saved->position > 0;
    if (version == 1)
        migrate_version_1_count(s, saved);
    return HR_OK;
}

static hr_status check_source(const source *s, const sampler *p, const saved_source *saved,
                              hr_error *err)
{
    if (saved->samples != source_get_sample_count(s) && !saved->has_version_1_count)
        return fail_state(err, "is from other data: it had %lld samples, and this has %" PRId64,
                          saved->samples, source_get_sample_count(s));
    if (strcmp(saved->data, format_hash(source_compute_fingerprint(s, saved->samples)).text) != 0)
        return fail_state(err, "is from other data: as many samples, but other content");
    if (saved->run_length < 1 || saved->run_length > MAX_RUN_LENGTH || saved->window_runs < 1 ||
        saved->window_runs > MAX_WINDOW_RUNS)
        return fail_state(err, "is damaged: run_length or window_runs is out of range");
    if (saved->position <= 0)
        return HR_OK;
    const bool is_plain_subset = !s->selection.aliases && count_buckets(s) == 1;
    if (((saved->has_version_1_order || saved->has_version_1_count) && !is_plain_subset) ||
        (!saved->has_version_1_position && !saved->has_version_1_count &&
         strcmp(saved->selection, format_hash(s->selection.fingerprint).text) != 0))
        return fail_state(err, "is from within an epoch of other samples; `split`, `indices`, "
                               "`weights`, `buckets` and filters may change only between epochs");
    if (strcmp(saved->shuffle, shuffle_names[p->order.shuffle]) != 0)
        return fail_state(err, "is from within an epoch with `shuffle: %s`", saved->shuffle);
    return HR_OK;
}

static hr_status read_positions(cursor *c, size_t i, const sampler *p, const saved_source *saved,
                                hr_error *err)
{
    const sources *all = c->all;
    const size_t bucket_count = count_buckets(&all->items[i]);
    const bool is_epoch_consistent = samples_sources_randomly(all) || saved->epoch == c->epoch ||
                                     (i + 1 < all->count && saved->epoch == c->epoch + 1);
    bool is_valid =
        is_valid_number(saved->epoch) && is_epoch_consistent && saved->position >= 0 &&
        saved->position < (saved->has_version_1_position ? saved->samples
                                                         : source_get_epoch_length(&all->items[i]));
    source_cursor *restored = &c->sources[i];
    *restored = (source_cursor){saved->epoch, {saved->position}};
    for (size_t k = 0; bucket_count > 1 && saved->position > 0 && k < bucket_count; k++) {
        const json_t *position = json_array_get(saved->buckets, k);
        restored->positions[k] = json_integer_value(position);
        is_valid &= json_is_integer(position) && restored->positions[k] >= 0 &&
                    restored->positions[k] <= get_bucket(all, i, k).length;
    }
    if (!is_valid)
        return fail_state(err, "is damaged: its position is not in the data");
    if (saved->has_version_1_position && p->order.shuffle == SHUFFLE_NONE)
        restored->positions[0] = sampler_convert_version_1_position(p, saved->position);
    /* A state that was saved with this step size resumes wherever it is, even in a last step that
     * has too few samples for all ranks. */
    if (c->position == c->step % HR_MAX(1, count_epoch_steps(all)) * get_step_size(all))
        return HR_OK;
    for (size_t k = 0; k < bucket_count; k++) {
        const bucket b = get_bucket(all, i, k);
        HR_TRY(check_nonempty_batches(all, b.batch_size, b.length - restored->positions[k], err),
               err, "the rest of the saved state's epoch");
    }
    return HR_OK;
}

static hr_status restore_sampler(source_cursor *restored, sampler *p, const saved_source *saved,
                                 hr_error *err)
{
    /* Version 1 had the same order, except over a selection or for refills within blocks. */
    const bool keeps_order = saved->has_version_1_order && p->order.shuffle != SHUFFLE_NONE &&
                             (p->selection->samples || p->order.shuffle == SHUFFLE_BLOCKS);
    HR_PASS(sampler_set_runs(p, (run_geometry){saved->run_length, saved->window_runs}, err));
    HR_PASS(sampler_set_version_1_epoch(p, keeps_order ? saved->epoch : -1, err));
    if (keeps_order && saved->has_version_1_position)
        restored->positions[0] = sampler_convert_version_1_position(p, saved->position);
    return HR_OK;
}

static hr_status restore_json(cursor *c, sampler *samplers, json_t *json, hr_error *err)
{
    json_int_t version, epoch, position, step;
    const char *mode, *seed;
    json_t *list;
    json_error_t json_error;
    if (json_unpack(json, "{sI}", "version", &version) != 0)
        return fail_state(err, "is not a loader's: it has no version");
    if (version < 1 || version > STATE_VERSION)
        return fail_state(err, "has version %lld, but this headrace reads up to %d", version,
                          STATE_VERSION);
    if (json_unpack_ex(json, &json_error, 0, "{ss,ss,sI,sI,sI,so}", "mode", &mode, "seed", &seed,
                       "epoch", &epoch, "position", &position, "step", &step, "sources",
                       &list) != 0)
        return fail_state(err, "is damaged: %s", json_error.text);
    if (!is_valid_number(epoch) || !is_valid_number(position) || !is_valid_number(step))
        return fail_state(err, "is damaged: a number is out of range");
    if (strcmp(mode, get_mode_name(c->all)) != 0)
        return fail_state(err, "is from mode %s", mode);
    if (strcmp(seed, format_seed(c->all).text) != 0)
        return fail_state(err, "is from seed %s, not %s", seed, format_seed(c->all).text);
    if (json_array_size(list) != c->all->count)
        return fail_state(err, "is from other data: it had %zu sources, and this has %zu",
                          json_array_size(list), c->all->count);
    c->epoch = epoch;
    c->position = position;
    c->step = step;
    saved_source saved;
    for (size_t i = 0; i < c->all->count; i++) {
        HR_PASS(parse_source(json_array_get(list, i), version, &c->all->items[i], &samplers[i],
                             &saved, err));
        HR_PASS(check_source(&c->all->items[i], &samplers[i], &saved, err));
        HR_PASS(read_positions(c, i, &samplers[i], &saved, err));
    }
    for (size_t i = 0; i < c->all->count; i++) {
        HR_PASS(parse_source(json_array_get(list, i), version, &c->all->items[i], &samplers[i],
                             &saved, err));
        HR_PASS(restore_sampler(&c->sources[i], &samplers[i], &saved, err));
    }
    return HR_OK;
}

hr_status state_restore(cursor *c, sampler *samplers, const char *text, hr_error *err)
{
    json_error_t json_error;
    json_auto_t *json = json_loads(text, JSON_REJECT_DUPLICATES, &json_error);
    if (!json)
        return fail_state(err, "is not JSON: %s", json_error.text);
    return restore_json(c, samplers, json, err);
}
