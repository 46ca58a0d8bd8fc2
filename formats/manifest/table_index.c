/* Indexes a table in two passes: the first finds its columns and classes, the second its records.
 */
#include "table.h"

#include <headrace/video.h>

#include <jansson.h>

constexpr size_t MAX_BAD_ROWS = 100'000;
constexpr size_t MAX_CLASSES = 1 << 20;
static const char LABEL_COLUMN[] = "label";

/* ---- The first pass ---- */

typedef struct table_schema {
    row_visitor visitor;
    bool has_other_text[MAX_COLUMNS]; /* whether a column has a value that names no image */
    table_column columns[2 * MAX_COLUMNS + 4]; /* the file's, and then the derived ones */
    bool has_video_names[MAX_COLUMNS];
    size_t column_count, row_count, bad_row_count;
    json_t *column_indexes; /* by name */
    json_t *labels;         /* the set of the label column's values */
    size_t numeric_label_count, text_label_count;
    hr_error first_error;
} table_schema;

static int64_t find_column(const table_schema *schema, const char *name)
{
    const json_t *index = json_object_get(schema->column_indexes, name);
    return index ? json_integer_value(index) : -1;
}

static hr_status add_column(table_schema *schema, const char *name, value_kind kind, bool is_file,
                            int64_t *index, hr_error *err)
{
    *index = (int64_t)schema->column_count;
    if (strlen(name) >= MAX_COLUMN_NAME_SIZE)
        return hr_fail(err, HR_ERR_DATA, "a column's name exceeds %zu bytes: %.40s...",
                       MAX_COLUMN_NAME_SIZE - 1, name);
    table_column *column = &schema->columns[schema->column_count++];
    *column = (table_column){.kind = kind, .is_file = is_file};
    strcpy(column->name, name);
    return HR_OK;
}

static hr_status infer_value(row_visitor *visitor, const char *name, const char *text,
                             value_kind kind, hr_error *err)
{
    table_schema *schema = (table_schema *)visitor;
    int64_t index = find_column(schema, name);
    if (index < 0) {
        if (schema->column_count == MAX_COLUMNS)
            return hr_fail(err, HR_ERR_DATA, "has more than %zu columns", MAX_COLUMNS);
        HR_PASS(add_column(schema, name, kind, false, &index, err));
        HR_NEED(json_object_set_new_nocheck(schema->column_indexes, name, json_integer(index)) == 0,
                err);
    }
    schema->columns[index].kind = HR_MAX(schema->columns[index].kind, kind);
    schema->has_other_text[index] |= *text && !hr_is_image_name(text);
    schema->has_video_names[index] |= kind == VALUE_TEXT && hr_is_video_name(text);
    if (!*text || strcmp(name, LABEL_COLUMN) != 0)
        return HR_OK;
    kind = classify_text(text); /* the JSON string "10" is the label 10, not a name */
    schema->text_label_count += kind == VALUE_TEXT;
    schema->numeric_label_count += kind == VALUE_INTEGER || kind == VALUE_FLOAT;
    if (json_object_size(schema->labels) <= MAX_CLASSES)
        HR_NEED(json_object_set_new_nocheck(schema->labels, text, json_true()) == 0, err);
    return HR_OK;
}

static hr_status count_row(row_visitor *visitor, const char *error, hr_error *err)
{
    table_schema *schema = (table_schema *)visitor;
    schema->row_count++;
    if (error && ++schema->bad_row_count > MAX_BAD_ROWS)
        return hr_fail(err, HR_ERR_DATA, "has more than %zu malformed rows: %s", MAX_BAD_ROWS,
                       error);
    if (error && !*schema->first_error.message)
        hr_error_set(&schema->first_error, "%s", error);
    return HR_OK;
}

static void free_schema(table_schema *schema)
{
    if (!schema)
        return;
    json_decref(schema->column_indexes);
    json_decref(schema->labels);
    free(schema);
}

