/* The host's side of hr_binder. */
#pragma once

#include "pipeline/graph.h"
#include "pipeline/recipe.h"

/* hr_ranged_input.bind_input */
hr_status bind_ranged_input(hr_binder *api, const char *name, hr_slot *index, hr_error *err);

/* Calls the stage's `bind`, which adds its fields to the graph. */
hr_status bind_stage(graph *g, recipe *r, bound_stage *stage, hr_error *err);

/* What a binder works on, for the core's own stages. */
typedef struct binding {
    graph *graph;
    recipe *recipe;
    bound_stage *stage;
} binding;

binding get_binding(const hr_binder *api);
