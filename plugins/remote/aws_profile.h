/* The shared config and credentials files of the AWS command line and SDKs. */
#pragma once

#include <headrace/error.h>

#include <jansson.h>

/* Returns the settings of profile `name` as a JSON object of strings, or nullptr if neither file
 * defines it. A nested setting has a dotted key, such as "s3.addressing_style". The credentials
 * file is read only if `include_credentials` is set. The caller releases `*profile`, also after a
 * failure. */
[[nodiscard]] hr_status load_aws_profile(const char *name, bool include_credentials,
                                         json_t **profile, hr_error *err);
