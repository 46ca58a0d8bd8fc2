/* The containers `csv`, `jsonl` and `parquet_manifest`: detecting them, and reading their records.
 */
#include "table.h"

/* ---- Detection ---- */

static int32_t probe_csv(const char *uri, hr_bytes)
{
    return hr_has_extension(uri, HR_TEXTS("csv", "tsv")) ? 20 : 0;
}

static int32_t probe_json_lines(const char *uri, hr_bytes first_bytes)
{
    if (hr_has_extension(uri, HR_TEXTS("jsonl", "ndjson")))
        return 20;
    bool has_second_object = memmem(first_bytes.data, first_bytes.size, "}\n{\"", 4) ||
                             memmem(first_bytes.data, first_bytes.size, "}\r\n{\"", 5);
    return has_second_object && first_bytes.data[0] == '{' ? 22 : 0;
}

/* It outscores the container `parquet`, which would deliver the files' names alone. */
static int32_t probe_parquet(const char *uri, hr_bytes)
{
    return strcmp(hr_path_name(uri), "metadata.parquet") == 0 ? 95 : 0;
}

/* Hugging Face's datasets keep a manifest in the directory, or in each subdirectory. */
static int32_t probe_metadata_files(hr_directory_probe *probe, const char *recursive_pattern)
{
    const char *name = hr_path_name(recursive_pattern);
    bool is_nested = false;
    for (size_t i = 0; i < probe->files.count; i++)
        is_nested |= strcmp(hr_path_name(probe->files.items[i]), name) == 0 &&
                     strchr(probe->files.items[i], '/');
    probe->shard_pattern = is_nested ? recursive_pattern : name;
    return is_nested || probe->has_file(probe, name) ? 50 : 0;
}

static int32_t probe_csv_directory(hr_directory_probe *probe)
{
    return probe_metadata_files(probe, "**/metadata.csv");
}

static int32_t probe_json_directory(hr_directory_probe *probe)
{
    return probe_metadata_files(probe, "**/metadata.jsonl");
}

static int32_t probe_parquet_directory(hr_directory_probe *probe)
{
    return probe_metadata_files(probe, "**/metadata.parquet");
}

/* ---- The index ---- */

static hr_status build_csv_index(hr_indexer *indexer, hr_error *err)
{
    return build_table_index(indexer, parse_csv, err);
}

static hr_status build_json_index(hr_indexer *indexer, hr_error *err)
{
    return build_table_index(indexer, parse_json_lines, err);
}

static hr_status build_parquet_index(hr_indexer *indexer, hr_error *err)
{
    return build_table_index(indexer, parse_parquet, err);
}

static hr_bytes get_stored_classes(const hr_shard *shard)
{
    const table_header *header = (const table_header *)shard->table.data;
    size_t offset = sizeof *header + header->column_count * sizeof(table_column);
    return (hr_bytes){shard->table.data + offset, shard->table.size - offset};
}

static bool validate_index(const hr_shard *shard)
{
    const table_header *header = (const table_header *)shard->table.data;
    if (shard->table.size < sizeof *header ||
        header->column_count > (shard->table.size - sizeof *header) / sizeof(table_column))
        return false;
    for (size_t i = 0; i < header->column_count; i++)
        if (header->columns[i].name[MAX_COLUMN_NAME_SIZE - 1] != 0)
            return false;
    return hr_validate_texts(get_stored_classes(shard));
}

static hr_status get_metadata(const hr_shard *shard, const char *key, hr_worker *worker,
                              hr_texts *values, hr_error *err)
{
    return strcmp(key, HR_METADATA_CLASSES) == 0
               ? hr_load_texts(get_stored_classes(shard), worker, values, err)
               : HR_OK;
}

/* ---- Records ---- */

static hr_status bind_features(const hr_feature_set *set, hr_worker *, const void **state,
                               hr_error *)
{
    *state = set;
    return HR_OK;
}

/* A declared feature decides the type, and otherwise the values of the whole column do. */
static hr_dtype get_column_type(const table_column *column, const hr_feature_set *set)
{
    for (size_t i = 0; set && !column->is_file && i < set->feature_count; i++)
        if (strcmp(set->features[i].key, column->name) == 0 && !set->features[i].raw)
            return set->features[i].dtype;
    return column->kind == VALUE_INTEGER ? HR_INT64
           : column->kind == VALUE_FLOAT ? HR_FLOAT32
                                         : HR_BYTES;
}

