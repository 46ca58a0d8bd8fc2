/* The per-object fields of an image: its boxes, and others with one entry for each box. */
#ifndef PIX2SEQ_BASE_OBJECTS_H
#define PIX2SEQ_BASE_OBJECTS_H

#include "../pix2seq_base.h"

/* Indices of a box's coordinates. */
enum { YMIN, XMIN, YMAX, XMAX };

/* Pix2Seq's vocabulary. A label's token is the label plus CLASS_TOKENS. */
constexpr int PROMPT_TOKEN = 10;
constexpr int NOISE_TOKEN = 30;
constexpr int CLASS_TOKENS = 100;
constexpr int NOISE_LABEL = NOISE_TOKEN - CLASS_TOKENS;

typedef struct object_fields {
    const char *boxes, *labels;
    hr_texts also;
    const char **names; /* the boxes, the labels, `also`, and fields that are linked to the boxes */
    hr_slot *slots;
    size_t count;
} object_fields;

enum { BOXES_COLUMN, LABELS_COLUMN };

extern const hr_param objects_params[3];

/* Binds all the fields, and redeclares them with a variable number of entries. */
hr_status bind_objects(object_fields *fields, hr_binder *binder, hr_error *err);
/* Requires the format (ymin, xmin, ymax, xmax), and with `require_fractions` the unit fraction. */
hr_status bind_boxes(hr_binder *binder, const char *name, bool require_fractions, hr_slot *slot,
                     hr_error *err);
/* Binds `name`, which must be among `fields` and have one number for each object. */
hr_status find_column(const object_fields *fields, hr_binder *binder, const char *name,
                      hr_dtype dtype, hr_slot *slot, hr_error *err);
/* Returns HR_ERR_DATA if the fields differ in length. */
hr_status count_objects(const object_fields *fields, const hr_sample *sample, int64_t *count,
                        hr_error *err);
/* Replaces each field by its entries at `indices`. The index -1 gives zeros. */
hr_status gather_objects(const object_fields *fields, hr_sample *sample, const int64_t *indices,
                         int64_t count, hr_error *err);
/* As gather_objects, for one field. If `indices` is nullptr, all entries are zeros. */
hr_status gather_column(hr_value *column, hr_worker *worker, const int64_t *indices, int64_t count,
                        hr_error *err);

#define NEW_ARRAY(sample, type, count)                                                             \
    ((type *)(sample)->worker->alloc((sample)->worker, (size_t)(count) * sizeof(type)))

#define ORDER_CHOICES "random|none|area|dist2ori|scores"

/* The parameters of box_tokens that the pipeline forwards. */
typedef struct token_options {
    int64_t quantization_bins, coord_vocab_shift, max_seq_len;
    hr_choice class_label_corruption;
    double noise_bbox_weight, eos_token_weight;
} token_options;

extern const hr_param token_options_params[6];

#endif
