/* Flattens the tree of feature connectors in features.json to a list of leaves. */
#include "../names.h"
#include "tfds.h"

#include <strings.h>

constexpr int MAX_DEPTH = 64;

typedef struct {
    hr_recipe *recipe;
    tfds_schema *schema;
    int depth;
} schema_parser;

/* A node's key, the stem of its label file's name, and its enclosing sequences. */
typedef struct {
    const char *key, *label_stem;
    hr_shape outer;
} node_path;

typedef struct {
    const json_t *json;
    bool is_proto; /* false in the oldest form of features.json */
} node_content;

typedef hr_status read_function(schema_parser *parser, node_path path, node_content content,
                                hr_error *err);

static hr_status read_node(schema_parser *parser, node_path path, const json_t *node,
                           hr_error *err);

static hr_status add_leaf(schema_parser *parser, node_path path, tfds_leaf leaf, hr_error *err)
{
    if (parser->schema->count == MAX_FEATURES)
        return hr_fail(err, HR_ERR_CONFIG, "has over %d features", MAX_FEATURES);
    if (path.outer.rank + leaf.shape.rank >= HR_MAX_RANK)
        leaf.unsupported_type = "tensor of 8 or more axes";
    leaf.key = path.key;
    leaf.outer = path.outer;
    HR_NEED(leaf.label_file =
                parser->recipe->format(parser->recipe, "%s.labels.txt", path.label_stem),
            err);
    parser->schema->leaves[parser->schema->count++] = leaf;
    return HR_OK;
}

static hr_status append_name(schema_parser *parser, node_path *path, const char *name,
                             hr_error *err)
{
    hr_recipe *recipe = parser->recipe;
    size_t start = strlen(path->label_stem) + (*path->key != 0);
    char *stem = recipe->alloc(recipe, start + strlen(name) + 1);
    HR_NEED(stem, err);
    stpcpy(stpcpy(stpcpy(stem, path->label_stem), *path->key ? "-" : ""), name);
    for (char *slash = stem + start; (slash = strchr(slash, '/'));)
        *slash = '.';
    path->label_stem = stem;
    HR_NEED(path->key = recipe->format(recipe, "%s%s%s", path->key, *path->key ? "/" : "", name),
            err);
    return HR_OK;
}

static hr_status append_sequence_axis(node_path *path, int64_t length, hr_error *err)
{
    if (path->outer.rank == HR_MAX_RANK - 1)
        return hr_fail(err, HR_ERR_CONFIG, "%s: its sequences are nested too deeply", path->key);
    path->outer.dims[path->outer.rank++] = length;
    return HR_OK;
}

