/* Optical flow: FlowNet2's pipeline, its packer and its preview. */
#include "flow.h"

HR_PLUGIN(.name = "flow", .version = HR_VERSION,
          .stages = HR_LIST(hr_stage, &decode_flow_stage, &crop_flow_stage, &augment_flow_stage),
          .pipelines = HR_LIST(hr_pipeline, &flow_pipeline),
          .commands = HR_LIST(hr_command, &pack_flow_command),
          .services = HR_LIST(hr_service, &flow_preview_service));
