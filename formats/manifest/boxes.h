/* The record of an image with boxes, in the keys that `pack coco` writes. */
#pragma once

#include "manifest.h"

#include <headrace/coco.h>
#include <headrace/pack/orientation.h>

typedef struct annotated_image {
    hr_bytes encoded;
    const char *id, *file_name;
    hr_codec_header header;
    int32_t orientation; /* in which the boxes were drawn */
    hr_coco_object *objects;
    size_t object_count, keypoint_count;
} annotated_image;

/* Sets `encoded` from part 1 of the record, and `header` from that. */
hr_status read_image_header(const hr_shard *shard, const hr_record *record, annotated_image *image,
                            hr_worker *worker, hr_error *err);
/* Maps the boxes, in pixels, to the stored image, and sets the record's entries. */
hr_status list_box_entries(const annotated_image *image, hr_record *record, hr_worker *worker,
                           hr_error *err);

/* The table of a container of such images. */
typedef struct object_metadata {
    hr_texts class_names;
    hr_coco_keypoints keypoints;
    size_t keypoint_size; /* the numbers of each keypoint in a YOLO label */
} object_metadata;

hr_status store_object_metadata(hr_indexer *indexer, const object_metadata *metadata,
                                hr_error *err);
hr_status load_object_metadata(const hr_shard *shard, hr_worker *worker, object_metadata *metadata,
                               hr_error *err);
/* Returns the number of keypoints of each object. */
size_t get_keypoint_count(const hr_shard *shard);
bool validate_object_metadata(const hr_shard *shard);
hr_status get_box_metadata(const hr_shard *shard, const char *key, hr_worker *worker,
                           hr_texts *values, hr_error *err);
