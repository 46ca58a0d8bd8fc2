/* The pipeline `tfds`: a prepared dataset's splits, with the features that its metadata declares.
 */
#include "../names.h"
#include "../pipelines.h"
#include "tfds.h"

#include <fnmatch.h>
#include <stdlib.h>

typedef struct {
    int64_t history, horizon;
    const char *steps;
    hr_texts past, future;
} windows;

static const hr_param windows_params[] = {
    HR_PARAM(windows, history, nullptr,
             "Steps of `past`, up to the sample's own. 1 if only `horizon` is set.", .min = 1,
             .max = 1 << 16),
    HR_PARAM(windows, horizon, nullptr,
             "Steps of `future`, from the sample's own. 1 if only `history` is set.", .min = 1,
             .max = 1 << 16),
    HR_PARAM(windows, steps, "steps", "The sequence of an episode's steps."),
    HR_PARAM(windows, past, nullptr,
             "Features with a history. By default the steps' `observation`."),
    HR_PARAM(windows, future, nullptr, "Features with a horizon. By default the steps' `action`."),
};

typedef struct {
    const char *name;
    hr_texts split, keep, masks;
    bool schema, decode;
    const char *dct;
    windows windows;
    int64_t batch_duplicates;

    const char *directory;
    tfds_schema features;
} tfds;

static const hr_param tfds_params[] = {
    HR_PARAM(
        tfds, name, nullptr,
        "name[/config][:version], within `files`, or else $TFDS_DATA_DIR or ~/tensorflow_datasets. "
        "Without it, `files` is the dataset's directory."),
    HR_PARAM(tfds, split, nullptr,
             "A split, as in train[:80%]+test, or a list of them. By default train; in evaluation "
             "validation, or else test."),
    HR_PARAM(tfds, keep, nullptr,
             "Features to read: names, groups such as `objects`, or patterns. By default all."),
    HR_PARAM(tfds, masks, nullptr,
             "Images that are masks, which follow their image's geometry. By default each "
             "LabeledImage, and names with a word such as mask, segmentation or depth."),
    HR_PARAM(tfds, decode, "true", "Decode images and videos. If false, they stay bytes."),
    HR_PARAM(tfds, dct, "accurate", "JPEG's inverse DCT: Pillow's, or TensorFlow's default.",
             .choices = "accurate|fast"),
    HR_PARAM_GROUP(tfds, windows, windows_params, nullptr,
                   "With `history` or `horizon`, each step of an episode is a sample."),
    HR_PARAM(tfds, batch_duplicates, "1",
             "In training, rows made from each decoded sample, each with its own random values.",
             .min = 1, .max = 1024),
    HR_PARAM(tfds, schema, "true",
             "If false, only selects the split's records, and the config gives the `features`."),
};

/* ---- Selecting leaves ---- */

static bool matches_pattern(const char *key, const char *pattern)
{
    size_t length = strlen(pattern);
    return (strncmp(key, pattern, length) == 0 && (!key[length] || key[length] == '/')) ||
           fnmatch(pattern, key, FNM_LEADING_DIR) == 0;
}

static bool matches_any_pattern(const char *key, hr_texts patterns)
{
    for (size_t i = 0; i < patterns.count; i++)
        if (matches_pattern(key, patterns.items[i]))
            return true;
    return false;
}

static hr_status require_matches(const tfds_schema *s, const char *param, hr_texts patterns,
                                 hr_error *err)
{
    for (size_t p = 0; p < patterns.count; p++) {
        size_t i = 0;
        while (i < s->count && !matches_pattern(s->leaves[i].key, patterns.items[p]))
            i++;
        if (i < s->count)
            continue;
        hr_error_set(err, "%s: \"%s\" matches none of the features", param, patterns.items[p]);
        for (i = 0; i < s->count; i++)
            hr_error_append(err, "%s %s", i ? "," : "", s->leaves[i].key);
        return HR_ERR_CONFIG;
    }
    return HR_OK;
}

