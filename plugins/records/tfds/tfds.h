/* Reads a dataset directory that TensorFlow Datasets has prepared. */
#ifndef RECORDS_TFDS_H
#define RECORDS_TFDS_H

#include <headrace/pipeline.h>

#include <jansson.h>

/* ---- directory.c ---- */

/* Sets `directory` to the one with dataset_info.json that `root` and `name` select. `name` is
 * "name[/config][:version]", or nullptr. */
hr_status tfds_find_directory(hr_recipe *recipe, const char *root, const char *name,
                              const char **directory, hr_error *err);

/* ---- metadata.c ---- */

hr_status tfds_glob(hr_recipe *recipe, const char *directory, const char *pattern, hr_texts *paths,
                    hr_error *err);
/* `content->data` is nullptr if `directory` has no such file. */
hr_status tfds_read_text(hr_recipe *recipe, const char *directory, const char *name,
                         hr_bytes *content, hr_error *err);
/* The caller releases `json`, which is nullptr if `directory` has no such file. */
hr_status tfds_read_json(hr_recipe *recipe, const char *directory, const char *name, json_t **json,
                         hr_error *err);

/* Returns the member `name`, which may be in snake case or camel case, or nullptr. */
json_t *get_member(const json_t *object, const char *name);
const char *get_string_member(const json_t *object, const char *name, const char *default_value);
/* Returns a non-negative integer, quoted or not; -1 for any other value. */
int64_t parse_count(const json_t *json);

/* ---- splits.c ---- */

/* Adds the segments of each of `specs`, which are in the split grammar. With none, adds the default
 * split of the mode. */
hr_status tfds_add_splits(hr_recipe *recipe, const char *directory, const json_t *info,
                          hr_texts specs, hr_error *err);

/* ---- schema.c ---- */

typedef struct tfds_leaf {
    const char *key;
    const char *label_file;
    const char *unsupported_type; /* if set, the leaf cannot be read */
    enum { LEAF_TENSOR, LEAF_IMAGE, LEAF_LABEL, LEAF_BOXES } kind;
    enum { ENCODING_NONE, ENCODING_BYTES, ENCODING_ZLIB } encoding;
    hr_dtype dtype;
    hr_shape shape; /* of one element */
    hr_shape outer; /* the lengths of the enclosing sequences */
    bool optional;
    int64_t class_count;
    const char *box_format, *box_unit; /* of LEAF_BOXES; box_unit is nullptr unless declared */
    bool is_mask;                      /* a LEAF_IMAGE of class or instance numbers */

    const char *name;      /* of its field */
    int32_t sequence_rank; /* the number of axes of `outer` that its field has */
} tfds_leaf;

typedef struct tfds_schema {
    tfds_leaf *leaves;
    size_t count;
} tfds_schema;

/* Flattens features.json, in any of its forms. */
hr_status tfds_read_schema(hr_recipe *recipe, const json_t *features, tfds_schema *schema,
                           hr_error *err);

/* ---- leaves.c: a leaf's features and stages, in the order in which they are added ---- */

/* Parses the leaf into a dense field, whose values may still be encoded. */
hr_status leaf_add_features(hr_recipe *recipe, const tfds_leaf *leaf, hr_error *err);
/* Appends to `names` the fields that leaf_add_features makes, at most HR_MAX_RANK. */
hr_status leaf_list_fields(hr_recipe *recipe, const tfds_leaf *leaf, const char **names,
                           size_t *count, hr_error *err);
/* Converts the field to its declared type. Images stay encoded if `dct` is nullptr. */
hr_status leaf_add_decoding(hr_recipe *recipe, const tfds_leaf *leaf, const char *dct,
                            hr_error *err);
hr_status leaf_add_classes(hr_recipe *recipe, const tfds_leaf *leaf, const char *directory,
                           hr_error *err);
/* Whether the leaf's field is an image or a clip, once decoded. */
bool leaf_is_decodable_image(const tfds_leaf *leaf);

/* ---- geometry.c ---- */

/* Whether the last part of the leaf's key has a word such as "mask" or "segmentation". */
bool has_mask_name(const tfds_leaf *leaf);
void attach_to_images(const tfds_schema *schema, hr_recipe *recipe);

#endif