/* Free the schema after a failure too. */
static hr_status infer_schema(row_parser *parse, const table_file *file, table_schema **out,
                              hr_error *err)
{
    table_schema *schema = *out = calloc(1, sizeof *schema);
    HR_NEED(schema && (schema->column_indexes = json_object()) && (schema->labels = json_object()),
            err);
    schema->visitor = (row_visitor){infer_value, count_row};
    return parse(file, &schema->visitor, err);
}

/* ---- Classes ---- */

/* A few typing errors among numbers must not turn the numbers into names. */
static hr_status get_classes(const table_schema *schema, hr_indexer *indexer, hr_texts *classes,
                             hr_error *err)
{
    *classes = (hr_texts){};
    hr_worker *worker = indexer->worker;
    size_t min_text_count =
        indexer->lister->class_names.count > 0 ? 1 : HR_MAX(1, schema->numeric_label_count);
    if (schema->text_label_count < min_text_count || json_object_size(schema->labels) > MAX_CLASSES)
        return HR_OK;
    for (void *item = json_object_iter(schema->labels); item;
         item = json_object_iter_next(schema->labels, item))
        HR_PASS(hr_append_text(worker, classes, hr_format(worker, "%s", json_object_iter_key(item)),
                               err));
    hr_sort_texts(classes);
    return HR_OK;
}

static hr_status read_classes(hr_indexer *indexer, row_parser *parse, const char *path,
                              hr_texts *classes, hr_error *err)
{
    hr_bytes content;
    table_schema *schema = nullptr;
    HR_PASS(indexer->lister->read_file(indexer->lister, path, &content, err));
    if (!content.data)
        return HR_OK;
    if (content.size > MAX_TABLE_SIZE)
        return hr_fail(err, HR_ERR_CONFIG, "%s: has more than %" PRIu64 " bytes", path,
                       MAX_TABLE_SIZE);
    hr_status status = infer_schema(parse, &(table_file){path, content, indexer}, &schema, err);
    if (status == HR_OK)
        status = get_classes(schema, indexer, classes, err);
    else if (!strstr(err->message, path))
        hr_error_prefix(err, "%s", path);
    free_schema(schema);
    return status;
}

static hr_status read_csv_classes(hr_indexer *indexer, const char *path, hr_texts *classes,
                                  hr_error *err)
{
    return read_classes(indexer, parse_csv, path, classes, err);
}

static hr_status read_json_classes(hr_indexer *indexer, const char *path, hr_texts *classes,
                                   hr_error *err)
{
    return read_classes(indexer, parse_json_lines, path, classes, err);
}

static hr_status read_parquet_classes(hr_indexer *indexer, const char *path, hr_texts *classes,
                                      hr_error *err)
{
    return read_classes(indexer, parse_parquet, path, classes, err);
}

/* ---- The second pass ---- */

typedef struct record_builder {
    row_visitor visitor;
    hr_indexer *indexer;
    table_schema *schema;
    int64_t file_columns[MAX_COLUMNS]; /* that each column's files go to, or 0 */
    int64_t label_column, label_index_column;
    hr_texts classes;
    hr_class_labels assigned;

    /* The current row. */
    char *data;
    size_t size, capacity;
    hr_texts paths; /* their strings are on the heap */
    hr_error error;
} record_builder;

static hr_status append_value(record_builder *self, int64_t column, const char *text, hr_error *err)
{
    size_t size = sizeof(uint16_t) + strlen(text) + 1;
    if (self->size + size > self->capacity) {
        char *grown = realloc(self->data, 2 * (self->size + size));
        HR_NEED(grown, err);
        self->data = grown;
        self->capacity = 2 * (self->size + size);
    }
    strcpy(mempcpy(self->data + self->size, &(uint16_t){(uint16_t)column}, sizeof(uint16_t)), text);
    self->size += size;
    return HR_OK;
}

static hr_status append_file(record_builder *self, int64_t column, const char *path, hr_error *err)
{
    const char **items = realloc((void *)self->paths.items, (self->paths.count + 1) * sizeof path);
    HR_NEED(items, err);
    self->paths.items = items;
    char *copy = strdup(path);
    HR_NEED(copy, err);
    normalize_separators(copy);
    items[self->paths.count++] = copy;
    return append_value(self, column, "", err);
}

