/* The stages of this plugin, and what they share. */
#pragma once

#include <headrace/plugin.h>

#define MAX_INFLATED_PARAM(owner)                                                                  \
    HR_PARAM(owner, max_inflated, "1073741824", "Maximum size of the decoded field, in bytes.",    \
             .min = 1, .max = 0x1p40, .flags = HR_LIMIT)

extern const hr_stage rename_fields_stage, select_fields_stage, tag_stage, cast_stage,
    reinterpret_stage, reshape_stage, decode_raw_stage, decode_tensor_stage, split_rows_stage,
    pad_fields_stage, filter_stage, one_hot_stage, standardize_stage, unbatch_stage, window_stage;

/* Fields to which a stage applies the same operation. */
typedef struct field_list {
    struct listed_field {
        hr_slot slot;
        hr_field field; /* as it was before the stage */
    } *items;
    size_t count;
} field_list;

/* Lists each field that matches a name or a pattern ("objects/[bl]*") once. A name or a pattern
 * that matches no field is an error. */
hr_status match_fields(hr_binder *binder, hr_texts patterns, field_list *list, hr_error *err);
/* As match_fields, and adds the field "<name>/row_lengths" of each that has one. */
hr_status match_with_row_lengths(hr_binder *binder, hr_texts patterns, field_list *list,
                                 hr_error *err);
/* As match_with_row_lengths, and binds the fields as inputs, which must have a first axis. */
hr_status bind_lists(hr_binder *binder, hr_texts patterns, field_list *list, hr_error *err);
bool is_listed(field_list list, hr_slot slot);
/* Sets `length` to the size of the first axis. If the fields differ in it, the record is bad. */
hr_status get_common_length(field_list list, const hr_sample *sample, int64_t *length,
                            hr_error *err);
hr_status emit_integer(hr_sample *sample, hr_slot slot, int64_t value, hr_error *err);

/* Returns "<name>/row_lengths", or nullptr if the allocation fails. */
const char *make_row_lengths_name(hr_binder *binder, const char *name);

/* The shape of one entry along the first axis. */
hr_shape get_entry_shape(hr_shape shape);
size_t get_entry_size(const hr_value *value);
/* Fills `size` bytes with the field's padding. */
void fill_padding(const hr_field *field, void *out, size_t size);

/* Declares that each byte string of the field in `slot` becomes an array of `dtype` and
 * `array_shape`. */
hr_status declare_decoded_arrays(hr_binder *binder, hr_slot *slot, hr_dtype dtype,
                                 const hr_shape *array_shape, hr_error *err);
/* Appends `array_shape` to `field_shape`. A size that is still -1, as in an empty list, becomes 0.
 */
hr_shape get_decoded_shape(hr_shape field_shape, const hr_shape *array_shape);
/* Rejects a byte above 1. */
hr_status require_bools(const uint8_t *values, size_t count, hr_error *err);

/* `sizes` has fewer than HR_MAX_RANK items. */
hr_shape make_shape(hr_ints sizes);

/* The source of a new shape: a parameter, or a field that holds it for each sample. */
typedef struct shape_source {
    hr_ints shape;
    const char *shape_from;
    hr_slot sizes;
} shape_source;

extern const hr_param shape_source_params[2];

/* Sets `declared`, with -1 for each size that varies by sample. */
hr_status bind_shape(shape_source *source, hr_binder *binder, hr_shape *declared, hr_error *err);
/* Sets `shape` for `count` values. If the field of sizes has several rows, they must be equal. */
hr_status resolve_shape(const shape_source *source, const hr_sample *sample, int64_t count,
                        hr_shape *shape, hr_error *err);
