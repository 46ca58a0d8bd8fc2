/* The pipelines, stages and commands that this plugin registers. */
#ifndef PIX2SEQ_BASE_H
#define PIX2SEQ_BASE_H

#include <headrace/plugin.h>

extern const hr_pipeline coco_pipeline, object_detection_pipeline, yolo_pipeline;
extern const hr_stage complete_objects_stage, look_up_classes_stage, drop_objects_stage,
    order_objects_stage, noise_boxes_stage, box_tokens_stage;
extern const hr_command pack_command;

#endif
