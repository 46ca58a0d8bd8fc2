/* Object detection in videos, with RetinaNet's targets: the pipeline and its packer. */
#include "detection.h"

HR_PLUGIN(.name = "detection", .version = HR_VERSION,
          .stages = HR_LIST(hr_stage, &check_objects_stage, &choose_clip_stage, &pad_objects_stage,
                            &anchor_targets_stage),
          .pipelines = HR_LIST(hr_pipeline, &detection_pipeline),
          .commands = HR_LIST(hr_command, &pack_command),
          .services = HR_LIST(hr_service, &anchor_previewer));
