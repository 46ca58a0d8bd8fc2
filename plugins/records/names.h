/* Assigns unique field names to features that the user did not name. */
#ifndef RECORDS_NAMES_H
#define RECORDS_NAMES_H

#include <headrace/pipeline.h>

constexpr int MAX_FEATURES = 8192;

/* Sets the name of each feature, which is its key unless it has one. Appends underscores while the
 * loader or an earlier feature uses the name. */
hr_status assign_field_names(hr_recipe *recipe, hr_feature *features, size_t count, hr_error *err);

#endif
