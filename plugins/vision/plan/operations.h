/* The operations that RandAugment and TrivialAugment choose from, as ops of a plan. They take
 * uint8 images of 1 or 3 channels, and match Pillow to within one level. */
#pragma once

#include "plan.h"

/* The comments give the meaning of `amount`. */
typedef enum {
    OP_IDENTITY,
    OP_AUTO_CONTRAST,
    OP_EQUALIZE,
    OP_INVERT,
    OP_POSTERIZE,    /* bits to keep */
    OP_SOLARIZE,     /* the level from which to invert */
    OP_SOLARIZE_ADD, /* what to add to levels under 128 */
    OP_BRIGHTNESS,   /* a factor: 1 changes nothing */
    OP_CONTRAST,
    OP_COLOR,
    OP_SHARPNESS,
    OP_ROTATE,  /* degrees anticlockwise */
    OP_SHEAR_X, /* pixels to the left for each row down */
    OP_SHEAR_Y,
    OP_TRANSLATE_X, /* pixels to the left */
    OP_TRANSLATE_Y,
    OP_COUNT
} augment_operation;

#define OPERATION_CHOICES                                                                          \
    "identity|auto_contrast|equalize|invert|posterize|solarize|solarize_add|brightness|contrast|"  \
    "color|sharpness|rotate|shear_x|shear_y|translate_x|translate_y"

/* levels.c: OP_AUTO_CONTRAST to OP_CONTRAST */
const image_op *append_level_map_op(const image_op *input, augment_operation operation,
                                    double amount, hr_worker *worker);

/* enhance.c */
const image_op *append_color_op(const image_op *input, float factor, hr_worker *worker);
const image_op *append_sharpness_op(const image_op *input, float factor, hr_worker *worker);
