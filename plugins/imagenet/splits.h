/* Keeps the labels of a dataset's splits consistent when one of them lacks some classes. */
#ifndef IMAGENET_SPLITS_H
#define IMAGENET_SPLITS_H

#include "classes.h"

/* Selects the class list for packing `source`, which has `source_classes`, as `output_prefix`:
 * a list saved by another split, the training directory's, or else `source_classes`. Fails if
 * another split gives these classes different labels and none of the lists is authoritative. */
[[nodiscard]] hr_status find_training_classes(hr_call *call, const class_list *source_classes,
                                              const char *source, const char *output_prefix,
                                              class_list *selected, hr_error *err);

#endif
