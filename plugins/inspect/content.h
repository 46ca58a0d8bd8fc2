/* Detects what a byte string holds. */
#pragma once

#include <headrace/codec.h>
#include <headrace/command.h>
#include <headrace/tensor_proto.h>

#include <jansson.h>

typedef struct content_detector {
    hr_worker *worker;
    const hr_codec *codecs[2];
    size_t codec_count;
} content_detector;

typedef struct content {
    const char *format; /* a codec's name, "damaged image", "tensor", "text" or "binary" */
    const hr_codec *codec;
    bool is_text, is_image; /* an image has a codec and a valid header */
    hr_codec_header header;
    bool is_tensor; /* the output of tf.io.serialize_tensor */
    hr_tensor_proto tensor;
} content;

/* Finds the installed codecs. Without them, images are reported as binary. */
content_detector make_content_detector(hr_call *call);
content detect_content(const content_detector *detector, hr_bytes bytes);

/* The sizes as a JSON array, or nullptr. */
json_t *shape_to_json(const hr_shape *shape);
/* A key or a path as a JSON string. If it is not UTF-8, its bytes above 127 are spelt \xNN. */
json_t *name_to_json(const char *name);
/* Uses the fewest digits that parse to the same float. JSON has no NaN or infinity, so those become
 * strings. */
json_t *float_to_json(float value);
