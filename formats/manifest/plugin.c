/* Containers whose records are the rows of a table or a text file, with the files that they name.
 */
#include "coco_parser.h"
#include "manifest.h"

#include <headrace/plugin.h>

hr_status read_shard(hr_indexer *indexer, uint64_t max_size, hr_bytes *content, hr_error *err)
{
    const char *path = indexer->lister->path;
    hr_reader *reader = indexer->reader;
    if (!*hr_path_name(path))
        return hr_fail(err, HR_ERR_CONFIG, "is a directory; give the manifest as `files`");
    if (reader->file_size > max_size)
        return hr_fail(err, HR_ERR_CONFIG,
                       "has %" PRIu64 " bytes, more than the limit of %" PRIu64
                       "; split it into several files",
                       reader->file_size, max_size);
    uint8_t *data = indexer->worker->alloc(indexer->worker, reader->file_size + 1);
    HR_NEED(data, err);
    HR_PASS(reader->read(reader, 0, data, reader->file_size, err));
    data[reader->file_size] = 0;
    *content = (hr_bytes){data, reader->file_size};
    return HR_OK;
}

hr_status read_manifest(hr_indexer *indexer, uint64_t max_size, char **text, hr_error *err)
{
    hr_bytes content = {};
    HR_PASS(read_shard(indexer, max_size, &content, err));
    HR_PASS(hr_require_text(indexer->lister->path, &content, err));
    *text = (char *)content.data;
    return HR_OK;
}

void normalize_separators(char *path)
{
    while ((path = strchr(path, '\\')))
        *path = '/';
}

void set_record_entries(hr_record *record, hr_entry *entries, size_t count)
{
    qsort(entries, count, sizeof *entries, hr_compare_texts);
    record->entries = entries;
    record->entry_count = count;
    record->is_example = true;
}

static const hr_service coco_service = {
    .struct_size = sizeof coco_service,
    .id = HR_COCO_SERVICE,
    .help = "Parses COCO's annotation files.",
    .table = &(const hr_coco_service){sizeof(hr_coco_service), coco_parse_annotations},
};

HR_PLUGIN(.name = "manifest", .version = HR_VERSION, .services = HR_LIST(hr_service, &coco_service),
          .containers = HR_LIST(hr_container, &csv_container, &jsonl_container,
                                &parquet_manifest_container, &coco_container, &yolo_container,
                                &mask_directory_container));
