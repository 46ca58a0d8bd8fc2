/* Attaches labels, boxes and masks to their images, so that geometric stages move them together. */
#include "tfds.h"

#include <headrace/vision.h>

#include <strings.h>

/* The length of "objects/" in the key "objects/bbox". */
static size_t get_group_length(const tfds_leaf *leaf)
{
    const char *slash = strrchr(leaf->key, '/');
    return slash ? (size_t)(slash + 1 - leaf->key) : 0;
}

static bool are_siblings(const tfds_leaf *a, const tfds_leaf *b)
{
    size_t length = get_group_length(a);
    return a->outer.rank == b->outer.rank && length == get_group_length(b) &&
           strncmp(a->key, b->key, length) == 0;
}

bool has_mask_name(const tfds_leaf *leaf)
{
    static const char *const words[] = {"mask",          "masks",    "seg",       "segmentation",
                                        "segmentations", "label",    "labels",    "annotation",
                                        "annotations",   "instance", "instances", "panoptic",
                                        "semantic",      "trimap",   "depth"};
    for (const char *word = leaf->key + get_group_length(leaf); *word;) {
        size_t length = strcspn(word, "_-. 0123456789");
        for (size_t i = 0; i < HR_COUNT(words); i++)
            if (length == strlen(words[i]) && strncasecmp(word, words[i], length) == 0)
                return true;
        word += length + (word[length] != 0);
    }
    return false;
}

static bool is_input_image(const tfds_leaf *leaf)
{
    return leaf_is_decodable_image(leaf) && !leaf->is_mask;
}

/* The still image named `image` or `image_left`, or else the only one that is not a mask. */
static const tfds_leaf *find_main_image(const tfds_schema *schema)
{
    const tfds_leaf *found = nullptr;
    size_t count = 0;
    for (const tfds_leaf *leaf = schema->leaves; leaf < schema->leaves + schema->count; leaf++)
        if (is_input_image(leaf) && leaf->outer.rank == 0) {
            if (strcmp(leaf->key, "image") == 0 || strcmp(leaf->key, "image_left") == 0)
                return leaf;
            found = leaf;
            count++;
        }
    return count == 1 ? found : nullptr;
}

/* The only sibling of `mask` that is an image or a video, or else `main_image`. */
static const tfds_leaf *find_masked_image(const tfds_schema *schema, const tfds_leaf *mask,
                                          const tfds_leaf *main_image)
{
    const tfds_leaf *found = nullptr;
    size_t count = 0;
    for (const tfds_leaf *leaf = schema->leaves; leaf < schema->leaves + schema->count; leaf++)
        if (is_input_image(leaf) && are_siblings(leaf, mask)) {
            found = leaf;
            count++;
        }
    return count == 1 ? found : main_image;
}

/* The field of the ClassLabel `label` that is a sibling of `sibling`, or nullptr. */
static const char *find_label_field(const tfds_schema *schema, const tfds_leaf *sibling)
{
    for (const tfds_leaf *leaf = schema->leaves; leaf < schema->leaves + schema->count; leaf++)
        if (leaf->kind == LEAF_LABEL && are_siblings(leaf, sibling) &&
            strcmp(leaf->key + get_group_length(leaf), "label") == 0)
            return leaf->name;
    return nullptr;
}

void attach_to_images(const tfds_schema *schema, hr_recipe *recipe)
{
    const tfds_leaf *image = find_main_image(schema);
    const char *label = image ? find_label_field(schema, image) : nullptr;
    if (label)
        HR_STAGE(recipe, "tag", HR_ARG("field", label), HR_ARG("key", HR_TAG_LABELS),
                 HR_ARG("value", image->name));
    for (const tfds_leaf *leaf = schema->leaves; leaf < schema->leaves + schema->count; leaf++) {
        if (leaf->kind == LEAF_BOXES && image)
            HR_STAGE(recipe, "attach_boxes", HR_ARG("from", leaf->name),
                     HR_ARG("image", image->name), HR_ARG("format", leaf->box_format),
                     HR_ARG("unit", leaf->box_unit),
                     HR_ARG("labels", leaf->outer.rank ? find_label_field(schema, leaf) : nullptr));
        const tfds_leaf *masked = leaf->is_mask && leaf_is_decodable_image(leaf)
                                      ? find_masked_image(schema, leaf, image)
                                      : nullptr;
        if (masked)
            HR_STAGE(recipe, "attach_mask", HR_ARG("field", leaf->name),
                     HR_ARG("image", masked->name));
    }
}
