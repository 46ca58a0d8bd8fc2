/* Pipelines for pretraining without labels: on views of an image, or on images with captions. */
#include "pretraining.h"

HR_PLUGIN(.name = "pretraining", .version = HR_VERSION,
          .stages = HR_LIST(hr_stage, &choose_caption_stage),
          .pipelines = HR_LIST(hr_pipeline, &dino_pipeline, &image_text_pipeline));
