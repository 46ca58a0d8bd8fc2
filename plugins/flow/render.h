/* Deferred images and flow, which are computed in one pass, a span of pixels at a time. */
#ifndef FLOW_RENDER_H
#define FLOW_RENDER_H

#include "eigen.h"
#include "kernels.h"

#include <headrace/stage.h>

typedef struct {
    int64_t height, width;
} dimensions;

/* The sampled augmentation of one image of the pair. */
typedef struct {
    affine to_source; /* maps output to source coordinates */
    bool has_color_change;
    color_params color_params;
    float sigma; /* standard deviation of the noise, which is off unless it is positive */
    noise_state noise;
    bool has_eigen_color;
    eigen_color eigen;
} augmentation_params;

/* The slots of the pair's fields. */
typedef struct {
    hr_slot image[2], flow;
} pair_slots;

typedef struct {
    stored_array image[2], flow;
} stored_pair;

/* Binds the pair's fields as inputs. `dtype` and `rank` may be HR_ANY. */
[[nodiscard]] hr_status bind_pair_inputs(hr_binder *binder, hr_dtype dtype, int32_t rank,
                                         pair_slots *slots, hr_error *err);
/* Declares the fields as float32 outputs of `size`. `channels` is the images' HR_TAG_IMAGE. */
[[nodiscard]] hr_status bind_pair_outputs(hr_binder *binder, dimensions size, const char *channels,
                                          pair_slots *slots, hr_error *err);

/* Replaces the sample's fields by deferred values of `size`. If `augmentations` is null, they equal
 * `source`. */
[[nodiscard]] hr_status defer_pair(hr_sample *sample, const pair_slots *slots,
                                   const stored_pair *source, dimensions size,
                                   const augmentation_params augmentations[2], hr_error *err);
/* Gets the arrays of the sample's fields. Only fields with a pending augmentation are computed. */
[[nodiscard]] hr_status get_pair_arrays(hr_sample *sample, const pair_slots *slots,
                                        stored_pair *source, hr_error *err);

#endif