static hr_status append_label(record_builder *self, const char *name, hr_error *err)
{
    char number[24];
    int64_t label = self->assigned.labels[hr_find_text(self->classes, name)];
    if (label < 0)
        hr_error_set(&self->error, "the class '%s' is not among `class_names`", name);
    snprintf(number, sizeof number, "%" PRId64, label);
    return append_value(self, self->label_index_column, number, err);
}

static hr_status add_value(row_visitor *visitor, const char *name, const char *text,
                           value_kind kind, hr_error *err)
{
    record_builder *self = (record_builder *)visitor;
    int64_t column = find_column(self->schema, name);
    if (kind == VALUE_MISSING && self->schema->columns[column].kind != VALUE_TEXT)
        return HR_OK;
    HR_PASS(append_value(self, column, text, err));
    if (*text && self->file_columns[column])
        HR_PASS(append_file(self, self->file_columns[column], text, err));
    return *text && column == self->label_column ? append_label(self, text, err) : HR_OK;
}

static void clear_row(record_builder *self)
{
    while (self->paths.count > 0)
        free((void *)self->paths.items[--self->paths.count]);
    self->size = 0;
    self->error.message[0] = 0;
}

static hr_status add_row(row_visitor *visitor, const char *error, hr_error *err)
{
    record_builder *self = (record_builder *)visitor;
    hr_lister *lister = self->indexer->lister;
    hr_bytes data = {(const uint8_t *)self->data, self->size};
    error = *self->error.message ? self->error.message : error;
    HR_PASS(error ? lister->add_bad_record(lister, error, err)
                  : lister->add_record(lister, data, "", self->paths, err));
    clear_row(self);
    visitor->is_stopped = self->indexer->request_stop(self->indexer);
    return HR_OK;
}

/* ---- Derived columns ---- */

/* Makes the files that `column` names the values of `name`. */
static hr_status add_file_column(record_builder *self, size_t column, const char *name,
                                 hr_error *err)
{
    table_schema *schema = self->schema;
    int64_t existing = find_column(schema, name);
    HR_NEED(name, err);
    if (existing >= 0) {
        char *existing_name = schema->columns[existing].name;
        bool takes_filename = (size_t)existing == column && strcmp(name, "image") == 0 &&
                              find_column(schema, "filename") < 0;
        const char *replacement =
            takes_filename ? "filename" : hr_format(self->indexer->worker, "%.200s/text", name);
        HR_NEED(replacement, err);
        strcpy(existing_name, replacement);
    }
    schema->columns[column].kind = VALUE_TEXT;
    return add_column(schema, name, VALUE_TEXT, true, &self->file_columns[column], err);
}

/* Returns the one of the first `count` columns that names each row's image or video, or -1. */
static int64_t find_path_column(const table_schema *schema, size_t count, bool is_video)
{
    const char *const names[] = {"file_name",
                                 "path",
                                 is_video ? "video" : "image",
                                 is_video ? "video_path" : "image_path",
                                 "file_path",
                                 "filepath",
                                 "filename"};
    for (size_t k = 0; k < HR_COUNT(names); k++)
        for (size_t i = 0; i < count; i++)
            if (strcasecmp(schema->columns[i].name, names[k]) == 0 &&
                schema->columns[i].kind == VALUE_TEXT && schema->has_video_names[i] == is_video)
                return (int64_t)i;
    return -1;
}

