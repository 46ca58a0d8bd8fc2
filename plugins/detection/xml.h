/* Parses one frame's annotation, in the XML of ImageNet VID and PASCAL VOC. */
#ifndef DETECTION_XML_H
#define DETECTION_XML_H

#include "boxes.h"

typedef struct annotated_object {
    box box; /* in pixels */
    int64_t label, trackid, occluded, generated;
} annotated_object;

typedef struct annotation {
    annotated_object *objects;
    size_t object_count;
    float height, width; /* of <size>; 0 if absent */
} annotation;

/* The first of `classes` has the label 1. `result` is in the worker's memory. */
hr_status parse_annotation(hr_bytes xml, hr_texts classes, annotation *result, hr_worker *worker,
                           hr_error *err);

#endif
