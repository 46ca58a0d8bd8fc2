#include "yolo_labels.h"

#include <headrace/mask_encoding.h>

#include <yaml.h>

constexpr size_t MAX_FILE_SIZE = 4 << 20;

static hr_status check_size(hr_bytes content, hr_error *err)
{
    return content.size <= MAX_FILE_SIZE
               ? HR_OK
               : hr_fail(err, HR_ERR_DATA, "exceeds the limit of %zu bytes", MAX_FILE_SIZE);
}

/* `numbers` has space for one more than half of the length of `line`. */
static hr_status parse_numbers(char *line, double *numbers, size_t *count, hr_error *err)
{
    *count = 0;
    for (char *end; *line; line = end + strspn(end, " \t")) {
        double number = hr_strtod(line, &end);
        if (end == line || !isfinite(number) || !strchr(" \t", *end))
            return hr_fail(err, HR_ERR_DATA, "\"%.20s\" is not a number", line);
        numbers[(*count)++] = number;
    }
    return HR_OK;
}

static hr_status check_fractions(const double *numbers, size_t count, hr_error *err)
{
    /* Rounding may put a point slightly outside its image. */
    constexpr double tolerance = 0.01;
    for (size_t i = 0; i < count; i++)
        if (numbers[i] < -tolerance || numbers[i] > 1 + tolerance)
            return hr_fail(err, HR_ERR_DATA, "%g is not a fraction from 0 to 1", numbers[i]);
    return HR_OK;
}

static void set_box(hr_coco_object *object, double top, double left, double bottom, double right)
{
    memcpy(object->box, ((float[]){(float)top, (float)left, (float)bottom, (float)right}),
           sizeof object->box);
}

static hr_status parse_box(const double *numbers, hr_image_size size, hr_coco_object *object,
                           hr_error *err)
{
    HR_PASS(check_fractions(numbers, 4, err));
    double x = numbers[0] * size.width, width = numbers[2] * size.width;
    double y = numbers[1] * size.height, height = numbers[3] * size.height;
    set_box(object, y - height / 2, x - width / 2, y + height / 2, x + width / 2);
    object->area = (float)(width * height);
    return HR_OK;
}

/* With no visibility, a negative coordinate marks an unlabelled keypoint, as in Ultralytics. */
static hr_status parse_keypoints(const double *numbers, const yolo_layout *layout,
                                 hr_coco_object *object, hr_worker *worker, hr_error *err)
{
    float *point = worker->alloc(worker, 3 * layout->keypoint_count * sizeof *point);
    HR_NEED(object->keypoints = point, err);
    object->keypoint_count = layout->keypoint_count;
    for (size_t i = 0; i < layout->keypoint_count;
         i++, point += 3, numbers += layout->keypoint_size) {
        point[0] = (float)(numbers[0] * layout->size.width);
        point[1] = (float)(numbers[1] * layout->size.height);
        point[2] = layout->keypoint_size == 3         ? (float)numbers[2]
                   : numbers[0] < 0 || numbers[1] < 0 ? 0
                                                      : 2;
        if (point[2] > 0)
            HR_TRY(check_fractions(numbers, 2, err), err, "keypoint %zu", i);
    }
    return HR_OK;
}

/* Converts `coordinates` to pixels. The box is the polygon's bounds. */
static hr_status parse_polygon(double *coordinates, size_t point_count, hr_image_size size,
                               hr_coco_object *object, hr_worker *worker, hr_error *err)
{
    HR_PASS(check_fractions(coordinates, 2 * point_count, err));
    double left = INFINITY, top = INFINITY, right = -INFINITY, bottom = -INFINITY, area = 0;
    for (size_t i = 0; i < point_count; i++) {
        const double x = coordinates[2 * i] *= size.width,
                     y = coordinates[2 * i + 1] *= size.height;
        left = fmin(left, x);
        right = fmax(right, x);
        top = fmin(top, y);
        bottom = fmax(bottom, y);
    }
    for (size_t i = 0; i < point_count; i++) {
        const double *point = coordinates + 2 * i,
                     *next = coordinates + 2 * ((i + 1) % point_count);
        area += (point[0] * next[1] - next[0] * point[1]) / 2;
    }
    set_box(object, top, left, bottom, right);
    object->area = (float)fabs(area);
    uint8_t *mask = worker->alloc(worker, HR_MASK_PREFIX_SIZE +
                                              (2 * point_count + 1) * HR_MAX_MASK_NUMBER_SIZE);
    HR_NEED(mask, err);
    const uint8_t *end = hr_write_polygon(mempcpy(mask, HR_MASK_POLYGONS, HR_MASK_PREFIX_SIZE),
                                          coordinates, point_count);
    object->mask = (hr_bytes){mask, (size_t)(end - mask)};
    return HR_OK;
}

