/* The pipelines that this plugin registers. */
#ifndef RECORDS_PIPELINES_H
#define RECORDS_PIPELINES_H

#include <headrace/plugin.h>

extern const hr_pipeline records_pipeline, tfrecord_pipeline, tfds_pipeline;

#endif
