/* A geometry group (hr_scene) is an image with the fields that are linked to its geometry.
 * hr_vision documents most of these functions. */
#pragma once

#include "object_fields.h"
#include "projective.h"

/* The largest width or height, so that a pixel index along a side fits in 32 bits. */
constexpr int64_t MAX_SIDE = 1 << 30;

hr_status bind_geometry_group(hr_binder *binder, const char *image, hr_extent result,
                              const hr_scene **group, hr_error *err);
/* Rejects a group with an image whose type `filter` cannot resample. */
hr_status require_resizable(const hr_scene *group, hr_filter filter, hr_error *err);
/* Rejects a group with a mask that has no fill value. Each stage that can pad calls it in `bind`.
 */
hr_status require_mask_fill(const hr_scene *group, hr_error *err);
/* Rejects a group with keypoints that have no flip pairs. Each stage that can mirror calls it in
 * `bind`. */
hr_status require_flip_pairs(const hr_scene *group, hr_error *err);
/* Returns a bad record unless the linked field `name` has the height and width of its `image`. */
hr_status require_equal_size(const char *name, hr_extent size, const char *image,
                             hr_extent image_size, hr_error *err);
/* Whether select_group_frames applies to the field in `slot`. */
bool group_has_frame_axis(const hr_scene *group, hr_slot slot);
/* Sets `extent` to the size of the image. An image with no pixels is a bad record. */
hr_status get_group_extent(const hr_scene *group, const hr_sample *sample, hr_extent *extent,
                           hr_error *err);

hr_status crop_group(const hr_scene *group, hr_sample *sample, hr_rect region, hr_error *err);
hr_status pad_group(const hr_scene *group, hr_sample *sample, hr_rect region, hr_reals fill,
                    hr_error *err);
hr_status resize_group(const hr_scene *group, hr_sample *sample, int64_t height, int64_t width,
                       hr_filter filter, hr_error *err);
hr_status flip_group(const hr_scene *group, hr_sample *sample, bool vertical, hr_error *err);
/* Applies an EXIF `orientation`. Keypoints keep their order, since they were named on the result.
 */
hr_status orient_group(const hr_scene *group, hr_sample *sample, int32_t orientation,
                       hr_error *err);
/* Anticlockwise, about the centre. */
hr_status rotate_group(const hr_scene *group, hr_sample *sample, double radians, hr_reals fill,
                       hr_error *err);
affine make_centre_rotation(hr_extent size, double radians);
/* Maps each point by `forward`, and keeps the image size. */
hr_status transform_group(const hr_scene *group, hr_sample *sample, affine forward,
                          const sampling *options, hr_error *err);

/* Appends the op that warps `plan`, which is an image or a mask of the group. `mask_fill` is
 * nullptr for an image; for a mask, of any type, the op takes the nearest neighbour. */
typedef const image_op *(*warp_function)(const image_op *plan, const double *mask_fill,
                                         const void *user, hr_worker *worker);
/* Maps each point by `forward`, whose w is positive on the image, to an image of `size`. A mapping
 * to the source becomes NaN unless `forward` is affine. */
hr_status project_group(const hr_scene *group, hr_sample *sample, projective forward,
                        hr_extent size, warp_function append_warp, const void *user, hr_error *err);

/* [in `bind`, after bind_geometry_group] Redeclares the boxes, keypoints, stacks of masks and
 * per-object fields with a variable number of entries. Rejects a clip. */
hr_status bind_group_concatenation(hr_binder *binder, const hr_scene *group, hr_error *err);

typedef struct {
    const hr_value *values; /* of one sample, by slot */
    int64_t x, y;           /* of its top left corner */
} group_tile;

/* Makes the group of `sample` a canvas of `size` that holds `tiles`, at least one, which lie inside
 * it and do not overlap. The objects of all tiles are concatenated, and a mapping to the source
 * becomes NaN. `fill` must last as long as the sample. */
hr_status concatenate_groups(const hr_scene *group, hr_sample *sample, const group_tile *tiles,
                             size_t tile_count, hr_extent size, hr_reals fill, hr_error *err);

hr_status select_group_frames(const hr_scene *group, hr_sample *sample, hr_ints frames,
                              hr_error *err);

/* Gathers `frame_indices` along the first axis of any field, whose length must be `frame_count`. */
hr_status select_entries(hr_value *value, const hr_field *field, hr_ints frame_indices,
                         int64_t frame_count, hr_worker *worker, hr_error *err);
