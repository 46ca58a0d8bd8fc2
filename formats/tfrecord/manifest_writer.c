#include "manifest_writer.h"

#include "output_files.h"

#include <headrace/text.h>

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* JSON holds only UTF-8. In other text, such as a file name in Latin-1, "?" replaces each byte
 * beyond ASCII. */
static json_t *make_json_string(const char *text)
{
    json_t *string = json_string(text);
    char *ascii = string ? nullptr : strdup(text);
    if (!ascii)
        return string;
    for (char *at = ascii; *at; at++)
        *at = (char)(*at & 0x80 ? '?' : *at);
    string = json_string(ascii);
    free(ascii);
    return string;
}

json_t *manifest_create(bool is_sharded, const hr_metadata *metadata)
{
    json_auto_t *entries = json_object();
    for (; metadata && metadata->key; metadata++) {
        json_t *values = json_array();
        if (json_object_set_new(entries, metadata->key, values) != 0)
            return nullptr;
        for (size_t i = 0; i < metadata->values.count; i++)
            if (json_array_append_new(values, make_json_string(metadata->values.items[i])) != 0)
                return nullptr;
    }
    return json_pack("{ss,si,sb,sO,s[]}", "format", HR_MANIFEST_FORMAT, "version",
                     HR_MANIFEST_VERSION, "sharded", is_sharded, "metadata", entries, "shards");
}

bool manifest_add_shard(json_t *manifest, written_shard shard, int descriptor)
{
    struct stat info;
    uint32_t last_checksum = 0;
    if (fstat(descriptor, &info) != 0 ||
        (info.st_size > 0 &&
         pread(descriptor, &last_checksum, sizeof last_checksum, info.st_size - 4) < 0))
        return false;
    json_t *entry =
        json_pack("{sI,sI,sI,sI,sI}", "records", (json_int_t)shard.record_count, "bytes",
                  (json_int_t)info.st_size, "first_record_bytes",
                  (json_int_t)shard.first_record_size, "first_checksum",
                  (json_int_t)shard.first_checksum, "last_checksum", (json_int_t)last_checksum);
    errno = ENOMEM;
    return json_array_append_new(json_object_get(manifest, "shards"), entry) == 0;
}

static hr_status write_manifest(const json_t *manifest, const char *manifest_path, hr_error *err)
{
    char *text = json_dumps(manifest, JSON_INDENT(1));
    HR_NEED(text, err);
    const hr_bytes chunks[] = {hr_bytes_of(text), hr_bytes_of("\n")};
    hr_status status = hr_write_file(manifest_path, chunks, HR_COUNT(chunks), err);
    free(text);
    return status;
}

hr_status manifest_save(const json_t *manifest, const char *path, hr_error *err)
{
    char manifest_path[PATH_MAX + sizeof HR_MANIFEST_SUFFIX];
    snprintf(manifest_path, sizeof manifest_path, "%s" HR_MANIFEST_SUFFIX, path);
    return write_manifest(manifest, manifest_path, err);
}

hr_status manifest_remove_file(const char *path, hr_error *err)
{
    int64_t index = 0, count = 1;
    const char *suffix = path;
    while (*suffix && !parse_shard_suffix(suffix, &index, &count))
        suffix++;
    bool is_sharded = *suffix;
    char manifest_path[PATH_MAX + sizeof HR_MANIFEST_SUFFIX];
    snprintf(manifest_path, sizeof manifest_path, "%.*s" HR_MANIFEST_SUFFIX, (int)(suffix - path),
             path);
    json_auto_t *manifest = json_load_file(manifest_path, 0, nullptr);
    json_t *shards = json_object_get(manifest, "shards");
    const char *format = json_string_value(json_object_get(manifest, "format"));
    if (!format || strcmp(format, HR_MANIFEST_FORMAT) != 0 ||
        json_is_true(json_object_get(manifest, "sharded")) != is_sharded)
        return HR_OK;
    if (!is_sharded)
        return unlink(manifest_path) == 0 ? HR_OK : fail_path(err, manifest_path);
    if (json_array_size(shards) != (size_t)count ||
        json_array_set_new(shards, (size_t)index, json_null()) != 0)
        return HR_OK;
    return write_manifest(manifest, manifest_path, err);
}
