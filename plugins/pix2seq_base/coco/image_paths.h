/* Resolves the "file_name" of COCO images to local paths. */
#ifndef PIX2SEQ_BASE_IMAGE_PATHS_H
#define PIX2SEQ_BASE_IMAGE_PATHS_H

#include <headrace/coco.h>

typedef struct image_locator {
    const char *directory;
    size_t common_length; /* of the prefix that all absolute file names have in common */
} image_locator;

/* If `directory` is nullptr, searches the conventional directories relative to `source`. */
hr_status init_image_locator(image_locator *locator, const char *source, const char *directory,
                             const hr_coco_annotations *annotations, hr_worker *worker,
                             hr_error *err);
/* A missing file is HR_ERR_DATA. */
hr_status locate_image(const image_locator *locator, const char *file_name, const char **path,
                       hr_worker *worker, hr_error *err);

#endif
