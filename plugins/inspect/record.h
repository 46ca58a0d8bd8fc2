#pragma once

#include "content.h"

/* Adds the values of one record to `report`. If `output_directory` is given, the byte strings that
 * are not text are saved there, in files whose names start with `number`. */
hr_status report_record(const hr_record *record, int64_t number, const char *output_directory,
                        hr_call *call, json_t *report, hr_error *err);
