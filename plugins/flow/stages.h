/* Parameters that the pipeline forwards to its stages. */
#ifndef FLOW_STAGES_H
#define FLOW_STAGES_H

#include "render.h"

/* Properties that records in the original format do not store. */
typedef struct {
    dimensions size;
    bool scale;
} original_layout;

extern const hr_param original_layout_params[3];
/* The parameter table of `dimensions`. */
extern const hr_param crop_params[2];

/* Returns the size of records in the original format. */
dimensions get_original_size(const original_layout *layout);
/* Fails with `status` if the crop is larger than the source. */
[[nodiscard]] hr_status check_crop(dimensions crop, dimensions source, hr_status status,
                                   hr_error *err);

#endif
