/* The container `parquet`: each row is a record, and each leaf column a key. */
#include "decode.h"
#include "entries.h"
#include "index.h"
#include "table.h"

#include <headrace/plugin.h>

static int32_t probe_format(const char *uri, hr_bytes first_bytes)
{
    hr_bytes magic = {first_bytes.data, HR_MIN(first_bytes.size, 4)};
    return equals_text(magic, "PAR1") || equals_text(magic, "PARE") ? 90 : 0;
}

static hr_status get_metadata(const hr_shard *shard, const char *key, hr_worker *worker,
                              hr_texts *values, hr_error *err)
{
    table_view table = get_table_view(shard);
    size_t count = table.trailer->class_count;
    if (strcmp(key, HR_METADATA_CLASSES) != 0 || count == 0)
        return HR_OK;
    const char **names = ALLOCATE_ARRAY(worker, const char *, count);
    HR_NEED(names, err);
    const char *name = (const char *)table.data + table.trailer->class_names_offset;
    for (size_t i = 0; i < count; i++, name = strchr(name, 0) + 1)
        names[i] = name;
    *values = (hr_texts){names, count};
    return HR_OK;
}

static const hr_container parquet_container = {
    .struct_size = sizeof(hr_container),
    .name = "parquet",
    .help = "Parquet files, in which each row is a record and each column a key.",
    .index_suffix = "parquet1",
    .probe_format = probe_format,
    .build_index = build_index,
    .validate_index = validate_table,
    .locate_record = locate_record,
    .list_entries = list_entries,
    .verify_record = verify_record,
    .decode_records = decode_records,
    .parse_record = parse_record,
    .bind_features = bind_features,
    .get_metadata = get_metadata,
    .get_block_size = get_block_size,
};

HR_PLUGIN(.name = "parquet", .version = HR_VERSION,
          .containers = HR_LIST(hr_container, &parquet_container));