static hr_status select_masks(const tfds *self, hr_error *err)
{
    const tfds_schema *s = &self->features;
    HR_PASS(require_matches(s, "masks", self->masks, err));
    for (tfds_leaf *leaf = s->leaves; leaf < s->leaves + s->count; leaf++)
        leaf->is_mask = leaf->kind == LEAF_IMAGE &&
                        (self->masks.count ? matches_any_pattern(leaf->key, self->masks)
                                           : leaf->is_mask || has_mask_name(leaf));
    return HR_OK;
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(((const tfds_leaf *)a)->key, ((const tfds_leaf *)b)->key);
}

static hr_status select_leaves(tfds *self, hr_recipe *recipe, hr_error *err)
{
    tfds_schema *s = &self->features;
    qsort(s->leaves, s->count, sizeof *s->leaves, compare_keys);
    HR_PASS(require_matches(s, "keep", self->keep, err));
    hr_feature *named = recipe->alloc(recipe, (s->count + 1) * sizeof *named);
    HR_NEED(named, err);
    size_t kept_count = 0;
    for (size_t i = 0; i < s->count; i++)
        if (!self->keep.count || matches_any_pattern(s->leaves[i].key, self->keep)) {
            named[kept_count] = (hr_feature){s->leaves[i].key, .shape = HR_DIMS(-1)};
            s->leaves[kept_count++] = s->leaves[i];
        }
    s->count = kept_count;
    HR_PASS(assign_field_names(recipe, named, kept_count, err));
    for (size_t i = 0; i < kept_count; i++) {
        s->leaves[i].name = named[i].name;
        s->leaves[i].sequence_rank = s->leaves[i].outer.rank;
    }
    return HR_OK;
}

/* ---- Episodes ---- */

static hr_status add_windows(tfds *self, hr_recipe *recipe, hr_error *err)
{
    windows options = self->windows;
    tfds_schema *s = &self->features;
    if (options.history == HR_UNSET && options.horizon == HR_UNSET)
        return options.past.count || options.future.count
                   ? hr_fail(err, HR_ERR_CONFIG, "windows: needs `history` or `horizon`")
                   : HR_OK;
    HR_PASS(require_matches(s, "windows.steps", (hr_texts){&options.steps, 1}, err));
    HR_PASS(require_matches(s, "windows.past", options.past, err));
    HR_PASS(require_matches(s, "windows.future", options.future, err));
    const char *observation = recipe->format(recipe, "%s/observation", options.steps);
    const char *action = recipe->format(recipe, "%s/action", options.steps);
    HR_NEED(observation && action, err);

    enum { ALL, PAST, FUTURE, LIST_COUNT };
    const hr_texts patterns[LIST_COUNT] = {
        {&options.steps, 1},
        options.past.count ? options.past : (hr_texts){&observation, 1},
        options.future.count ? options.future : (hr_texts){&action, 1}};
    hr_texts fields[LIST_COUNT] = {};
    for (size_t list = 0; list < LIST_COUNT; list++) {
        const char **names = recipe->alloc(recipe, s->count * HR_MAX_RANK * sizeof *names);
        HR_NEED(fields[list].items = names, err);
        for (tfds_leaf *leaf = s->leaves; leaf < s->leaves + s->count; leaf++)
            if (matches_any_pattern(leaf->key, patterns[list]) &&
                (leaf->outer.rank || list != ALL)) {
                HR_PASS(leaf_list_fields(recipe, leaf, names, &fields[list].count, err));
                leaf->sequence_rank += list == ALL ? -1 : 1;
            }
    }
    if (fields[ALL].count == 0)
        return hr_fail(err, HR_ERR_CONFIG, "windows.steps: \"%s\" is not a sequence",
                       options.steps);
    if ((options.history > 1 && !fields[PAST].count) ||
        (options.horizon > 1 && !fields[FUTURE].count))
        return hr_fail(
            err, HR_ERR_CONFIG,
            "windows: %s and %s are not both among the features; set `past` and `future`",
            observation, action);
    HR_STAGE(recipe, "window", HR_ARG("field", fields[ALL]), HR_ARG("past", fields[PAST]),
             HR_ARG("future", fields[FUTURE]), HR_ARG("history", options.history),
             HR_ARG("horizon", options.horizon));
    return HR_OK;
}

