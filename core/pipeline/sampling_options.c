#include "pipeline/sampling_options.h"

#include "base/text.h"
#include "pipeline/number_array.h"

/* ---- split ---- */

static const hr_param holdout_table[] = {
    HR_PARAM(split_options, holdout, nullptr, "The fraction of the records to hold out.", .min = 0,
             .max = 1, .flags = HR_REQUIRED),
    HR_PARAM(split_options, part, nullptr, "The side to read. Default: holdout in evaluation.",
             .choices = "train|holdout"),
    HR_PARAM(split_options, seed, "0", "Decides which records are held out."),
    HR_PARAM(split_options, stratify, nullptr, "A field whose classes are split one by one."),
};

static void skip_spaces(const char **text)
{
    *text += strspn(*text, " ");
}

static bool skip_token(const char **text, const char *token)
{
    skip_spaces(text);
    bool is_present = strncmp(*text, token, strlen(token)) == 0;
    *text += is_present ? strlen(token) : 0;
    return is_present;
}

static bool parse_bound(const char **text, slice_bound *bound)
{
    char digits[32];
    skip_spaces(text);
    size_t length = strspn(*text, "-0123456789._");
    if (length == 0)
        return true;
    snprintf(digits, sizeof digits, "%.*s", (int)HR_MIN(length, sizeof digits - 1), *text);
    *text += length;
    bound->unit = skip_token(text, "%")       ? BOUND_PERCENT
                  : skip_token(text, "shard") ? BOUND_SHARDS
                                              : BOUND_RECORDS;
    return length < sizeof digits && text_to_float64(digits, &bound->value) &&
           (bound->unit == BOUND_PERCENT ? fabs(bound->value) <= 100
                                         : bound->value == trunc(bound->value));
}

static hr_status parse_slices(arena *a, const hr_node *node, split_options *split, hr_error *err)
{
    const char *text = split->text;
    skip_spaces(&text);
    if (*text != '[')
        return node_fail(node, err,
                         "split: \"%.200s\" is not a slice such as '[:90%%]'; a named split is a "
                         "parameter of the pipeline, so put it in `params`, as in params: {split: "
                         "...}",
                         text);
    bool is_valid;
    do {
        split_slice slice = {};
        is_valid = skip_token(&text, "[") && parse_bound(&text, &slice.start) &&
                   skip_token(&text, ":") && parse_bound(&text, &slice.end) &&
                   skip_token(&text, "]");
        LIST_PUSH(a, split->slices, slice, err);
    } while (is_valid && skip_token(&text, "+"));
    if (is_valid && !*text)
        return HR_OK;
    return node_fail(node, err,
                     "split: \"%.200s\" is invalid; expected slices such as '[:90%%]', "
                     "'[-1000:]' or '[:10%%]+[20%%:]', with percentages up to 100",
                     split->text);
}

static hr_status read_split(arena *a, const hr_node *node, bool is_training, split_options *split,
                            hr_error *err)
{
    if (node->kind == HR_NODE_MAP) {
        HR_PASS(params_fill(a, (hr_params)HR_PARAMS(holdout_table), node, split, "split", err));
        if (split->part < 0)
            split->part = is_training ? PART_TRAIN : PART_HOLDOUT;
        return HR_OK;
    }
    if (node->kind == HR_NODE_TEXT)
        split->text = node->text;
    else if (node->count == 1 && node->items[0].kind == HR_NODE_TEXT) /* YAML took the brackets */
        HR_NEED(split->text = arena_format(a, "[%s]", node->items[0].text), err);
    else
        return node_fail(node, err,
                         "split: expected a slice in quotes, such as '[:90%%]', or {holdout: 0.1}");
    return parse_slices(a, node, split, err);
}

/* ---- buckets ---- */

static const hr_param bucket_table[] = {
    HR_PARAM(bucket_options, by, nullptr, "length, aspect or value",
             .choices = "length|aspect|value", .flags = HR_REQUIRED),
    HR_PARAM(bucket_options, field, nullptr, "The field that decides a sample's bucket.",
             .flags = HR_REQUIRED),
    HR_PARAM(bucket_options, boundaries, nullptr, "The largest length or value of each bucket.",
             .min = 0, .max = INT32_MAX, .min_count = 1, .max_count = MAX_BUCKETS),
    HR_PARAM(bucket_options, sizes, nullptr, "The [height, width] of each aspect bucket."),
    HR_PARAM(bucket_options, batch_sizes, nullptr, "The batch size of each bucket.", .min = 1,
             .max = MAX_BATCH_SIZE, .min_count = 1, .max_count = MAX_BUCKETS),
    HR_PARAM(bucket_options, max_tokens, nullptr, "Limits a batch's rows times its boundary.",
             .min = 1, .max = INFINITY),
};

