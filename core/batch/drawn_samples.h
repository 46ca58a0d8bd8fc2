/* hr_sample.draw_sample: the other samples that the stages of one position read. */
#pragma once

#include "pipeline/sample.h"
#include "scheduler/planner.h"

/* Set `planner`, `plan` and `index`, and zero the rest. */
typedef struct sample_drawer {
    const planner *planner;
    const step_plan *plan;
    int64_t index;             /* of the position in `plan` */
    record_memory *memory;     /* of the drawn records; set at the first draw */
    LIST(int64_t) bad_records; /* that are no longer drawn */
} sample_drawer;

hr_status draw_sample(hr_sample *api, hr_rng *rng, const hr_value **values, hr_error *err);

/* Call it after `s` failed with HR_ERR_DATA in `err`. Deferred values fail only when they are
 * written, so the cause may be a drawn sample. If so, it replaces `err` by that sample's error and
 * returns HR_ERR_DATA, or with `on_error: skip` excludes that record and sets `should_retry`. */
hr_status check_drawn_samples(const sample *s, bool *should_retry, hr_error *err);
