/* Semantic segmentation: images with a mask of class numbers. */
#include "segmentation.h"

HR_PLUGIN(.name = "semantic_segmentation", .version = HR_VERSION,
          .stages = HR_LIST(hr_stage, &map_classes_stage),
          .pipelines = HR_LIST(hr_pipeline, &segmentation_pipeline));
