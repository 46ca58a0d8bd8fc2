/* Adds the features and stages that convert a leaf's stored form to its field. */
#include "tfds.h"

#include <headrace/text.h>
#include <headrace/vision.h>

static int32_t count_unknown_dims(const hr_shape *shape)
{
    int32_t count = 0;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        count += shape->dims[axis] < 0;
    return count;
}

static hr_ints get_dims(const hr_shape *shape)
{
    return (hr_ints){shape->dims, (size_t)shape->rank};
}

static bool is_ragged(const tfds_leaf *leaf)
{
    return leaf->outer.rank > 1;
}

static bool stores_shape(const tfds_leaf *leaf)
{
    return leaf->encoding != ENCODING_NONE && count_unknown_dims(&leaf->shape) > 1;
}

static hr_dtype get_stored_dtype(const tfds_leaf *leaf)
{
    if (leaf->kind == LEAF_IMAGE || leaf->encoding != ENCODING_NONE || leaf->dtype == HR_BYTES)
        return HR_BYTES;
    return leaf->dtype <= HR_INT64 || leaf->dtype == HR_BOOL ? HR_INT64 : HR_FLOAT32;
}

/* Returns the YAML of the value that tensorflow-datasets gives for an absent optional feature. */
static const char *get_absent_value(const tfds_leaf *leaf)
{
    static const char *const minimums[HR_BYTES] = {[HR_INT8] = "-128",
                                                   [HR_INT16] = "-32768",
                                                   [HR_INT32] = "-2147483648",
                                                   [HR_INT64] = "-9223372036854775808",
                                                   [HR_FLOAT16] = "-65504",
                                                   [HR_BFLOAT16] = "-3.3895314e38",
                                                   [HR_FLOAT32] = "-3.4028234663852886e38",
                                                   [HR_FLOAT64] = "-.inf"};
    return get_stored_dtype(leaf) == HR_BYTES ? "''"
           : minimums[leaf->dtype]            ? minimums[leaf->dtype]
                                              : "0";
}

static const char *format_shape_name(hr_recipe *recipe, const tfds_leaf *leaf)
{
    return recipe->format(recipe, "%s/shape", leaf->name);
}

static const char *format_lengths_name(hr_recipe *recipe, const tfds_leaf *leaf, int32_t level)
{
    return level ? recipe->format(recipe, "%s/row_lengths_%d", leaf->name, level)
                 : recipe->format(recipe, "%s/row_lengths", leaf->name);
}

/* Adds `element` with the axes of the leaf's sequences. Nested sequences are stored flattened. */
static hr_status add_stored_feature(hr_recipe *recipe, const tfds_leaf *leaf, hr_feature element,
                                    hr_error *err)
{
    HR_NEED(element.key && element.name, err);
    hr_shape full_shape = is_ragged(leaf) ? HR_SHAPE(-1) : leaf->outer;
    for (int32_t axis = 0; axis < element.shape.rank; axis++)
        full_shape.dims[full_shape.rank++] = element.shape.dims[axis];
    int32_t unknown_count = count_unknown_dims(&full_shape);
    if (unknown_count > 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "features.json: %s: the shape %s has several unknown sizes, but no encoding",
                       leaf->key, hr_shape_format(&full_shape).text);
    if (is_ragged(leaf))
        HR_NEED(element.key = recipe->format(recipe, "%s/ragged_flat_values", element.key), err);
    bool has_variable_inner_dim = unknown_count && full_shape.dims[0] >= 0;
    element.shape = has_variable_inner_dim ? HR_SHAPE(-1) : full_shape;
    element.fallback = leaf->optional && !unknown_count ? get_absent_value(leaf) : nullptr;
    recipe->feature(recipe, &element);
    if (has_variable_inner_dim)
        HR_STAGE(recipe, "reshape", HR_ARG("field", element.name),
                 HR_ARG("shape", get_dims(&full_shape)));
    return HR_OK;
}

static hr_status add_raw_decoding(hr_recipe *recipe, const tfds_leaf *leaf, hr_error *err)
{
    if (leaf->encoding == ENCODING_NONE)
        return HR_OK;
    const char *sizes = format_shape_name(recipe, leaf);
    HR_NEED(sizes, err);
    HR_STAGE(recipe, "decode_raw", HR_ARG("field", leaf->name),
             HR_ARG("dtype", hr_dtype_name(leaf->dtype)), HR_ARG("shape", get_dims(&leaf->shape)),
             HR_ARG("shape_from", stores_shape(leaf) ? sizes : nullptr),
             HR_ARG("compressed", (bool)(leaf->encoding == ENCODING_ZLIB)));
    return HR_OK;
}

/* Splits from the innermost level outwards, which also splits the row lengths of the inner levels.
 */
static hr_status add_row_splitting(hr_recipe *recipe, const tfds_leaf *leaf, const char *key,
                                   hr_error *err)
{
    const char *lengths[HR_MAX_RANK];
    for (int32_t level = leaf->outer.rank - 2; level >= 0; level--) {
        const char *stored = recipe->format(recipe, "%s/ragged_row_lengths_%d", key, level);
        HR_NEED(stored && (lengths[level] = format_lengths_name(recipe, leaf, level)), err);
        HR_FEATURE(recipe, stored, HR_INT64, HR_DIMS(-1), .name = lengths[level]);
        for (int32_t inner = level; inner < leaf->outer.rank - 1; inner++)
            HR_STAGE(recipe, "split_rows",
                     HR_ARG("field", inner == level ? leaf->name : lengths[inner]),
                     HR_ARG("lengths", lengths[level]));
    }
    return HR_OK;
}

