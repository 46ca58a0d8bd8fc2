/* The directory layouts of KITTI, Sintel and FlyingThings3D, which keep images and flow apart. */
#ifndef FLOW_LAYOUTS_H
#define FLOW_LAYOUTS_H

#include "pairs.h"

/* Lists the pairs of `source` if it is the image directory of one of those datasets, or KITTI's
 * `training` directory. Otherwise `pairs` is empty. */
[[nodiscard]] hr_status find_dataset_pairs(hr_call *call, const char *source, pair_list *pairs,
                                           hr_error *err);

#endif
