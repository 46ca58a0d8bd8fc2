/* Writes labelled images as shards of records, with the class names beside them. */
#ifndef IMAGENET_SHARDS_H
#define IMAGENET_SHARDS_H

#include "classes.h"

typedef struct labelled_image {
    hr_image_file file;
    const char *name;
    int64_t label;
} labelled_image;

typedef struct shard_set {
    hr_pack *pack;
    const class_list *classes;
    int64_t count, bytes; /* of the images */
    /* [any worker] Gets image number `index`. */
    hr_status (*get)(const void *source, int64_t index, labelled_image *image, hr_worker *worker,
                     hr_error *err);
    const void *source;
} shard_set;

/* Writes the images in a shuffled order that depends only on their count, and reports the result.
 */
[[nodiscard]] hr_status shard_set_write(const shard_set *set, hr_error *err);

/* Returns a seeded generator. The host provides none to commands. */
hr_rng make_seeded_rng(uint64_t key);

#endif
