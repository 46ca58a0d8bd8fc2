/* Pipelines that are not specific to a dataset: any record files, and TFDS directories. */
#include "pipelines.h"

HR_PLUGIN(.name = "records", .version = HR_VERSION,
          .pipelines = HR_LIST(hr_pipeline, &records_pipeline, &tfrecord_pipeline, &tfds_pipeline));