static hr_status parse_line(char *line, const yolo_layout *layout, hr_coco_object *object,
                            hr_worker *worker, hr_error *err)
{
    size_t count;
    double *numbers = worker->alloc(worker, (strlen(line) / 2 + 1) * sizeof *numbers);
    HR_NEED(numbers, err);
    HR_PASS(parse_numbers(line, numbers, &count, err));
    const size_t pose_count = 5 + layout->keypoint_count * layout->keypoint_size;
    if (count < 5)
        return hr_fail(err, HR_ERR_DATA, "has %zu numbers, not a class, x, y, width and height",
                       count);
    if (numbers[0] < 0 || numbers[0] > INT32_MAX || numbers[0] != trunc(numbers[0]))
        return hr_fail(err, HR_ERR_DATA, "the class %g is not an integer from 0", numbers[0]);
    *object = (hr_coco_object){.label = (int64_t)numbers[0], .score = NAN};
    if (count == 6) {
        HR_PASS(check_fractions(&numbers[5], 1, err));
        object->score = (float)numbers[5];
    }
    if (count <= 6)
        return parse_box(numbers + 1, layout->size, object, err);
    if (count == pose_count) {
        HR_PASS(parse_box(numbers + 1, layout->size, object, err));
        return parse_keypoints(numbers + 5, layout, object, worker, err);
    }
    if (layout->keypoint_count > 0)
        return hr_fail(
            err, HR_ERR_DATA,
            "has %zu numbers, but a class, a box and the keypoints of `kpt_shape` are %zu", count,
            pose_count);
    if (count % 2 == 0)
        return hr_fail(err, HR_ERR_DATA,
                       "the polygon has an odd count of coordinates, %zu; keypoints need "
                       "`kpt_shape` in data.yaml",
                       count - 1);
    return parse_polygon(numbers + 1, count / 2, layout->size, object, worker, err);
}

hr_status parse_yolo_labels(hr_bytes content, yolo_layout layout, hr_worker *worker,
                            hr_coco_object **objects, size_t *count, hr_error *err)
{
    *objects = nullptr;
    *count = 0;
    HR_PASS(check_size(content, err));
    if (hr_require_text("the file", &content, err) != HR_OK)
        return HR_ERR_DATA;
    hr_lines lines = {hr_format(worker, "%.*s", (int)content.size,
                                content.size ? (const char *)content.data : "")};
    HR_NEED(lines.rest, err);
    for (char *line; (line = hr_lines_next(&lines)); ++*count) {
        HR_NEED(*objects = hr_grow(worker, *objects, *count, sizeof **objects), err);
        HR_TRY(parse_line(line, &layout, &(*objects)[*count], worker, err), err, "line %" PRId64,
               lines.number);
    }
    return HR_OK;
}

/* ---- data.yaml ---- */

typedef struct list_parser {
    hr_worker *worker;
    const char *key;
    hr_texts *items;
    int depth;
    size_t item_count; /* of the top-level mapping, whose even items are keys */
    bool is_in_list, is_mapping, has_key;
} list_parser;

