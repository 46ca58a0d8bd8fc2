#include "labels.h"

#include <headrace/pack/tables.h>
#include <headrace/video.h>

#include <float.h>

#define EXPECTED_COLUMNS                                                                           \
    "must be `video,label` or `video,frame,label`, or follow a header that names those columns"

/* Column indices. `frame` is -1 if there is no such column. */
typedef struct {
    int64_t video, frame, label;
    size_t count;
} column_layout;

typedef struct {
    hr_call *call;
    bool regression, has_decimal_comma;
    label_set *labels;
    hr_video *sorted_videos;
    column_layout header; /* its count is 0 before the first header */
    const char *first_unknown_video;
    int64_t unknown_video_count;
} label_parser;

static int compare_video_names(const void *a, const void *b)
{
    return strcmp(((const hr_video *)a)->name, ((const hr_video *)b)->name);
}

static hr_status parse_number(const char *text, const char *column_name, bool is_integer,
                              double *number, hr_error *err)
{
    char *end;
    *number = hr_strtod(text, &end);
    if (end == text || *end || !(fabs(*number) <= FLT_MAX))
        return hr_fail(err, HR_ERR_CONFIG, "the %s '%s' is not a number", column_name, text);
    if (is_integer && (*number != trunc(*number) || fabs(*number) >= 0x1p53))
        return hr_fail(err, HR_ERR_CONFIG, "the %s '%s' is not an integer of up to 15 digits",
                       column_name, text);
    return HR_OK;
}

/* Allocates `*array` at its first label. NaN marks an index without a label. */
static hr_status set_label(label_parser *self, double **array, int64_t index, double label,
                           hr_error *err)
{
    if (!*array) {
        int64_t count = self->labels->videos->frame_count;
        *array = self->call->worker->alloc(self->call->worker, (size_t)count * sizeof **array);
        HR_NEED(*array, err);
        for (int64_t i = 0; i < count; i++)
            (*array)[i] = NAN;
    }
    if (!isnan((*array)[index]) && (*array)[index] != label)
        return hr_fail(err, HR_ERR_CONFIG, "conflicts with the label %g on an earlier line",
                       (*array)[index]);
    (*array)[index] = label;
    return HR_OK;
}

static hr_status parse_frame_label(label_parser *self, const hr_video *video,
                                   const char *frame_text, char *label_text, hr_error *err)
{
    char *comma = strchr(label_text, ',');
    if (comma && self->regression && self->has_decimal_comma)
        *comma = '.';
    double frame, label;
    HR_PASS(parse_number(frame_text, "frame", true, &frame, err));
    HR_PASS(parse_number(label_text, "label", false, &label, err));
    if (!self->regression && parse_number(label_text, "label", true, &label, err) != HR_OK) {
        hr_error_append(err, "; regression=true accepts real numbers");
        return HR_ERR_CONFIG;
    }
    if (frame < 0 || frame >= (double)video->length)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' has the frames 0 to %" PRId64 ", and no frame %s",
                       video->name, video->length - 1, frame_text);
    return set_label(self, &self->labels->frame_labels,
                     get_first_frame_index(self->labels, video) + (int64_t)frame, label, err);
}

static size_t count_filled_cells(const hr_table_row *row)
{
    size_t count = row->cell_count;
    while (!*row->cells[count - 1])
        count--;
    return count;
}

static int64_t find_label_column(const hr_table_row *row)
{
    return hr_find_column(row, HR_TEXTS("label", "labels", "class", "classid"));
}

/* A header names the label column, and contains no number. */
static bool is_header(const hr_table_row *row)
{
    if (count_filled_cells(row) < 2 || find_label_column(row) < 0)
        return false;
    for (size_t i = 0; i < row->cell_count; i++)
        if (parse_number(row->cells[i], "", false, &(double){}, &(hr_error){""}) == HR_OK)
            return false;
    return true;
}

static hr_status parse_header(const hr_table_row *row, column_layout *layout, hr_error *err)
{
    *layout = (column_layout){
        .video = hr_find_column(row, HR_TEXTS("video", "videoname", "videoid", "clip", "name",
                                              "filename", "file", "path")),
        .frame = hr_find_column(row, HR_TEXTS("frame", "frameindex", "frameidx", "framenumber",
                                              "frameid", "startframe", "firstframe")),
        .label = find_label_column(row),
        .count = count_filled_cells(row),
    };
    /* If only one column is left, it is the video's whatever its title. */
    if (layout->video < 0 && layout->count == (layout->frame < 0 ? 2 : 3))
        do
            layout->video++;
        while (layout->video == layout->frame || layout->video == layout->label);
    if (layout->video < 0)
        return hr_fail(err, HR_ERR_CONFIG, "the header has no column named `video`");
    HR_PASS(hr_check_unique_column(row, layout->video, err));
    HR_PASS(hr_check_unique_column(row, layout->frame, err));
    return hr_check_unique_column(row, layout->label, err);
}

