/* Parses COCO's instances_*.json and person_keypoints_*.json. */
#pragma once

#include <headrace/coco.h>

/* See hr_coco_service. */
hr_status coco_parse_annotations(hr_worker *worker, hr_call *call, char *text,
                                 hr_coco_annotations *result, hr_error *err);