static hr_status add_file_columns(record_builder *self, hr_error *err)
{
    const table_schema *schema = self->schema;
    const size_t count = schema->column_count;
    bool has_image = false, has_video = false;
    for (size_t i = 0; i < count; i++) {
        const char *name = schema->columns[i].name, *suffix = strstr(name, "_file_name");
        if (strcmp(name, "file_names") == 0) {
            HR_PASS(add_file_column(self, i, "images", err));
        } else if (suffix && (!suffix[10] || strcmp(suffix + 10, "s") == 0)) {
            name = hr_format(self->indexer->worker, "%.*s", (int)(suffix - name), name);
            HR_NEED(name, err);
            HR_PASS(add_file_column(self, i, name, err));
            has_image |= strcmp(name, "image") == 0;
            has_video |= strcmp(name, "video") == 0;
        }
    }
    /* Both are found first, since adding a column may rename another. */
    const int64_t image = has_image ? -1 : find_path_column(schema, count, false);
    const int64_t video = has_video ? -1 : find_path_column(schema, count, true);
    if (image >= 0)
        HR_PASS(add_file_column(self, (size_t)image, "image", err));
    return video >= 0 ? add_file_column(self, (size_t)video, "video", err) : HR_OK;
}

/* A column of these names may hold other things too, so its values must name images. */
static hr_status add_mask_column(record_builder *self, size_t stored_column_count, hr_error *err)
{
    static const char *const names[] = {"mask", "mask_path", "segmentation", "annotation",
                                        "label_path"};
    const table_schema *schema = self->schema;
    for (size_t i = stored_column_count; i < schema->column_count; i++)
        if (strcmp(schema->columns[i].name, "mask") == 0)
            return HR_OK;
    for (size_t k = 0; k < HR_COUNT(names); k++)
        for (size_t i = 0; i < stored_column_count; i++)
            if (strcasecmp(schema->columns[i].name, names[k]) == 0 &&
                schema->columns[i].kind == VALUE_TEXT && !schema->has_other_text[i])
                return add_file_column(self, i, "mask", err);
    return HR_OK;
}

static hr_status add_label_column(record_builder *self, hr_class_reader read_siblings,
                                  hr_error *err)
{
    HR_PASS(get_classes(self->schema, self->indexer, &self->classes, err));
    HR_PASS(hr_assign_labels(self->indexer, self->classes, read_siblings, &self->assigned, err));
    self->label_column = self->classes.count > 0 ? find_column(self->schema, LABEL_COLUMN) : -1;
    return self->label_column < 0 ? HR_OK
                                  : add_column(self->schema, "label/index", VALUE_INTEGER, false,
                                               &self->label_index_column, err);
}

static hr_status add_records(record_builder *self, row_parser *parse, const table_file *file,
                             hr_error *err)
{
    hr_indexer *indexer = self->indexer;
    const table_schema *schema = self->schema;
    if (schema->row_count > 0 && schema->row_count == schema->bad_row_count)
        return hr_fail(err, HR_ERR_DATA, "%s", schema->first_error.message);
    const size_t stored_column_count = schema->column_count;
    HR_PASS(add_file_columns(self, err));
    HR_PASS(add_mask_column(self, stored_column_count, err));
    hr_class_reader read_siblings = parse == parse_csv          ? read_csv_classes
                                    : parse == parse_json_lines ? read_json_classes
                                                                : read_parquet_classes;
    HR_PASS(add_label_column(self, read_siblings, err));
    HR_PASS(indexer->append_table(indexer, &(table_header){schema->column_count},
                                  sizeof(table_header), err));
    HR_PASS(indexer->append_table(indexer, schema->columns,
                                  schema->column_count * sizeof *schema->columns, err));
    HR_PASS(hr_store_texts(indexer, self->assigned.names, err));
    return parse(file, &self->visitor, err);
}

hr_status build_table_index(hr_indexer *indexer, row_parser *parse, hr_error *err)
{
    table_file file = {indexer->lister->path, .indexer = indexer};
    HR_PASS(read_shard(indexer, MAX_TABLE_SIZE, &file.content, err));
    record_builder builder = {{add_value, add_row}, indexer};
    hr_status status = infer_schema(parse, &file, &builder.schema, err);
    if (status == HR_OK)
        status = add_records(&builder, parse, &file, err);
    clear_row(&builder);
    free((void *)builder.paths.items);
    free(builder.data);
    free_schema(builder.schema);
    return status;
}
