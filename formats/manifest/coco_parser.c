#include "coco_parser.h"
#include "coco_keypoints.h"
#include "coco_masks.h"
#include "json_stream.h"

#include <headrace/pack.h>

#include <stdlib.h>

typedef struct {
    hr_worker *worker;
    hr_coco_annotations *result;
    bool has_keypoint_names;
} parser;

/* ---- Members ---- */

/* Returns nullptr for a member that is absent, null, NaN (an empty object by now) or "". */
static const json_t *get_value(const json_t *element, const char *key)
{
    const json_t *json = json_object_get(element, key);
    bool is_empty = json_is_null(json) || (json_is_object(json) && json_object_size(json) == 0) ||
                    (json_is_string(json) && !*json_string_value(json));
    return is_empty ? nullptr : json;
}

/* An absent member is 0. */
static hr_status read_integer(const json_t *element, const char *key, int64_t *value, hr_error *err)
{
    const json_t *json = get_value(element, key);
    double number = !json || json_is_boolean(json) ? json_is_true(json) : parse_json_number(json);
    if (number != trunc(number))
        return hr_fail(err, HR_ERR_DATA, "\"%s\" is not an integer", key);
    *value = (int64_t)number;
    return HR_OK;
}

static hr_status read_id(const parser *self, const json_t *element, const char *key, hr_coco_id *id,
                         hr_error *err)
{
    const json_t *json = get_value(element, key);
    const char *string = json_string_value(json);
    if (!json)
        return hr_fail(err, HR_ERR_DATA, "\"%s\" is missing", key);
    *id = (hr_coco_id){.integer = string ? strtoll(string, nullptr, 10) : json_integer_value(json)};
    if (!string)
        return json_is_integer(json) ? HR_OK : read_integer(element, key, &id->integer, err);
    char canonical[24]; /* "007" stays a string, distinct from 7 */
    snprintf(canonical, sizeof canonical, "%" PRId64, id->integer);
    if (strcmp(canonical, string) != 0)
        HR_NEED(id->string = hr_format(self->worker, "%s", string), err);
    return HR_OK;
}

/* ---- Elements ---- */

/* Moves an element's HR_ERR_DATA to the list of errors, and passes on any other status. */
static hr_status defer_error(const parser *self, hr_status status, const char *array, size_t index,
                             hr_error *err)
{
    if (status != HR_ERR_DATA)
        return status;
    hr_coco_annotations *result = self->result;
    hr_error_prefix(err, "%s[%zu]", array, index);
    result->errors = hr_grow(self->worker, result->errors, result->error_count, sizeof(char *));
    const char *message = hr_format(self->worker, "%s", err->message);
    HR_NEED(result->errors && message, err);
    result->errors[result->error_count++] = message;
    return HR_OK;
}

/* LVIS has only a URL, which ends in the path within COCO's archives: train2017/1.jpg. */
static const char *get_file_name(const json_t *json)
{
    const char *name = json_string_value(get_value(json, "file_name"));
    const char *url = json_string_value(get_value(json, "coco_url"));
    const char *slash = url ? strrchr(url, '/') : nullptr;
    if (name || !slash)
        return name;
    slash = memrchr(url, '/', (size_t)(slash - url));
    return slash ? slash + 1 : url;
}

static hr_status parse_image(const parser *self, const json_t *json, hr_error *err)
{
    hr_coco_annotations *result = self->result;
    hr_coco_id id;
    HR_PASS(read_id(self, json, "id", &id, err));
    result->images =
        hr_grow(self->worker, result->images, result->image_count, sizeof(hr_coco_image));
    HR_NEED(result->images, err);
    hr_coco_image *image = &result->images[result->image_count++];
    *image = (hr_coco_image){id, .is_invalid = true};
    HR_PASS(read_integer(json, "height", &image->height, err));
    HR_PASS(read_integer(json, "width", &image->width, err));
    const char *name = get_file_name(json);
    if (!name)
        return hr_fail(err, HR_ERR_DATA, "has no string \"file_name\" or \"coco_url\"");
    HR_NEED(image->file_name = hr_format(self->worker, "%s", name), err);
    image->is_invalid = false;
    return HR_OK;
}