/* ---- The pipeline ---- */

static hr_status add_leaves(tfds *self, hr_recipe *recipe, hr_error *err)
{
    const tfds_schema *s = &self->features;
    HR_PASS(select_masks(self, err));
    HR_PASS(select_leaves(self, recipe, err));
    for (size_t i = 0; i < s->count; i++)
        HR_PASS(leaf_add_features(recipe, &s->leaves[i], err));
    HR_PASS(add_windows(self, recipe, err));
    for (size_t i = 0; i < s->count; i++) {
        HR_PASS(leaf_add_decoding(recipe, &s->leaves[i], self->decode ? self->dct : nullptr, err));
        HR_PASS(leaf_add_classes(recipe, &s->leaves[i], self->directory, err));
    }
    if (self->decode)
        attach_to_images(s, recipe);
    return HR_OK;
}

static hr_status add_schema(tfds *self, hr_recipe *recipe, hr_error *err)
{
    json_t *features;
    HR_PASS(tfds_read_json(recipe, self->directory, "features.json", &features, err));
    if (!features && (self->keep.count || self->windows.history != HR_UNSET ||
                      self->windows.horizon != HR_UNSET))
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: has no features.json, which `keep` and `windows` need; give `features` "
                       "and `stages`",
                       self->directory);
    if (!features)
        return recipe->include(recipe, "tfrecord", nullptr, err);
    hr_status status = tfds_read_schema(recipe, features, &self->features, err);
    json_decref(features);
    HR_TRY(status, err, "%s/features.json", self->directory);
    return add_leaves(self, recipe, err);
}

static const char *get_default_data_directory(hr_recipe *recipe)
{
    const char *directory = getenv("TFDS_DATA_DIR"), *home = getenv("HOME");
    return directory && *directory
               ? directory
               : recipe->format(recipe, "%s/tensorflow_datasets", home ? home : "");
}

static hr_status build_tfds_pipeline(void *state, hr_recipe *recipe, hr_error *err)
{
    tfds *self = state;
    if (recipe->files.count > 1)
        return hr_fail(
            err, HR_ERR_CONFIG,
            "files: must be the dataset's directory, not %zu paths; `split` chooses the shards",
            recipe->files.count);
    if (recipe->files.count == 0 && !self->name)
        return HR_OK;
    const char *root =
        recipe->files.count ? recipe->files.items[0] : get_default_data_directory(recipe);
    HR_NEED(root, err);
    HR_PASS(tfds_find_directory(recipe, root, self->name, &self->directory, err));

    json_t *info;
    HR_PASS(tfds_read_json(recipe, self->directory, "dataset_info.json", &info, err));
    hr_status status = tfds_add_splits(recipe, self->directory, info, self->split, err);
    json_decref(info);
    HR_PASS(status);
    if (self->schema)
        HR_PASS(add_schema(self, recipe, err));
    if (recipe->training && self->batch_duplicates > 1)
        HR_STAGE(recipe, "duplicate", HR_ARG("copies", self->batch_duplicates));
    recipe->mark_insertion_point(recipe);
    return HR_OK;
}

const hr_pipeline tfds_pipeline = {
    .struct_size = sizeof(hr_pipeline),
    .name = "tfds",
    .help = "A dataset that TensorFlow Datasets has prepared, with its splits and features.",
    .self_size = sizeof(tfds),
    .params = HR_PARAMS(tfds_params),
    .build = build_tfds_pipeline,
};
