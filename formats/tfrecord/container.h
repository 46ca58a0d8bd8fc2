/* The container `tfrecord`, which is linked into the library. */
#pragma once

#include <headrace/plugin.h>

extern const hr_plugin tfrecord_plugin;