static bool parse_side(const hr_node *node, int64_t *side)
{
    return node->text && text_to_int(node->text, side) && *side >= 1 && *side <= 1 << 16;
}

static hr_status read_sizes(const hr_node *node, bucket_options *buckets, hr_error *err)
{
    const hr_node *sizes = buckets->sizes;
    bool is_valid =
        sizes && sizes->kind == HR_NODE_LIST && sizes->count >= 1 && sizes->count <= MAX_BUCKETS;
    for (size_t i = 0; is_valid && i < sizes->count; i++) {
        const hr_node *size = &sizes->items[i];
        is_valid = size->kind == HR_NODE_LIST && size->count == 2 &&
                   parse_side(&size->items[0], &buckets->heights[i]) &&
                   parse_side(&size->items[1], &buckets->widths[i]);
    }
    if (!is_valid)
        return node_fail(node, err,
                         "buckets: `by: aspect` needs `sizes`, a list of up to %zu [height, width] "
                         "pairs with sides from 1 to 65536",
                         MAX_BUCKETS);
    buckets->size_count = sizes->count;
    return HR_OK;
}

static hr_status read_buckets(arena *a, const hr_node *node, bucket_options *buckets, hr_error *err)
{
    HR_PASS(params_fill(a, (hr_params)HR_PARAMS(bucket_table), node, buckets, "buckets", err));
    const hr_ints boundaries = buckets->boundaries;
    const bool has_budget = buckets->max_tokens != HR_UNSET;
    if (buckets->by == BUCKET_BY_ASPECT ? boundaries.count || has_budget : !!buckets->sizes)
        return node_fail(node, err,
                         "buckets: `sizes` belongs to `by: aspect`, and `boundaries` and "
                         "`max_tokens` to the other kinds");
    if (buckets->by == BUCKET_BY_ASPECT)
        HR_PASS(read_sizes(node, buckets, err));
    for (size_t i = 0; i < boundaries.count; i++) {
        if (i > 0 && boundaries.items[i] <= boundaries.items[i - 1])
            return node_fail(node, err,
                             "buckets: boundaries must increase, but %" PRId64 " follows %" PRId64,
                             boundaries.items[i], boundaries.items[i - 1]);
        if (has_budget && boundaries.items[i] > buckets->max_tokens)
            return node_fail(node, err,
                             "buckets: the boundary %" PRId64 " exceeds max_tokens=%" PRId64,
                             boundaries.items[i], buckets->max_tokens);
    }
    const size_t bucket_count = boundaries.count + buckets->size_count;
    if (buckets->batch_sizes.count && (has_budget || buckets->batch_sizes.count != bucket_count))
        return node_fail(node, err,
                         "buckets: `batch_sizes` needs one value for each of the %zu `boundaries` "
                         "or `sizes`, and excludes `max_tokens`",
                         bucket_count);
    return HR_OK;
}

hr_status sampling_options_read(arena *a, const hr_config *config, const settings *all,
                                const source_settings *source, sampling_options *out, hr_error *err)
{
    const bool is_training = all->mode == MODE_TRAIN;
    if (source->split)
        HR_PASS(read_split(a, source->split, is_training, &out->split, err));
    if (source->buckets && all->mix && all->mix_unit == MIX_UNIT_SAMPLE)
        return node_fail(source->buckets, err,
                         "buckets: cannot be combined with `mix_unit: sample`; use `mix_unit: "
                         "batch`");
    if (source->buckets)
        HR_PASS(read_buckets(a, source->buckets, &out->buckets, err));
    if (source->weights && source->balance)
        return node_fail(source->weights, err, "weights: give either `weights` or `balance`");
    if (!is_training)
        return HR_OK;
    out->balance = source->balance;
    if (source->weights && is_number_array(config, source->weights))
        out->weight_array = source->weights;
    else if (source->weights)
        out->weight_field = source->weights->text;
    return HR_OK;
}