static hr_status parse_object(const parser *self, size_t index, const json_t *json, hr_error *err)
{
    hr_coco_annotations *result = self->result;
    hr_coco_id image_id;
    HR_PASS(read_id(self, json, "image_id", &image_id, err));
    result->objects =
        hr_grow(self->worker, result->objects, result->object_count, sizeof(hr_coco_object));
    HR_NEED(result->objects, err);
    hr_coco_object *object = &result->objects[result->object_count++];
    *object = (hr_coco_object){image_id, .index = (int64_t)index, .is_invalid = true};

    const json_t *box = get_value(json, "bbox"), *area = get_value(json, "area");
    double x = parse_json_number(json_array_get(box, 0)),
           width = parse_json_number(json_array_get(box, 2));
    double y = parse_json_number(json_array_get(box, 1)),
           height = parse_json_number(json_array_get(box, 3));
    if (json_array_size(box) != 4 || isnan(x + y + width + height))
        return hr_fail(
            err, HR_ERR_DATA,
            "\"bbox\" must be the four numbers x, y, width and height, as in instances_*.json");
    memcpy(object->box, ((float[]){(float)y, (float)x, (float)(y + height), (float)(x + width)}),
           sizeof object->box);
    object->area = (float)(area ? parse_json_number(area) : width * height);
    if (isnan(object->area))
        return hr_fail(err, HR_ERR_DATA, "\"area\" is not a number");
    object->score = (float)parse_json_number(get_value(json, "score"));
    HR_PASS(read_id(self, json, "category_id", &object->category_id, err));
    HR_PASS(read_integer(json, "iscrowd", &object->is_crowd, err));
    HR_PASS(encode_segmentation(get_value(json, "segmentation"), index, self->worker, &object->mask,
                                err));
    HR_PASS(parse_keypoints(get_value(json, "keypoints"), object, &result->keypoints, self->worker,
                            err));
    object->is_invalid = false;
    return HR_OK;
}

/* With no `name`, the id is the name. */
static hr_status add_category(const parser *self, hr_coco_id id, const char *name, hr_error *err)
{
    hr_coco_annotations *result = self->result;
    if (!id.string && id.integer < 0)
        return hr_fail(err, HR_ERR_DATA, "the category id %" PRId64 " is negative", id.integer);
    result->categories =
        hr_grow(self->worker, result->categories, result->category_count, sizeof(hr_coco_category));
    name = name ? hr_format(self->worker, "%s", name) : hr_coco_format_id(id, self->worker);
    HR_NEED(result->categories && name, err);
    result->categories[result->category_count++] = (hr_coco_category){id, name};
    result->has_generated_labels |= id.string != nullptr;
    return HR_OK;
}

static hr_status handle_image(void *state, size_t index, const json_t *json, hr_error *err)
{
    return defer_error(state, parse_image(state, json, err), "images", index, err);
}

static hr_status handle_object(void *state, size_t index, const json_t *json, hr_error *err)
{
    return defer_error(state, parse_object(state, index, json, err), "annotations", index, err);
}

static hr_status handle_category(void *state, size_t index, const json_t *json, hr_error *err)
{
    parser *self = state;
    hr_coco_id id;
    HR_PASS(read_id(self, json, "id", &id, err));
    HR_PASS(parse_keypoint_names(get_value(json, "keypoints"), &self->result->keypoints,
                                 &self->has_keypoint_names, self->worker, err));
    return add_category(state, id, json_string_value(get_value(json, "name")), err);
}

/* ---- Joining ---- */

static int compare_ids(const void *a, const void *b)
{
    const hr_coco_id *left = a, *right = b;
    if (left->string && right->string)
        return strcmp(left->string, right->string);
    if (left->string || right->string)
        return left->string ? 1 : -1;
    return (left->integer > right->integer) - (left->integer < right->integer);
}

