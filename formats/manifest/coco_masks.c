#include "coco_masks.h"

#include "json_stream.h"

#include <headrace/mask_encoding.h>
#include <headrace/text.h>

/* On the heap, since the worker's memory lasts until the whole file is parsed. */
typedef struct {
    uint8_t *text, *end;
    double *coordinates;
} mask_writer;

static hr_status begin_mask(mask_writer *self, const char *prefix, size_t number_count,
                            size_t text_size, hr_error *err)
{
    self->text = malloc(HR_MASK_PREFIX_SIZE + number_count * HR_MAX_MASK_NUMBER_SIZE + text_size);
    self->coordinates = calloc(number_count, sizeof *self->coordinates);
    HR_NEED(self->text && self->coordinates, err);
    self->end = mempcpy(self->text, prefix, HR_MASK_PREFIX_SIZE);
    return HR_OK;
}

static hr_status write_polygon(mask_writer *self, const json_t *polygon, hr_error *err)
{
    const size_t count = json_array_size(polygon);
    if (!json_is_array(polygon))
        return hr_fail(err, HR_ERR_DATA, "is not a list of numbers");
    for (size_t i = 0; i < count; i++) {
        self->coordinates[i] = parse_json_number(json_array_get(polygon, i));
        if (!(fabs(self->coordinates[i]) <= HR_MAX_POLYGON_COORDINATE))
            return hr_fail(err, HR_ERR_DATA, "coordinate %zu is not a number of magnitude up to %d",
                           i, HR_MAX_POLYGON_COORDINATE);
    }
    if (count % 2 != 0)
        return hr_fail(err, HR_ERR_DATA, "has an odd count of coordinates, %zu", count);
    self->end = hr_write_polygon(self->end, self->coordinates, count / 2);
    return HR_OK;
}

/* Some tools write a single polygon without the list around it. */
static hr_status write_polygons(mask_writer *self, const json_t *polygons, hr_error *err)
{
    const bool is_nested = json_is_array(json_array_get(polygons, 0));
    const size_t polygon_count = is_nested ? json_array_size(polygons) : 1;
    size_t number_count = json_array_size(polygons) + 1;
    for (size_t i = 0; i < polygon_count; i++)
        number_count += json_array_size(json_array_get(polygons, i));
    HR_PASS(begin_mask(self, HR_MASK_POLYGONS, number_count, 0, err));
    for (size_t i = 0; i < polygon_count; i++)
        HR_TRY(write_polygon(self, is_nested ? json_array_get(polygons, i) : polygons, err), err,
               "polygon %zu", i);
    return HR_OK;
}

static bool read_count(const json_t *json, int64_t *count)
{
    const double number = parse_json_number(json);
    *count = number >= 0 ? (int64_t)number : 0;
    return (double)*count == number;
}

static hr_status write_runs(mask_writer *self, const json_t *runs, hr_error *err)
{
    const json_t *size = json_object_get(runs, "size"), *counts = json_object_get(runs, "counts");
    int64_t height, width, previous[2] = {};
    if (json_array_size(size) != 2 || !read_count(json_array_get(size, 0), &height) ||
        !read_count(json_array_get(size, 1), &width) ||
        !(json_is_array(counts) || json_is_string(counts)))
        return hr_fail(err, HR_ERR_DATA,
                       "must be a list of polygons, or an RLE with \"counts\" and the \"size\" "
                       "[height, width]");
    HR_PASS(begin_mask(self, HR_MASK_RUNS, json_array_size(counts) + 2, json_string_length(counts),
                       err));
    self->end = hr_write_mask_number(hr_write_mask_number(self->end, height), width);
    if (json_is_string(counts))
        self->end = mempcpy(self->end, json_string_value(counts), json_string_length(counts));
    for (size_t i = 0; i < json_array_size(counts); i++) {
        int64_t length;
        if (!read_count(json_array_get(counts, i), &length))
            return hr_fail(err, HR_ERR_DATA, "run %zu of the RLE is not an integer from 0", i);
        self->end = hr_write_mask_number(self->end, length - (i > 2 ? previous[i % 2] : 0));
        previous[i % 2] = length;
    }
    return HR_OK;
}

hr_status encode_segmentation(const json_t *segmentation, size_t index, hr_worker *worker,
                              hr_bytes *mask, hr_error *err)
{
    *mask = hr_bytes_of("");
    if (!segmentation || (json_is_array(segmentation) && json_array_size(segmentation) == 0))
        return HR_OK;
    mask_writer writer = {};
    const hr_status status = json_is_array(segmentation)
                                 ? write_polygons(&writer, segmentation, err)
                                 : write_runs(&writer, segmentation, err);
    const char *text = nullptr;
    if (status == HR_ERR_DATA)
        text = hr_format(worker, HR_MASK_ERROR "annotations[%zu]: \"segmentation\": %s", index,
                         err->message);
    else if (status == HR_OK) {
        /* A zero byte is as invalid as any other that no number holds, but would end the text. */
        for (uint8_t *at = writer.text; (at = memchr(at, 0, (size_t)(writer.end - at)));)
            *at = ' ';
        text =
            hr_format(worker, "%.*s", (int)(writer.end - writer.text), (const char *)writer.text);
    }
    free(writer.text);
    free(writer.coordinates);
    HR_NEED(text, err);
    *mask = hr_bytes_of(text);
    return HR_OK;
}