/* Takes a value off the front of `data`. Returns false at the end. */
static bool take_value(hr_bytes *data, size_t column_count, uint16_t *column, const char **text)
{
    if (data->size <= sizeof *column || data->data[data->size - 1] != 0)
        return false;
    memcpy(column, data->data, sizeof *column);
    *text = (const char *)data->data + sizeof *column;
    size_t size = sizeof *column + strlen(*text) + 1;
    *data = (hr_bytes){data->data + size, data->size - size};
    return *column < column_count;
}

static hr_status append_number(hr_entry *entry, const char *text, hr_error *err)
{
    char *end;
    double number = hr_strtod(text, &end);
    if (*end || end == text)
        return hr_fail(err, HR_ERR_DATA, "%s: \"%.80s\" is not a number", entry->key, text);
    if (entry->dtype == HR_FLOAT32) {
        ((float *)entry->values)[entry->count++] = (float)number;
        return HR_OK;
    }
    errno = 0;
    int64_t integer = strtoll(text, &end, 10);
    if (errno || (*end && (number != trunc(number) || fabs(number) > 0x1p53)))
        return hr_fail(err, HR_ERR_DATA, "%s: %.80s is not a 64-bit integer", entry->key, text);
    ((int64_t *)entry->values)[entry->count++] = *end ? (int64_t)number : integer;
    return HR_OK;
}

/* Gives each column an entry with memory for its values, and a count of 0. */
static hr_status allocate_entries(const hr_shard *shard, hr_bytes data, hr_entry *entries,
                                  hr_worker *worker, hr_error *err)
{
    const table_header *header = (const table_header *)shard->table.data;
    uint16_t column;
    const char *text;
    for (size_t i = 0; i < header->column_count; i++)
        entries[i] = (hr_entry){header->columns[i].name};
    size_t value_count = 0;
    for (; take_value(&data, header->column_count, &column, &text); value_count++)
        entries[column].count++;
    hr_bytes *next = worker->alloc(worker, (value_count + 1) * sizeof *next); /* the largest type */
    HR_NEED(next, err);
    for (size_t i = 0; i < header->column_count; entries[i++].count = 0) {
        entries[i].dtype = get_column_type(&header->columns[i], shard->feature_state);
        entries[i].values = next;
        next += entries[i].count;
    }
    return HR_OK;
}

static hr_status list_entries(const hr_shard *shard, hr_record *record, hr_worker *worker,
                              hr_error *err)
{
    const table_header *header = (const table_header *)shard->table.data;
    hr_bytes data = hr_get_record_part(record->payload, 0);
    hr_entry *entries = worker->alloc(worker, (header->column_count + 1) * sizeof *entries);
    HR_NEED(entries, err);
    HR_PASS(allocate_entries(shard, data, entries, worker, err));
    uint16_t column;
    const char *text;
    for (size_t part = 1; take_value(&data, header->column_count, &column, &text);) {
        hr_entry *entry = &entries[column];
        if (entry->dtype == HR_BYTES)
            ((hr_bytes *)entry->values)[entry->count++] =
                header->columns[column].is_file ? hr_get_record_part(record->payload, part++)
                                                : hr_bytes_of(text);
        else if (classify_text(text) != VALUE_MISSING)
            HR_PASS(append_number(entry, text, err));
    }
    size_t count = 0;
    for (size_t i = 0; i < header->column_count; i++)
        if (entries[i].count > 0)
            entries[count++] = entries[i];
    set_record_entries(record, entries, count);
    return HR_OK;
}

#define TABLE_CALLBACKS                                                                            \
    .struct_size = sizeof(hr_container), .validate_index = validate_index,                         \
    .list_entries = list_entries, .bind_features = bind_features, .get_metadata = get_metadata,    \
    .refers_to_files = true

const hr_container csv_container = {
    TABLE_CALLBACKS,
    .name = "csv",
    .help = "A table with a header, whose rows are records and may name files.",
    .index_suffix = "csv1",
    .probe_format = probe_csv,
    .build_index = build_csv_index,
    .probe_directory = probe_csv_directory,
};

const hr_container jsonl_container = {
    TABLE_CALLBACKS,
    .name = "jsonl",
    .help = "JSON lines: each line is an object, which is a record and may name files.",
    .index_suffix = "jsonl1",
    .probe_format = probe_json_lines,
    .build_index = build_json_index,
    .probe_directory = probe_json_directory,
};

const hr_container parquet_manifest_container = {
    TABLE_CALLBACKS,
    .name = "parquet_manifest",
    .help = "A Parquet file whose rows name files, such as Hugging Face's metadata.parquet.",
    .index_suffix = "pqmanifest1",
    .probe_format = probe_parquet,
    .build_index = build_parquet_index,
    .probe_directory = probe_parquet_directory,
};
