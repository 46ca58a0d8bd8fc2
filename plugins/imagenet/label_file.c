#include "label_file.h"

#include <headrace/pack/tables.h>

typedef struct {
    hr_tree_file *file;
    const char *stem; /* the file's name without its extension */
    const char *class_name;
} image_entry;

typedef struct {
    hr_call *call;
    image_entry *images;
    size_t image_count;
    const char **class_names; /* of every row, including those whose image is absent */
    size_t class_name_count;
} label_parser;

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static int compare_stems(const void *a, const void *b)
{
    return hr_compare_naturally(((const image_entry *)a)->stem, ((const image_entry *)b)->stem);
}

static const char *remove_extension(hr_worker *worker, const char *path)
{
    const char *dot = strrchr(hr_path_name(path), '.');
    return dot ? hr_format(worker, "%.*s", (int)(dot - path), path) : path;
}

/* Lists the images of `tree` in natural order, and names each by its path below `source`. */
static hr_status index_images(label_parser *self, const hr_image_reader *reader, const char *source,
                              hr_tree *tree, hr_error *err)
{
    hr_worker *worker = self->call->worker;
    self->images = worker->alloc(worker, (tree->file_count + 1) * sizeof *self->images);
    HR_NEED(self->images, err);
    for (size_t i = 0; i < tree->file_count; i++) {
        hr_tree_file *file = &tree->files[i];
        const char *name = file->path + strlen(source);
        *file = (hr_tree_file){file->path, name + strspn(name, "/"), -1};
        if (!hr_image_is_meant(reader, file->path))
            continue;
        image_entry image = {file, remove_extension(worker, file->name)};
        HR_NEED(image.stem, err);
        self->images[self->image_count++] = image;
    }
    if (self->image_count == 0)
        return hr_fail(err, HR_ERR_DATA, "%s: contains no JPEG or PNG image", source);
    qsort(self->images, self->image_count, sizeof *self->images, compare_stems);
    for (size_t i = 1; i < self->image_count; i++)
        if (compare_stems(&self->images[i - 1], &self->images[i]) == 0)
            return hr_fail(err, HR_ERR_DATA,
                           "%s and %s differ only in their extension; rename one of them",
                           self->images[i - 1].file->path, self->images[i].file->path);
    return HR_OK;
}

/* Finds the image that `name` ends in, or returns null. */
static image_entry *find_image(const label_parser *self, const char *name)
{
    for (;; name++) {
        image_entry *image = bsearch(&(image_entry){.stem = name}, self->images, self->image_count,
                                     sizeof *image, compare_stems);
        if (image || !(name = strpbrk(name, "/\\")))
            return image;
    }
}

static hr_status add_row(label_parser *self, const char *image_name, const char *class_name,
                         bool is_first_row, hr_error *err)
{
    const char *stem = remove_extension(self->call->worker, image_name);
    HR_NEED(stem, err);
    image_entry *image = find_image(self, image_name);
    if (!image)
        image = find_image(self, stem);
    /* A first row without an image may be a header with unknown titles. */
    if (!image && (image_name[0] == '#' || !*class_name || is_first_row))
        return HR_OK;
    if (!*class_name)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' has no class", image_name);
    if (image && image->class_name && strcmp(image->class_name, class_name) != 0)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' has the class '%s' on an earlier line", image_name,
                       image->class_name);
    if (image)
        image->class_name = class_name;
    self->class_names[self->class_name_count++] = class_name;
    return HR_OK;
}