/* Without a header, or under one of the two default headers, the cell count selects the layout. */
static column_layout get_row_layout(const column_layout *header, const hr_table_row *row)
{
    bool is_default_header = header->video == 0 && (size_t)header->label + 1 == header->count &&
                             header->count == (header->frame < 0 ? 2 : 3);
    if (header->count && !is_default_header)
        return *header;
    size_t cell_count = header->count == 2 ? count_filled_cells(row) : row->cell_count;
    return cell_count <= 2 ? (column_layout){0, -1, 1, 2} : (column_layout){0, 1, 2, 3};
}

/* A video file may be named with or without its extension. */
static const hr_video *find_video(const label_parser *self, const char *name)
{
    const hr_videos *videos = self->labels->videos;
    if (videos->frames->is_in_video_file && hr_is_video_name(name))
        name = hr_format(self->call->worker, "%.*s", (int)(strrchr(name, '.') - name), name);
    return name ? bsearch(&(hr_video){name}, self->sorted_videos, (size_t)videos->count,
                          sizeof(hr_video), compare_video_names)
                : nullptr;
}

static hr_status parse_row(label_parser *self, const hr_table_row *row, hr_error *err)
{
    if (is_header(row))
        return parse_header(row, &self->header, err);
    column_layout layout = get_row_layout(&self->header, row);
    const char *name = hr_get_cell(row, layout.video);
    const hr_video *video = find_video(self, name);
    if (!video && row->cells[0][0] == '#')
        return HR_OK;
    if (count_filled_cells(row) > layout.count || (size_t)layout.label >= row->cell_count)
        return hr_fail(err, HR_ERR_CONFIG, "has %zu cells, but " EXPECTED_COLUMNS, row->cell_count);

    char *label_text = row->cells[layout.label];
    double label;
    if (!video) {
        /* Rejects a header with unknown titles, whose columns could be misread. */
        if (!self->header.count && !strpbrk(label_text, "0123456789"))
            return hr_fail(err, HR_ERR_CONFIG, EXPECTED_COLUMNS);
        if (self->unknown_video_count++ == 0)
            self->first_unknown_video = name;
        return HR_OK;
    }
    if (*hr_get_cell(row, layout.frame))
        return parse_frame_label(self, video, row->cells[layout.frame], label_text, err);
    HR_PASS(parse_number(label_text, "label", true, &label, err));
    return set_label(self, &self->labels->video_labels, get_first_frame_index(self->labels, video),
                     label, err);
}

/* Counts the title rows: those with a single cell that precede a header. */
static size_t count_title_rows(const hr_table *table)
{
    size_t count = 0;
    while (count < table->row_count && count_filled_cells(&table->rows[count]) == 1)
        count++;
    return count < table->row_count && is_header(&table->rows[count]) ? count : 0;
}

/* Extends each frame label to the next one. Fails if `video` lacks labels that others have. */
static hr_status fill_missing_labels(const label_set *labels, const hr_video *video, hr_error *err)
{
    int64_t first = get_first_frame_index(labels, video);
    if (labels->video_labels && isnan(labels->video_labels[first]))
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' has no label, but other videos have one; -1 means unlabelled",
                       video->name);
    if (!labels->frame_labels)
        return HR_OK;
    if (isnan(labels->frame_labels[first]))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' has no label for frame 0; frames count from 0",
                       video->name);
    for (int64_t i = first + 1; i < first + video->length; i++)
        if (isnan(labels->frame_labels[i]))
            labels->frame_labels[i] = labels->frame_labels[i - 1];
    return HR_OK;
}

hr_status read_labels(hr_call *call, const char *path, const hr_videos *videos, bool regression,
                      label_set *labels, hr_error *err)
{
    *labels = (label_set){videos};
    hr_table table;
    HR_PASS(hr_read_table(call, path, &table, err));
    size_t size = (size_t)videos->count * sizeof(hr_video);
    label_parser self = {call, regression, table.delimiter == ';', labels,
                         call->worker->alloc(call->worker, size)};
    HR_NEED(self.sorted_videos, err);
    qsort(memcpy(self.sorted_videos, videos->items, size), (size_t)videos->count, sizeof(hr_video),
          compare_video_names);

    for (size_t i = count_title_rows(&table); i < table.row_count; i++)
        HR_TRY(parse_row(&self, &table.rows[i], err), err, "%s: line %" PRId64, path,
               table.rows[i].line_number);
    if (!labels->video_labels && !labels->frame_labels)
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: names none of the videos, which are named by directory, such as '%s'",
                       path, videos->items->name);
    if (self.unknown_video_count)
        call->note(call,
                   "%s: %" PRId64 " rows name videos that are not in the source, such as '%s'",
                   path, self.unknown_video_count, self.first_unknown_video);
    for (int64_t i = 0; i < videos->count; i++)
        HR_TRY(fill_missing_labels(labels, &videos->items[i], err), err, "%s", path);
    return HR_OK;
}