static hr_shape read_shape(node_content content)
{
    const json_t *sizes = get_member(content.json, "shape");
    if (json_is_object(sizes))
        sizes = get_member(sizes, "dimensions");
    hr_shape shape = {(int32_t)HR_MIN(json_array_size(sizes), HR_MAX_RANK)};
    for (int32_t axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = parse_count(json_array_get(sizes, (size_t)axis));
    return shape;
}

static hr_status add_typed_leaf(schema_parser *parser, node_path path, tfds_leaf leaf,
                                const char *type, hr_error *err)
{
    if (strcmp(type, "string") == 0 || strcmp(type, "object") == 0 || strcmp(type, "str") == 0)
        type = "bytes";
    for (leaf.dtype = 0; leaf.dtype < HR_BYTES && strcmp(hr_dtype_name(leaf.dtype), type) != 0;)
        leaf.dtype++;
    if (strcmp(hr_dtype_name(leaf.dtype), type) != 0)
        HR_NEED(leaf.unsupported_type =
                    parser->recipe->format(parser->recipe, "tensor of type \"%s\"", type),
                err);
    return add_leaf(parser, path, leaf, err);
}

static hr_status read_dict(schema_parser *parser, node_path path, node_content content,
                           hr_error *err)
{
    const char *name;
    json_t *children =
               content.is_proto ? get_member(content.json, "features") : (json_t *)content.json,
           *child;
    json_object_foreach (children, name, child) {
        node_path inner = path;
        HR_PASS(append_name(parser, &inner, name, err));
        HR_PASS(read_node(parser, inner, child, err));
    }
    return HR_OK;
}

static hr_status read_sequence(schema_parser *parser, node_path path, node_content content,
                               hr_error *err)
{
    HR_PASS(append_sequence_axis(&path, parse_count(get_member(content.json, "length")), err));
    return read_node(parser, path, get_member(content.json, "feature"), err);
}

static hr_status read_tensor(schema_parser *parser, node_path path, node_content content,
                             hr_error *err)
{
    if (json_is_true(get_member(content.json, "lazy_decode"))) /* an encoded audio file */
        return add_leaf(parser, path, (tfds_leaf){.dtype = HR_BYTES}, err);
    const char *encoding = get_string_member(content.json, "encoding", "none");
    tfds_leaf leaf = {.shape = read_shape(content),
                      .optional = json_is_true(get_member(content.json, "optional"))};
    if (strcasecmp(encoding, "bytes") == 0)
        leaf.encoding = ENCODING_BYTES;
    else if (strcasecmp(encoding, "zlib") == 0)
        leaf.encoding = ENCODING_ZLIB;
    else if (strcasecmp(encoding, "none") != 0)
        HR_NEED(leaf.unsupported_type =
                    parser->recipe->format(parser->recipe, "tensor encoded as \"%s\"", encoding),
                err);
    return add_typed_leaf(parser, path, leaf, get_string_member(content.json, "dtype", ""), err);
}

static hr_status add_image_leaf(schema_parser *parser, node_path path, node_content content,
                                hr_shape shape, hr_error *err)
{
    tfds_leaf leaf = {.kind = LEAF_IMAGE,
                      .shape = shape.rank == 3 ? shape : HR_SHAPE(-1, -1, 3),
                      .is_mask = get_member(content.json, "label") != nullptr};
    return add_typed_leaf(parser, path, leaf, get_string_member(content.json, "dtype", "uint8"),
                          err);
}

static hr_status read_image(schema_parser *parser, node_path path, node_content content,
                            hr_error *err)
{
    return add_image_leaf(parser, path, content, read_shape(content), err);
}

static hr_status read_video(schema_parser *parser, node_path path, node_content content,
                            hr_error *err)
{
    hr_shape shape = read_shape(content);
    if (shape.rank != 4)
        return hr_fail(err, HR_ERR_CONFIG, "%s: a video has four axes", path.key);
    HR_PASS(append_sequence_axis(&path, shape.dims[0], err));
    return add_image_leaf(parser, path, content,
                          HR_SHAPE(shape.dims[1], shape.dims[2], shape.dims[3]), err);
}

static hr_status read_label(schema_parser *parser, node_path path, node_content content,
                            hr_error *err)
{
    tfds_leaf leaf = {.kind = LEAF_LABEL,
                      .dtype = HR_INT64,
                      .class_count = parse_count(get_member(content.json, "num_classes"))};
    return add_leaf(parser, path, leaf, err);
}

static hr_status read_text(schema_parser *parser, node_path path, node_content content,
                           hr_error *err)
{
    bool is_encoded = json_is_true(get_member(content.json, "use_encoder"));
    tfds_leaf leaf = {.dtype = is_encoded ? HR_INT64 : HR_BYTES,
                      .shape = {is_encoded, {-1}},
                      .optional = json_is_true(get_member(content.json, "optional"))};
    return add_leaf(parser, path, leaf, err);
}

static hr_status read_boxes(schema_parser *parser, node_path path, node_content content,
                            hr_error *err)
{
    static const struct {
        const char *name, *format, *unit;
    } formats[] = {{"", "yxyx", nullptr},
                   {"REL_YXYX", "yxyx", "fraction"},
                   {"REL_XYXY", "xyxy", "fraction"},
                   {"YXYX", "yxyx", "pixel"},
                   {"XYXY", "xyxy", "pixel"},
                   {"XYWH", "xywh", "pixel"}};
    const char *name = get_string_member(content.json, "bbox_format", "");
    tfds_leaf leaf = {.kind = LEAF_BOXES, .dtype = HR_FLOAT32, .shape = HR_DIMS(4)};
    for (size_t i = 0; i < HR_COUNT(formats); i++)
        if (strcasecmp(name, formats[i].name) == 0) {
            leaf.box_format = formats[i].format;
            leaf.box_unit = formats[i].unit;
        }
    if (!leaf.box_format)
        HR_NEED(leaf.unsupported_type =
                    parser->recipe->format(parser->recipe, "box of format \"%s\"", name),
                err);
    return add_leaf(parser, path, leaf, err);
}

static hr_status add_text_leaf(schema_parser *parser, node_path path, const char *name,
                               hr_error *err)
{
    HR_PASS(append_name(parser, &path, name ? name : "", err));
    return add_leaf(parser, path, (tfds_leaf){.dtype = HR_BYTES}, err);
}

static hr_status read_variable_translation(schema_parser *parser, node_path path,
                                           node_content content, hr_error *err)
{
    HR_PASS(append_sequence_axis(&path, -1, err));
    HR_PASS(add_text_leaf(parser, path, "language", err));
    return add_text_leaf(parser, path, "translation", err);
}

static hr_status read_translation(schema_parser *parser, node_path path, node_content content,
                                  hr_error *err)
{
    if (json_is_true(get_member(content.json, "variable_languages_per_example")))
        return read_variable_translation(parser, path, content, err);
    const json_t *languages = get_member(content.json, "languages");
    for (size_t i = 0; i < json_array_size(languages); i++)
        HR_PASS(add_text_leaf(parser, path, json_string_value(json_array_get(languages, i)), err));
    return HR_OK;
}

static const struct connector {
    const char *class_name, *proto_member;
    read_function *read;
} connectors[] = {
    {"FeaturesDict", "features_dict", read_dict},
    {"Sequence", "sequence", read_sequence},
    {"Dataset", nullptr, read_sequence},
    {"Tensor", "tensor", read_tensor},
    {"Scalar", nullptr, read_tensor},
    {"Audio", "audio", read_tensor},
    {"Image", "image", read_image},
    {"LabeledImage", nullptr, read_image},
    {"Video", "video", read_video},
    {"ClassLabel", "class_label", read_label},
    {"Text", "text", read_text},
    {"BBoxFeature", "bounding_box", read_boxes},
    {"Translation", "translation", read_translation},
    {"TranslationVariableLanguages", nullptr, read_variable_translation},
};

static hr_status read_class(schema_parser *parser, node_path path, const char *class_name,
                            node_content content, hr_error *err)
{
    const char *dot = strrchr(class_name, '.');
    for (size_t i = 0; i < HR_COUNT(connectors); i++)
        if (strcmp(dot ? dot + 1 : class_name, connectors[i].class_name) == 0)
            return connectors[i].read(parser, path, content, err);
    tfds_leaf leaf = {.unsupported_type = parser->recipe->format(parser->recipe, "%s", class_name)};
    HR_NEED(leaf.unsupported_type, err);
    return add_leaf(parser, path, leaf, err);
}

static hr_status read_any_form(schema_parser *parser, node_path path, const json_t *node,
                               hr_error *err)
{
    const char *class_name =
        get_string_member(node, "type", get_string_member(node, "python_class_name", nullptr));
    if (!class_name)
        return hr_fail(err, HR_ERR_CONFIG, "the feature \"%s\" names no class", path.key);
    for (size_t i = 0; i < HR_COUNT(connectors); i++) {
        node_content member_content = {
            connectors[i].proto_member ? get_member(node, connectors[i].proto_member) : nullptr,
            true};
        if (member_content.json)
            return connectors[i].read(parser, path, member_content, err);
    }
    node_content content = {get_member(node, "content"),
                            get_string_member(node, "proto_cls", nullptr) != nullptr};
    const char *embedded = get_string_member(get_member(node, "json_feature"), "json",
                                             json_string_value(content.json));
    if (!embedded)
        return read_class(parser, path, class_name, content, err);

    json_error_t json_error;
    json_t *parsed = json_loads(embedded, 0, &json_error);
    if (!parsed)
        return hr_fail(err, HR_ERR_CONFIG, "%s: %s", path.key, json_error.text);
    hr_status status =
        read_class(parser, path, class_name, (node_content){parsed, content.is_proto}, err);
    json_decref(parsed);
    return status;
}

static hr_status read_node(schema_parser *parser, node_path path, const json_t *node, hr_error *err)
{
    if (++parser->depth > MAX_DEPTH)
        return hr_fail(err, HR_ERR_CONFIG, "is nested over %d deep", MAX_DEPTH);
    HR_PASS(read_any_form(parser, path, node, err));
    parser->depth--;
    return HR_OK;
}

hr_status tfds_read_schema(hr_recipe *recipe, const json_t *features, tfds_schema *schema,
                           hr_error *err)
{
    *schema = (tfds_schema){recipe->alloc(recipe, MAX_FEATURES * sizeof(tfds_leaf))};
    HR_NEED(schema->leaves, err);
    return read_node(&(schema_parser){recipe, schema}, (node_path){"", ""}, features, err);
}