static int compare_objects(const void *a, const void *b)
{
    const hr_coco_object *left = a, *right = b;
    int order = compare_ids(a, b);
    return order ? order : (left->index > right->index) - (left->index < right->index);
}

static hr_status fail_with_id(const parser *self, const char *cause, hr_coco_id id, hr_error *err)
{
    const char *string = hr_coco_format_id(id, self->worker);
    HR_NEED(string, err);
    return hr_fail(err, HR_ERR_DATA, "%s the id %s", cause, string);
}

static hr_status sort_images(const parser *self, hr_error *err)
{
    const hr_coco_annotations *result = self->result;
    if (result->image_count == 0)
        return hr_fail(err, HR_ERR_DATA, "%s",
                       result->error_count ? result->errors[0] : "lists no images");
    qsort(result->images, result->image_count, sizeof(hr_coco_image), compare_ids);
    for (size_t i = 1; i < result->image_count; i++)
        if (compare_ids(&result->images[i - 1], &result->images[i]) == 0)
            return fail_with_id(self, "two images have", result->images[i].id, err);
    return HR_OK;
}

/* A file that declares no category has those that its annotations use. */
static hr_status assign_labels(const parser *self, hr_error *err)
{
    hr_coco_annotations *result = self->result;
    if (result->category_count == 0)
        for (size_t i = 0; i < result->object_count; i++)
            if (!result->objects[i].is_invalid)
                HR_PASS(add_category(self, result->objects[i].category_id, nullptr, err));
    if (result->category_count == 0)
        return HR_OK;
    hr_coco_category *categories = result->categories;
    qsort(categories, result->category_count, sizeof *categories, compare_ids);
    size_t count = 0;
    for (size_t i = 0; i < result->category_count; i++) {
        hr_coco_category category = categories[i];
        category.label = result->has_generated_labels ? (int64_t)count + 1 : category.id.integer;
        if (count == 0 || compare_ids(&categories[count - 1], &category) != 0)
            categories[count++] = category;
        else if (strcmp(categories[count - 1].name, category.name) != 0)
            return fail_with_id(self, "two categories have", category.id, err);
    }
    result->category_count = count;
    return HR_OK;
}

/* An image with an invalid annotation is invalid too: without the box, it would present an object
 * as background. */
static hr_status join_object(const parser *self, hr_coco_object *object, hr_error *err)
{
    const hr_coco_annotations *result = self->result;
    hr_coco_image *image =
        bsearch(&object->image_id, result->images, result->image_count, sizeof *image, compare_ids);
    if (!image)
        return object->is_invalid ? HR_OK
                                  : fail_with_id(self, "no image has", object->image_id, err);
    if (image->object_count++ == 0)
        image->objects = object;
    image->is_invalid |= object->is_invalid;
    if (object->is_invalid)
        return HR_OK;
    const hr_coco_category *category =
        bsearch(&object->category_id, result->categories, result->category_count, sizeof *category,
                compare_ids);
    image->is_invalid |= !category;
    if (!category)
        return fail_with_id(self, "no category has", object->category_id, err);
    object->label = category->label;
    object->class_name = hr_bytes_of(category->name);
    return HR_OK;
}

hr_status coco_parse_annotations(hr_worker *worker, hr_call *call, char *text,
                                 hr_coco_annotations *result, hr_error *err)
{
    static const json_array_handler handlers[] = {{"images", handle_image},
                                                  {"annotations", handle_object},
                                                  {"categories", handle_category},
                                                  {}};
    parser self = {worker, result};
    *result = (hr_coco_annotations){};
    HR_PASS(parse_json_arrays(call, text, handlers, &self, err));
    HR_PASS(sort_images(&self, err));
    HR_PASS(assign_labels(&self, err));
    if (result->object_count > 0)
        qsort(result->objects, result->object_count, sizeof(hr_coco_object), compare_objects);
    for (size_t i = 0; i < result->object_count; i++) {
        hr_coco_object *object = &result->objects[i];
        HR_PASS(defer_error(&self, join_object(&self, object, err), "annotations",
                            (size_t)object->index, err));
    }
    return HR_OK;
}
