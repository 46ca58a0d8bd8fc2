/* Image classification: the pipeline, its packer, and the demo. */
#include "imagenet.h"

HR_PLUGIN(.name = "imagenet", .version = HR_VERSION,
          .stages = HR_LIST(hr_stage, &pca_jitter_stage, &regnet_original_crop_stage,
                            &shift_label_stage),
          .pipelines = HR_LIST(hr_pipeline, &imagenet_pipeline),
          .commands = HR_LIST(hr_command, &pack_command, &demo_command));
