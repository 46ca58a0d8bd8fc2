#include "sampling/key_plan.h"

#include "base/text.h"

/* How the results of a stage for one sample differ between epochs. */
typedef enum variability : uint8_t {
    RESULTS_FIXED,
    RESULTS_UNKNOWN, /* of a stage that was created at run time, such as a Python function */
    RESULTS_VARYING,
} variability;

static variability get_own_variability(const bound_stage *stage, bool has_fixed_draws)
{
    const hr_stage *def = &stage->entry->stage;
    if (stage->uses_bucket_size || stage->draws_samples)
        return RESULTS_VARYING;
    if (has_fixed_draws)
        return RESULTS_FIXED;
    if (def->user)
        return RESULTS_UNKNOWN;
    return stage->is_random || is_undeclared_filter(def) ? RESULTS_VARYING : RESULTS_FIXED;
}

bool may_have_subset_filter(const source *s)
{
    for (size_t i = 0; i < s->graph.stages.count; i++) {
        const bound_stage *stage = &s->graph.stages.items[i];
        if (stage->entry->stage.kind == HR_STAGE_FILTER &&
            get_own_variability(stage, !s->recipe.api.training) == RESULTS_FIXED)
            return true;
    }
    return false;
}

/* `after[n]` describes the outputs of stage n - 1, and `after[0]` the parsed fields. */
static void compute_variability(const graph *g, bool has_fixed_draws, variability *after)
{
    for (size_t i = 0; i < g->phases.items[0].end; i++) {
        const bound_stage *stage = &g->stages.items[i];
        after[i + 1] = get_own_variability(stage, has_fixed_draws);
        for (size_t k = 0; k < stage->inputs.count; k++) {
            variability input = after[graph_find_version(g, stage->inputs.items[k], i).stage_count];
            after[i + 1] = HR_MAX(after[i + 1], input);
        }
    }
}

static bool is_suitable(const hr_field *field, key_kind kind)
{
    const hr_shape *shape = &field->shape;
    const bool is_bytes = field->dtype == HR_BYTES;
    const bool is_single = hr_shape_count(shape) == 1 || (shape->rank == 1 && shape->dims[0] < 0);
    switch (kind) {
    case KEY_CLASS: return is_single;
    case KEY_WEIGHT: return is_single && !is_bytes;
    case KEY_VALUE: return is_single && field->dtype <= HR_INT64;
    case KEY_LENGTH: return shape->rank > 0 ? shape->dims[0] < 0 : is_bytes;
    case KEY_SIZE:
        return !is_bytes && shape->rank >= 2 && shape->rank <= 4 &&
               (shape->dims[shape->rank == 4] < 0 || shape->dims[1 + (shape->rank == 4)] < 0);
    }
    return false;
}

/* Finds the last version of the column's field that suits its kind and is not random, among the
 * results of the first `stage_count` stages. */
static hr_status resolve_column(const graph *g, const variability *after, size_t stage_count,
                                key_column *column, hr_error *err)
{
    static const char *const requirements[] = {
        [KEY_CLASS] = "one value",
        [KEY_WEIGHT] = "one number",
        [KEY_VALUE] = "one integer",
        [KEY_LENGTH] = "a byte string or an array whose first size varies",
        [KEY_SIZE] = "a decoded image or clip whose size varies"};
    suggestion near = {.typed = column->field_name};
    const hr_field *unsuitable = nullptr;
    bool is_random = false;
    for (size_t count = stage_count + 1; count-- > 0;) {
        for (hr_slot index = 0; (size_t)index < g->slots.count; index++) {
            field_version version = graph_find_version(g, index, count);
            if (!version.field || version.stage_count != count)
                continue;
            if (strcmp(version.field->name, column->field_name) != 0) {
                if (graph_find_version(g, index, stage_count).stage_count == count)
                    suggestion_add_candidate(&near, version.field->name);
            } else if (!is_suitable(version.field, column->kind)) {
                unsuitable = unsuitable ? unsuitable : version.field;
            } else if (after[count] == RESULTS_VARYING) {
                is_random = true;
            } else {
                column->slot = index;
                column->stage_count = count;
                column->dtype = version.field->dtype;
                return HR_OK;
            }
        }
    }
    if (is_random)
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: the field \"%s\" depends on a random stage or on the bucket's size",
                       column->setting, column->field_name);
    if (unsuitable)
        return hr_fail(err, HR_ERR_CONFIG, "%s: the field \"%s\" must be %s, but is %s %s",
                       column->setting, column->field_name, requirements[column->kind],
                       hr_dtype_name(unsuitable->dtype), hr_shape_format(&unsuitable->shape).text);
    hr_error_set(err, "%s: there is no field \"%s\" (`features` can add a key of the records)",
                 column->setting, column->field_name);
    suggestion_append(&near, err);
    return HR_ERR_CONFIG;
}

static void require_version(const graph *g, hr_slot index, size_t stage_count, key_plan *plan)
{
    size_t producer_count = graph_find_version(g, index, stage_count).stage_count;
    if (producer_count > 0)
        plan->is_needed[producer_count - 1] = true;
    plan->depends_on_position |= index < g->builtin_slot_count;
}

hr_status plan_keys(source *s, key_plan *plan, hr_error *err)
{
    const graph *g = &s->graph;
    const size_t end = plan->is_per_record && g->counting ? (size_t)(g->counting - g->stages.items)
                                                          : g->phases.items[0].end;
    variability *after = ARENA_NEW(&s->context->arena, variability, g->stages.count + 1);
    plan->is_needed = ARENA_NEW(&s->context->arena, bool, g->stages.count + 1);
    HR_NEED(after && plan->is_needed, err);
    /* Both parts of a hold-out must see the same classes, though one is read in training. */
    compute_variability(g, !s->recipe.api.training && !plan->is_per_record, after);
    plan->stage_count = 0;
    plan->has_filters = plan->depends_on_position = false;
    for (key_column *column = plan->columns; column < plan->columns + plan->column_count;
         column++) {
        HR_PASS(resolve_column(g, after, end, column, err));
        require_version(g, column->slot, column->stage_count, plan);
    }
    for (size_t i = end; i-- > 0;) {
        const bound_stage *stage = &g->stages.items[i];
        const hr_stage *def = &stage->entry->stage;
        if (!plan->is_per_record && def->kind == HR_STAGE_FILTER && after[i + 1] == RESULTS_FIXED)
            plan->has_filters = plan->is_needed[i] = true;
        if (!plan->is_needed[i])
            continue;
        plan->stage_count = HR_MAX(plan->stage_count, i + 1);
        plan->depends_on_position |= stage->is_random || def->user || is_undeclared_filter(def);
        for (size_t k = 0; k < stage->inputs.count; k++)
            require_version(g, stage->inputs.items[k], i, plan);
    }
    return HR_OK;
}
