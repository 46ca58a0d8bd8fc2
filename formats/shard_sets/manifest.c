#include "manifest.h"

#include "shard_name.h"

#include <headrace.h>

#include <jansson.h>
#include <stdlib.h>

/* A file that belongs to no set has a manifest of its own. For URLs each costs a request, and only
 * packers write them, a few at a time. A web server is not asked, since such a URL is often
 * signed for that one file. */
constexpr size_t MAX_REMOTE_MANIFESTS_OF_SINGLE_FILES = 4;

typedef struct manifest_reader {
    hr_file_access *access;
    const hr_segment *segments;
    size_t segment_count;
    const char **paths; /* of each segment's manifest; nullptr if none is looked for */
    json_t *manifests;  /* by path; null for one that does not exist */
} manifest_reader;

/* ---- Loading ---- */

/* Gives JSON's null for another program's file of the same name. */
static hr_status parse_manifest(const char *path, hr_bytes content, json_t **manifest,
                                hr_error *err)
{
    *manifest = json_null();
    if (!memmem(content.data, content.size, HR_MANIFEST_FORMAT, strlen(HR_MANIFEST_FORMAT)))
        return HR_OK;
    if (memcmp(content.data, "\xef\xbb\xbf", 3) == 0) /* a byte order mark */
        content = (hr_bytes){content.data + 3, content.size - 3};
    json_error_t error = {};
    json_auto_t *json = json_loadb((const char *)content.data, content.size, 0, &error);
    json_int_t version = json_integer_value(json_object_get(json, "version"));
    if (version > HR_MANIFEST_VERSION)
        return hr_fail(err, HR_ERR_IO,
                       "%s: has version %lld, but this release reads only version %d; upgrade "
                       "headrace",
                       path, version, HR_MANIFEST_VERSION);
    if (version < 1 || !json_is_array(json_object_get(json, "shards")))
        return hr_fail(err, HR_ERR_IO,
                       "%s: is not a valid manifest (%s); restore it, or delete it to read the "
                       "shards without one",
                       path, json ? "it lacks `version` or `shards`" : error.text);
    *manifest = json_incref(json);
    return HR_OK;
}

static hr_status load_manifest(manifest_reader *r, const char *path, hr_error *err)
{
    int64_t size;
    json_t *manifest = json_null();
    HR_PASS(r->access->get_size(r->access, path, &size, err));
    if (size > 0) {
        uint8_t *content = malloc((size_t)size);
        HR_NEED(content, err);
        hr_status status = r->access->read(r->access, path, 0, content, (size_t)size, err);
        if (status == HR_OK)
            status = parse_manifest(path, (hr_bytes){content, (size_t)size}, &manifest, err);
        free(content);
        HR_PASS(status);
    }
    HR_NEED(json_object_set_new_nocheck(r->manifests, path, manifest) == 0, err);
    return HR_OK;
}

static bool is_set_member(const char *path, shard_name *name)
{
    return parse_shard_name(path, name) && !*name->suffix;
}

static bool may_have_manifest(const manifest_reader *r, const hr_segment *segment)
{
    const char *uri = segment->uri;
    bool has_count = segment->records >= 0; /* from the dataset's own metadata */
    bool is_web_url = strncmp(uri, "http://", 7) == 0 || strncmp(uri, "https://", 8) == 0;
    bool is_costly = is_url(uri) && !is_set_member(uri, &(shard_name){}) &&
                     (is_web_url || r->segment_count > MAX_REMOTE_MANIFESTS_OF_SINGLE_FILES);
    return !has_count && !is_costly && *get_base_name(uri);
}

static hr_status load_manifests(manifest_reader *r, hr_error *err)
{
    hr_file_access *access = r->access;
    const char **unique = access->alloc(access, r->segment_count * sizeof *unique);
    size_t count = 0;
    r->paths = access->alloc(access, r->segment_count * sizeof *r->paths);
    HR_NEED(unique && r->paths && r->manifests, err);
    for (size_t i = 0; i < r->segment_count; i++) {
        r->paths[i] = nullptr;
        if (!may_have_manifest(r, &r->segments[i]))
            continue;
        HR_NEED(r->paths[i] = get_manifest_path(access, r->segments[i].uri), err);
        if (!json_object_get(r->manifests, r->paths[i]))
            unique[count++] = r->paths[i];
        HR_NEED(json_object_set_new_nocheck(r->manifests, r->paths[i], json_null()) == 0, err);
    }
    qsort((void *)unique, count, sizeof *unique, compare_paths);
    if (count > 1)
        HR_PASS(access->prefetch_sizes(access, (hr_texts){unique, count}, err));
    for (size_t i = 0; i < count; i++)
        HR_PASS(load_manifest(r, unique[i], err));
    return HR_OK;
}

/* ---- Identifying shards ---- */

static json_t *get_manifest(const manifest_reader *r, size_t segment_index)
{
    const char *path = r->paths[segment_index];
    return path ? json_object_get(r->manifests, path) : nullptr;
}

/* Returns the manifest's entry for a segment's file, or nullptr. */
static const json_t *get_entry(const manifest_reader *r, size_t segment_index)
{
    const json_t *manifest = get_manifest(r, segment_index);
    const json_t *shards = json_object_get(manifest, "shards");
    shard_name name;
    bool is_sharded = is_set_member(r->segments[segment_index].uri, &name);
    if (json_is_true(json_object_get(manifest, "sharded")) != is_sharded ||
        json_array_size(shards) != (is_sharded ? (size_t)name.count : 1))
        return nullptr;
    const json_t *entry = json_array_get(shards, is_sharded ? (size_t)name.index : 0);
    return json_is_object(entry) ? entry : nullptr;
}

