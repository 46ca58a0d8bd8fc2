/* The `labels` file of `pack imagenet`, which gives the classes of a flat directory of images. */
#ifndef IMAGENET_LABEL_FILE_H
#define IMAGENET_LABEL_FILE_H

#include "classes.h"

/* Rewrites `tree`, the listing of `source`, as if each image were in the directory of the class
 * that the file at `path` gives it. An image without a label gets the directory index -1. */
[[nodiscard]] hr_status apply_label_file(const hr_image_reader *reader, const char *path,
                                         const char *source, hr_tree *tree, hr_error *err);

/* Rejects an integer in `file_classes` unless `selected` is another list that has it as a name.
 * Published numberings disagree: ImageNet's development kit does not use the order of names. */
[[nodiscard]] hr_status check_numeric_class_names(const class_list *file_classes,
                                                  const class_list *selected, hr_error *err);

#endif
