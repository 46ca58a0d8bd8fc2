/* COCO's annotation file. Accepted input must be JSON, except for NaN and Infinity. */
#include "fuzz.h"

#include "coco_parser.h"

void try_input(hr_bytes input)
{
    hr_error err = {""};
    hr_coco_annotations result;
    hr_bytes content = input;
    if (!accepted(hr_require_text("file", &content, &err), &err))
        return;
    char *text = (char *)take_text(&content);
    if (!accepted(coco_parse_annotations(&guarded_worker, nullptr, text, &result, &err), &err))
        return;
    size_t object_count = 0, bom_size = input.data[0] == 0xef ? 3 : 0;
    for (const hr_coco_image *image = result.images; image < result.images + result.image_count;
         image++)
        for (size_t i = 0; i < image->object_count; i++, object_count++) {
            const hr_coco_object *object = &image->objects[i];
            REQUIRE(strcmp(hr_coco_format_id(object->image_id, &guarded_worker),
                           hr_coco_format_id(image->id, &guarded_worker)) == 0);
            REQUIRE(object->keypoint_count <= result.keypoints.count);
            REQUIRE(object->mask.size == 0 || !memchr(object->mask.data, 0, object->mask.size));
            REQUIRE(image->is_invalid ||
                    (image->file_name && object->class_name.data && object->label >= 0));
        }
    REQUIRE(result.error_count > 0 || object_count == result.object_count);
    if (memmem(input.data, input.size, "NaN", 3) || memmem(input.data, input.size, "Infinity", 8))
        return;
    json_t *json = json_loadb((const char *)input.data + bom_size, input.size - bom_size,
                              JSON_ALLOW_NUL, nullptr);
    REQUIRE(json);
    json_decref(json);
}

void prepare(void)
{
    add_seed(LITERAL(
        "{\"info\": {}, \"images\": [{\"id\": 1, \"file_name\": \"a\", \"height\": 4, \"width\": "
        "4}],\n"
        "\"annotations\": [{\"image_id\": 1, \"category_id\": 2, \"bbox\": [0, 1, 2.5, 3], "
        "\"iscrowd\": 0, \"area\": 1e1}], \"categories\": [{\"id\": 2, \"name\": \"cat\"}]}"));
    add_seed(
        LITERAL("{\"images\": [{\"id\": 1, \"file_name\": \"a\"}], \"annotations\": ["
                "{\"image_id\": 1, \"category_id\": 2, \"bbox\": [0, 1, 2, 3], \"keypoints\": [1, "
                "2, 2, 0, 0, 0], \"segmentation\": [[0, 1, 2.5, 3, 4, 0]]}, "
                "{\"image_id\": 1, \"category_id\": 2, \"bbox\": [0, 1, 2, 3], \"segmentation\": "
                "{\"size\": [2, 3], \"counts\": [1, 2, 2, 1]}}, "
                "{\"image_id\": 1, \"category_id\": 2, \"bbox\": [0, 1, 2, 3], \"segmentation\": "
                "{\"size\": [2, 3], \"counts\": \"123\"}}], "
                "\"categories\": [{\"id\": 2, \"keypoints\": [\"left_eye\", \"right_eye\"]}]}"));
    add_seed(LITERAL("{\"images\": [{\"id\": \"a\", \"coco_url\": \"x/y/z\"}], \"annotations\": "
                     "[{\"image_id\": \"a\", \"category_id\": \"b\", \"bbox\": [\"0\", 1, 2, 3], "
                     "\"area\": NaN}], \"categories\": null}"));
}