hr_status leaf_add_features(hr_recipe *recipe, const tfds_leaf *leaf, hr_error *err)
{
    if (leaf->unsupported_type)
        return hr_fail(err, HR_ERR_CONFIG,
                       "features.json: %s is a %s, which is not supported; exclude it with `keep`",
                       leaf->key, leaf->unsupported_type);
    bool is_single_string = leaf->kind == LEAF_IMAGE || leaf->encoding != ENCODING_NONE;
    hr_feature values = {leaf->key, get_stored_dtype(leaf),
                         is_single_string ? HR_SCALAR : leaf->shape, leaf->name};
    if (stores_shape(leaf)) {
        hr_feature sizes = {recipe->format(recipe, "%s/shape", leaf->key), HR_INT64,
                            HR_DIMS(leaf->shape.rank), format_shape_name(recipe, leaf)};
        HR_PASS(add_stored_feature(recipe, leaf, sizes, err));
        values.key = recipe->format(recipe, "%s/value", leaf->key);
    }
    HR_PASS(add_stored_feature(recipe, leaf, values, err));
    if (!is_ragged(leaf))
        return HR_OK;
    HR_PASS(add_raw_decoding(recipe, leaf, err));
    return add_row_splitting(recipe, leaf, values.key, err);
}

hr_status leaf_list_fields(hr_recipe *recipe, const tfds_leaf *leaf, const char **names,
                           size_t *count, hr_error *err)
{
    names[(*count)++] = leaf->name;
    if (stores_shape(leaf) && !is_ragged(leaf))
        HR_NEED(names[(*count)++] = format_shape_name(recipe, leaf), err);
    for (int32_t level = 1; level < leaf->outer.rank - 1; level++)
        HR_NEED(names[(*count)++] = format_lengths_name(recipe, leaf, level), err);
    return HR_OK;
}

bool leaf_is_decodable_image(const tfds_leaf *leaf)
{
    return leaf->kind == LEAF_IMAGE && leaf->sequence_rank <= 1;
}

static void add_image_decoding(hr_recipe *recipe, const tfds_leaf *leaf, const char *dct)
{
    const int64_t *sizes = leaf->shape.dims;
    bool is_float = leaf->dtype == HR_FLOAT32; /* each number is the four channels of a pixel */
    HR_STAGE(recipe, "decode_image", HR_ARG("from", leaf->name), HR_ARG("dct", dct),
             HR_ARG("channels", is_float       ? 4
                                : sizes[2] < 0 ? 3
                                               : sizes[2]),
             HR_ARG("dtype", hr_dtype_name(is_float ? HR_UINT8 : leaf->dtype)),
             HR_ARG("values", (bool)(leaf->is_mask && !is_float)),
             HR_ARG("size", ((hr_ints){sizes, sizes[0] > 0 && sizes[1] > 0 ? 2 : 0})));
    if (!is_float)
        return;
    HR_STAGE(recipe, "reinterpret", HR_ARG("field", leaf->name), HR_ARG("dtype", "float32"));
    HR_STAGE(recipe, "tag", HR_ARG("field", leaf->name), HR_ARG("key", HR_TAG_IMAGE),
             HR_ARG("value", "values"));
}

hr_status leaf_add_decoding(hr_recipe *recipe, const tfds_leaf *leaf, const char *dct,
                            hr_error *err)
{
    hr_dtype stored = get_stored_dtype(leaf);
    if (dct && leaf_is_decodable_image(leaf))
        add_image_decoding(recipe, leaf, dct);
    if (stored != HR_BYTES && stored != leaf->dtype)
        HR_STAGE(recipe, leaf->dtype == HR_UINT64 ? "reinterpret" : "cast",
                 HR_ARG("field", leaf->name), HR_ARG("dtype", hr_dtype_name(leaf->dtype)));
    return is_ragged(leaf) ? HR_OK : add_raw_decoding(recipe, leaf, err);
}

/* Returns the lines of `file`, trimmed and without blank ones, or nullptr. */
static const char *normalize_lines(hr_recipe *recipe, hr_bytes file)
{
    char *copy = recipe->alloc(recipe, file.size + 1),
         *normalized = recipe->alloc(recipe, file.size + 1);
    if (!copy || !normalized)
        return nullptr;
    hr_lines lines = {memcpy(copy, file.data, file.size)};
    for (char *line, *end = normalized; (line = hr_lines_next(&lines));)
        end = stpcpy(stpcpy(end, end > normalized ? "\n" : ""), line);
    return normalized;
}

hr_status leaf_add_classes(hr_recipe *recipe, const tfds_leaf *leaf, const char *directory,
                           hr_error *err)
{
    hr_bytes file;
    if (leaf->kind != LEAF_LABEL)
        return HR_OK;
    if (leaf->class_count > 0)
        HR_STAGE(recipe, "tag", HR_ARG("field", leaf->name), HR_ARG("key", "class_count"),
                 HR_ARG("value", leaf->class_count));
    HR_PASS(tfds_read_text(recipe, directory, leaf->label_file, &file, err));
    if (!file.data)
        return HR_OK;
    const char *names = normalize_lines(recipe, file);
    HR_NEED(names, err);
    HR_STAGE(recipe, "tag", HR_ARG("field", leaf->name), HR_ARG("key", HR_TAG_CLASS_NAMES),
             HR_ARG("value", names));
    return HR_OK;
}