static hr_status handle_event(list_parser *self, const yaml_event_t *event, hr_error *err)
{
    constexpr int max_depth = 16;
    bool is_mapping = event->type == YAML_MAPPING_START_EVENT;
    if (is_mapping || event->type == YAML_SEQUENCE_START_EVENT) {
        self->item_count += self->depth == 1;
        self->is_mapping = is_mapping;
        return ++self->depth <= max_depth
                   ? HR_OK
                   : hr_fail(err, HR_ERR_DATA, "is nested deeper than %d levels", max_depth);
    }
    self->depth -= event->type == YAML_MAPPING_END_EVENT || event->type == YAML_SEQUENCE_END_EVENT;
    self->item_count += self->depth == 1 && event->type == YAML_ALIAS_EVENT;
    if (event->type != YAML_SCALAR_EVENT)
        return HR_OK;
    const char *text = (const char *)event->data.scalar.value;
    if (self->depth == 1)
        self->is_in_list = self->item_count++ % 2 == 0 && strcmp(text, self->key) == 0;
    if (self->depth != 2 || !self->is_in_list)
        return HR_OK;
    self->has_key = self->is_mapping && !self->has_key;
    if (!self->has_key)
        return hr_append_text(self->worker, self->items, hr_format(self->worker, "%s", text), err);
    return strtoull(text, nullptr, 10) == self->items->count
               ? HR_OK
               : hr_fail(err, HR_ERR_DATA, "the keys of `%s` must count from 0, in order",
                         self->key);
}

hr_status parse_yolo_list(hr_bytes content, const char *key, hr_worker *worker, hr_texts *items,
                          hr_error *err)
{
    list_parser self = {worker, key, items};
    yaml_parser_t parser;
    *items = (hr_texts){};
    HR_PASS(check_size(content, err));
    HR_NEED(yaml_parser_initialize(&parser), err);
    yaml_parser_set_input_string(&parser, content.data, content.size);
    hr_status status = HR_OK;
    for (bool has_ended = false; status == HR_OK && !has_ended;) {
        yaml_event_t event;
        status = yaml_parser_parse(&parser, &event)
                     ? handle_event(&self, &event, err)
                     : hr_fail(err, HR_ERR_DATA, "line %zu: %s", parser.problem_mark.line + 1,
                               parser.problem ? parser.problem : "out of memory");
        has_ended = event.type == YAML_STREAM_END_EVENT;
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return status;
}

/* Returns SIZE_MAX unless `text` is an integer from 0. */
static size_t parse_index(const char *text)
{
    char *end;
    const long long index = strtoll(text, &end, 10);
    return end == text || *end || index < 0 ? SIZE_MAX : (size_t)index;
}

hr_status parse_yolo_keypoint_layout(hr_bytes content, hr_worker *worker,
                                     hr_coco_keypoints *keypoints, size_t *keypoint_size,
                                     hr_error *err)
{
    hr_texts shape, indices;
    *keypoints = (hr_coco_keypoints){};
    *keypoint_size = 0;
    HR_PASS(parse_yolo_list(content, "kpt_shape", worker, &shape, err));
    if (shape.count == 0)
        return HR_OK;
    const size_t count = parse_index(shape.items[0]),
                 size = parse_index(shape.items[shape.count - 1]);
    if (shape.count != 2 || count < 1 || count > HR_COCO_MAX_KEYPOINTS || size < 2 || size > 3)
        return hr_fail(err, HR_ERR_DATA,
                       "`kpt_shape` must be [keypoints, 2 or 3], with up to %d keypoints",
                       HR_COCO_MAX_KEYPOINTS);
    keypoints->count = count;
    *keypoint_size = size;
    HR_PASS(parse_yolo_list(content, "flip_idx", worker, &indices, err));
    for (size_t i = 0; i < indices.count; i++) {
        const size_t other = parse_index(indices.items[i]);
        if (indices.count != count || other >= count || parse_index(indices.items[other]) != i)
            return hr_fail(err, HR_ERR_DATA,
                           "`flip_idx` must have an index for each of the %zu keypoints, and swap "
                           "them in pairs",
                           count);
        if (i > other)
            continue;
        HR_PASS(hr_append_text(worker, &keypoints->flip_pairs, indices.items[other], err));
        HR_PASS(hr_append_text(worker, &keypoints->flip_pairs, indices.items[i], err));
    }
    return HR_OK;
}
