#include "suggest.h"

#include <headrace/text.h>

#include <unistd.h>

/* A web address's password and query may be secrets. */
static json_t *strip_url_secrets(const char *url, hr_worker *worker)
{
    const char *root = strstr(url, "://") + 3, *at = memrchr(root, '@', strcspn(root, "/?")),
               *host = at ? at + 1 : root;
    const char *bare = hr_format(worker, "%.*s%.*s", (int)(root - url), url,
                                 (int)strcspn(host, strncasecmp(url, "http", 4) ? "" : "?"), host);
    return bare ? name_to_json(bare) : nullptr;
}

/* A config's paths are relative to wherever it is saved, so these are made absolute. */
static json_t *make_absolute_path(const char *path, hr_worker *worker)
{
    if (*path == '/')
        return name_to_json(path);
    if (strstr(path, "://"))
        return strip_url_secrets(path, worker);
    char *working_directory = getcwd(nullptr, 0);
    const char *absolute_path =
        working_directory ? hr_format(worker, "%s/%s", working_directory, path) : nullptr;
    free(working_directory);
    return absolute_path ? name_to_json(absolute_path) : nullptr;
}

/* A key that some records lack gets a varying shape, since any default would be invented data. */
static json_t *make_feature(const key_statistics *key, int64_t examples)
{
    bool is_in_all_records = key->records == examples;
    bool fixed = key->values.low == key->values.high && key->values.low > 0 &&
                 (is_in_all_records || key->sequence);
    json_t *shape = fixed && key->values.low == 1
                        ? nullptr
                        : json_pack("[I]", (json_int_t)(fixed ? key->values.low : -1));
    return json_pack("{ss so* so* so* ss*}", "type", hr_dtype_name(get_key_dtype(key)), "shape",
                     shape, "sequence", key->sequence ? json_true() : nullptr, "optional",
                     key->sequence && fixed && !is_in_all_records ? json_true() : nullptr, "name",
                     strcmp(key->key, "record") == 0 ? "stored_record" : nullptr);
}

/* Whether each record holds one image, or a clip of them. */
static bool can_decode_images(const key_statistics *key, int64_t examples)
{
    if (key->images == 0 || key->images != key->strings || key->records != examples)
        return false;
    bool single = key->values.low == 1 && key->values.high == 1;
    bool one_size = key->widths.low == key->widths.high && key->heights.low == key->heights.high;
    return key->sequence ? single && one_size && key->steps.low > 0
                         : single || (one_size && key->values.low > 0);
}

static bool are_all_tensors(const tensor_statistics *tensors, int64_t string_count)
{
    return tensors->count > 0 && tensors->count == string_count && tensors->dtype != HR_ANY;
}

/* The tensors of one record must have one shape, and a feature list must need no padding. */
static bool can_decode_tensors(const key_statistics *key)
{
    bool has_one_shape = hr_shape_count(&key->tensors.shape) >= 0;
    return are_all_tensors(&key->tensors, key->strings) &&
           (key->sequence ? has_one_shape && key->values.low == key->values.high
                          : has_one_shape || key->values.high == 1);
}

static json_t *make_decode_tensor_stage(const char *field, const tensor_statistics *tensors)
{
    return json_pack("{s{ss ss so}}", "decode_tensor", "field", field, "dtype",
                     hr_dtype_name(tensors->dtype), "shape", shape_to_json(&tensors->shape));
}

static const char *get_omission_reason(const key_statistics *key, json_t *features)
{
    json_auto_t *utf8 = json_string(key->key);
    if (!utf8 || !*key->key)
        return "a config cannot spell it";
    if (get_key_dtype(key) == HR_ANY)
        return key->types ? "its type differs between records" : "it never has a value";
    return json_object_get(features, key->key) ? "it is in the context and in the lists" : nullptr;
}

json_t *suggest_config(const inferred_schema *schema, hr_texts files, hr_call *call)
{
    json_auto_t *paths = json_array(), *features = json_object(), *stages = json_array();
    bool complete = true;
    for (size_t i = 0; i < files.count; i++)
        complete &=
            json_array_append_new(paths, make_absolute_path(files.items[i], call->worker)) == 0;

    for (size_t i = 0; i < schema->key_count; i++) {
        const key_statistics *key = &schema->keys[i];
        const char *reason = get_omission_reason(key, features);
        if (reason) {
            call->note(call, "the config leaves out \"%s\": %s", key->key, reason);
            continue;
        }
        complete &=
            json_object_set_new(features, key->key, make_feature(key, schema->examples)) == 0;
        if (can_decode_images(key, schema->examples) && strcmp(key->key, "record") != 0)
            complete &=
                json_array_append_new(stages, json_pack("{s{ss ss}}", "decode_image", "from",
                                                        key->key, "to", key->key)) == 0;
        if (can_decode_tensors(key) && strcmp(key->key, "record") != 0)
            complete &= json_array_append_new(
                            stages, make_decode_tensor_stage(key->key, &key->tensors)) == 0;
    }
    if (schema->examples == 0 && are_all_tensors(&schema->payload_tensors, schema->others))
        complete &= json_array_append_new(
                        stages, make_decode_tensor_stage("payload", &schema->payload_tensors)) == 0;
    return !complete ? nullptr
                     : json_pack("{ss sO si sO* sO*}", "mode", "eval", "files", paths, "batch_size",
                                 8, "features", json_object_size(features) ? features : nullptr,
                                 "stages", json_array_size(stages) ? stages : nullptr);
}
