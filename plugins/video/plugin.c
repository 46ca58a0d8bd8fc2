/* The video plugin: the stage decode_video and the pipeline kinetics. Decoding itself is in the
 * plugin of the directory ffmpeg/. */
#include "video.h"

HR_PLUGIN(.name = "video", .version = HR_VERSION, .stages = HR_LIST(hr_stage, &decode_video_stage),
          .pipelines = HR_LIST(hr_pipeline, &kinetics_pipeline));
