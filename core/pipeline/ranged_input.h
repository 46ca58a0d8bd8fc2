/* The service "ranged_input/1": large listed files that a stage reads by range. */
#pragma once

#include <headrace/plugin.h>
#include <headrace/ranged_input.h>

extern const hr_service ranged_input_service;
