/* Self-supervised temporal alignment of videos: the pipeline and its packer. */
#include "video_alignment.h"

HR_PLUGIN(.name = "video_alignment", .version = HR_VERSION,
          .stages = HR_LIST(hr_stage, &choose_steps_stage),
          .pipelines = HR_LIST(hr_pipeline, &video_alignment_pipeline),
          .commands = HR_LIST(hr_command, &pack_command));