/* Reads rows of an image and a class. Without a header, those are the first two columns. */
static hr_status parse_table(label_parser *self, const char *path, const hr_table *table,
                             hr_error *err)
{
    int64_t image_column = 0, class_column = 1;
    bool has_boxes = false;
    for (size_t i = 0; i < table->row_count; i++) {
        const hr_table_row *row = &table->rows[i];
        int64_t box_title = hr_find_column(row, HR_TEXTS("predictionstring"));
        int64_t class_title =
            hr_find_column(row, HR_TEXTS("predictionstring", "classname", "synset", "wnid", "class",
                                         "label", "category"));
        int64_t image_title = hr_find_column(row, HR_TEXTS("filename", "file", "path", "image",
                                                           "imagename", "imageid", "name", "id"));
        if (class_title >= 0 && image_title >= 0) {
            HR_TRY(hr_check_unique_column(row, class_title, err), err, "%s", path);
            image_column = image_title;
            class_column = class_title;
            has_boxes = box_title >= 0;
            continue;
        }
        if (has_boxes && (size_t)class_column < row->cell_count) /* CLASS X0 Y0 X1 Y1 ... */
            row->cells[class_column][strcspn(row->cells[class_column], " ")] = 0;
        if (i == 0 && !find_image(self, row->cells[0]) && (class_title >= 0 || image_title >= 0))
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s: line %" PRId64
                           ": the header must name the columns `filename` and `class`",
                           path, row->line_number);
        HR_TRY(add_row(self, hr_get_cell(row, image_column), hr_get_cell(row, class_column), i == 0,
                       err),
               err, "%s: line %" PRId64, path, row->line_number);
    }
    for (size_t i = 0; i < self->image_count; i++)
        if (self->images[i].class_name)
            return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG, "%s: names none of the images, such as '%s'", path,
                   self->images[0].file->name);
}

/* Reads one class for each image, in the images' order. */
static hr_status parse_list(label_parser *self, const char *path, hr_error *err)
{
    hr_texts names;
    HR_PASS(hr_read_class_names(self->call, path, (hr_texts){}, &names, err));
    if (names.count != self->image_count)
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: has %zu lines for %zu images; it needs one class for each image and no "
                       "header, or rows of `filename,class`",
                       path, names.count, self->image_count);
    for (size_t i = 0; i < names.count; i++)
        self->images[i].class_name = self->class_names[i] = names.items[i];
    self->class_name_count = names.count;
    return HR_OK;
}

static bool has_second_column(const hr_table *table)
{
    for (size_t i = 0; i < table->row_count; i++)
        if (table->rows[i].cells[0][0] != '#' && *hr_get_cell(&table->rows[i], 1))
            return true;
    return false;
}

hr_status apply_label_file(const hr_image_reader *reader, const char *path, const char *source,
                           hr_tree *tree, hr_error *err)
{
    label_parser self = {reader->call};
    hr_table table;
    HR_PASS(hr_read_table(self.call, path, &table, err));
    HR_PASS(index_images(&self, reader, source, tree, err));
    const char **names = self.class_names = self.call->worker->alloc(
        self.call->worker, HR_MAX(table.row_count, self.image_count) * sizeof *names);
    HR_NEED(names, err);
    HR_PASS(has_second_column(&table) ? parse_table(&self, path, &table, err)
                                      : parse_list(&self, path, err));

    qsort(names, self.class_name_count, sizeof *names, compare_strings);
    size_t class_count = 0;
    for (size_t i = 0; i < self.class_name_count; i++)
        if (class_count == 0 || strcmp(names[i], names[class_count - 1]) != 0)
            names[class_count++] = names[i];
    tree->folders = (hr_texts){names, class_count};
    for (image_entry *image = self.images; image < self.images + self.image_count; image++) {
        if (!image->class_name)
            continue;
        const char **name =
            bsearch(&image->class_name, names, class_count, sizeof *names, compare_strings);
        image->file->folder = name - names;
    }
    return HR_OK;
}

hr_status check_numeric_class_names(const class_list *file_classes, const class_list *selected,
                                    hr_error *err)
{
    for (size_t i = 0; i < file_classes->names.count; i++) {
        const char *name = file_classes->names.items[i];
        if (!name[strspn(name, "0123456789")] &&
            (selected->origin == file_classes->origin || class_list_find(selected, name) < 0))
            return hr_fail(err, HR_ERR_CONFIG,
                           "'%s' is a number, not a class name; use a file with names, such as "
                           "LOC_val_solution.csv, or list the numbers in label order in `classes`",
                           name);
    }
    return HR_OK;
}