static uint64_t get_number(const json_t *entry, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(entry, key));
}

typedef struct shard_file {
    hr_file_access *access;
    const char *path;
    uint64_t size;
} shard_file;

/* Whether the 4 bytes before `end` are the little-endian number `expected`. */
static hr_status compare_checksum(const shard_file *f, uint64_t end, uint64_t expected,
                                  bool *is_equal, hr_error *err)
{
    uint32_t checksum;
    *is_equal = false;
    if (end < sizeof checksum || end > f->size)
        return HR_OK;
    HR_PASS(f->access->read(f->access, f->path, end - sizeof checksum, &checksum, sizeof checksum,
                            err));
    *is_equal = checksum == expected;
    return HR_OK;
}

/* A truncated file keeps its first record and loses its last. A file that keeps both, or that has
 * another first record, or that grew, was rewritten. A file of the same size is read only if
 * `checks_content`. */
static hr_status compare_file(const shard_file *f, const json_t *entry, bool checks_content,
                              bool *is_original, hr_error *err)
{
    uint64_t size = get_number(entry, "bytes"), last = get_number(entry, "last_checksum");
    uint64_t first = get_number(entry, "first_checksum");
    *is_original = f->size == 0 || f->size == size;
    if (f->size == 0 || f->size > size || (f->size == size && !checks_content))
        return HR_OK;
    bool has_last;
    HR_PASS(compare_checksum(f, f->size, last, &has_last, err));
    if (f->size == size || (has_last && first != last)) {
        *is_original = f->size == size && has_last;
        return HR_OK;
    }
    return compare_checksum(f, get_number(entry, "first_record_bytes"), first, is_original, err);
}

/* Whether a segment's file is the one that its manifest describes, or a prefix of it. */
static hr_status identify_file(manifest_reader *r, size_t segment_index, bool checks_content,
                               bool *is_original, hr_error *err)
{
    const json_t *entry = get_entry(r, segment_index);
    const char *uri = r->segments[segment_index].uri;
    int64_t size = -1;
    *is_original = false;
    if (entry)
        HR_PASS(r->access->get_size(r->access, uri, &size, err));
    if (size < 0)
        return HR_OK;
    const shard_file f = {r->access, uri, (uint64_t)size};
    HR_PASS(compare_file(&f, entry, checks_content, is_original, err));
    /* With the same size it cannot be truncated, so another count would mean a rewrite. */
    *is_original &= checks_content || f.size < get_number(entry, "bytes") || f.size == 0;
    return HR_OK;
}

hr_status manifest_get_record_counts(hr_file_access *access, const hr_segment *segments,
                                     size_t segment_count, int64_t *counts, hr_error *err)
{
    json_auto_t *manifests = json_object();
    manifest_reader r = {access, segments, segment_count, .manifests = manifests};
    HR_PASS(load_manifests(&r, err));
    for (size_t i = 0; i < segment_count; i++) {
        bool is_original;
        HR_PASS(identify_file(&r, i, false, &is_original, err));
        counts[i] = is_original ? (int64_t)get_number(get_entry(&r, i), "records") : -1;
    }
    return HR_OK;
}

/* ---- Metadata ---- */

static bool is_prefix(const json_t *shorter, const json_t *longer)
{
    for (size_t i = 0; i < json_array_size(shorter); i++)
        if (!json_equal(json_array_get(shorter, i), json_array_get(longer, i)))
            return false;
    return true;
}

/* Gives the longest list under `key`, or nullptr unless each file has a current manifest with one.
 * A manifest is current if it identifies any of its files. */
static hr_status find_values(manifest_reader *r, const char *key, const json_t **longest,
                             hr_error *err)
{
    json_auto_t *current = json_object();
    HR_NEED(current, err);
    for (size_t i = 0; i < r->segment_count; i++) {
        bool is_original = false;
        if (r->paths[i] && !json_object_get(current, r->paths[i]))
            HR_PASS(identify_file(r, i, true, &is_original, err));
        json_t *values = json_object_get(json_object_get(get_manifest(r, i), "metadata"), key);
        if (is_original && json_is_array(values))
            HR_NEED(json_object_set_nocheck(current, r->paths[i], values) == 0, err);
    }
    for (size_t i = 0; i < r->segment_count; i++)
        if (!r->paths[i] || !json_object_get(current, r->paths[i]))
            return HR_OK;

    const char *path, *longest_path = nullptr;
    json_t *values;
    json_object_foreach (current, path, values) {
        if (is_prefix(*longest, values)) {
            *longest = values;
            longest_path = path;
        } else if (!is_prefix(values, *longest)) {
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s and %s differ in %s; pack the datasets alike, or set the pipeline's "
                           "parameter explicitly",
                           longest_path, path, key);
        }
    }
    return HR_OK;
}

hr_status manifest_get_metadata(hr_file_access *access, const hr_segment *segments,
                                size_t segment_count, const char *key, hr_texts *values,
                                hr_error *err)
{
    json_auto_t *manifests = json_object();
    manifest_reader r = {access, segments, segment_count, .manifests = manifests};
    const json_t *array = nullptr;
    HR_PASS(load_manifests(&r, err));
    HR_PASS(find_values(&r, key, &array, err));
    const char **copies = access->alloc(access, json_array_size(array) * sizeof *copies);
    HR_NEED(copies, err);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const char *value = json_string_value(json_array_get(array, i));
        if (!value)
            return hr_fail(err, HR_ERR_IO, "the manifest's %s must be a list of strings", key);
        HR_NEED(copies[i] = copy_string(access, value), err);
    }
    *values = (hr_texts){copies, json_array_size(array)};
    return HR_OK;
}
