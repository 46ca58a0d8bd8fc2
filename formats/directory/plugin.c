/* The container `directory`: images or videos, in a subdirectory for each class or unlabelled. */
#include "walk.h"

#include <headrace/plugin.h>

static int32_t probe_format(const char *, hr_bytes)
{
    return 0;
}

static int32_t probe_directory(hr_directory_probe *probe)
{
    for (size_t i = 0; i < probe->files.count; i++)
        if (hr_is_image_name(probe->files.items[i]) || hr_is_video_name(probe->files.items[i]))
            return 10;
    return 0;
}

static bool validate_index(const hr_shard *shard)
{
    return hr_validate_texts(shard->table);
}

static hr_status list_entries(const hr_shard *, hr_record *record, hr_worker *worker, hr_error *err)
{
    constexpr size_t name_offset = offsetof(file_record, name);
    struct {
        hr_entry entries[3];
        hr_bytes name, content;
        int64_t label;
    } *out = worker->alloc(worker, sizeof *out);
    HR_NEED(out, err);
    hr_bytes data = hr_get_record_part(record->payload, 0);
    if (data.size < name_offset)
        return hr_fail(err, HR_ERR_DATA, "its entry in the index is damaged");
    const file_record *file = (const file_record *)data.data;
    out->name = (hr_bytes){data.data + name_offset, data.size - name_offset};
    out->content = hr_get_record_part(record->payload, 1);
    out->label = file->label;

    hr_entry *next = out->entries;
    *next++ = (hr_entry){"filename", HR_BYTES, .values = &out->name, .count = 1};
    if (!file->is_video)
        *next++ = (hr_entry){"image", HR_BYTES, .values = &out->content, .count = 1};
    if (file->label >= 0)
        *next++ = (hr_entry){"label", HR_INT64, .values = &out->label, .count = 1};
    if (file->is_video)
        *next++ = (hr_entry){"video", HR_BYTES, .values = &out->content, .count = 1};
    record->entries = out->entries;
    record->entry_count = (size_t)(next - out->entries);
    record->is_example = true;
    return HR_OK;
}

static hr_status get_metadata(const hr_shard *shard, const char *key, hr_worker *worker,
                              hr_texts *values, hr_error *err)
{
    return strcmp(key, HR_METADATA_CLASSES) == 0 ? hr_load_texts(shard->table, worker, values, err)
                                                 : HR_OK;
}

static const hr_container directory_container = {
    .struct_size = sizeof(hr_container),
    .name = "directory",
    .help = "A directory of images or videos, with a subdirectory for each class or with none.",
    .index_suffix = "directory1",
    .probe_format = probe_format,
    .build_index = build_directory_index,
    .validate_index = validate_index,
    .list_entries = list_entries,
    .get_metadata = get_metadata,
    .probe_directory = probe_directory,
    .refers_to_files = true,
};

HR_PLUGIN(.name = "directory", .version = HR_VERSION,
          .containers = HR_LIST(hr_container, &directory_container));
