/* Object detection with the input pipeline of Pix2Seq. */
#include "pix2seq_base.h"

HR_PLUGIN(.name = "pix2seq_base", .version = HR_VERSION,
          .stages = HR_LIST(hr_stage, &complete_objects_stage, &look_up_classes_stage,
                            &drop_objects_stage, &order_objects_stage, &noise_boxes_stage,
                            &box_tokens_stage),
          .pipelines = HR_LIST(hr_pipeline, &coco_pipeline, &object_detection_pipeline,
                               &yolo_pipeline),
          .commands = HR_LIST(hr_command, &pack_command));
