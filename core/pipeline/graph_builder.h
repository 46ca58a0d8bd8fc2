/* Building a graph from a recipe: its features, then its stages, then its outputs. */
#pragma once

#include "pipeline/graph.h"
#include "pipeline/recipe.h"

/* Start from all zeros. Close the graph after a failure too. */
hr_status graph_bind(graph *g, recipe *r, int64_t source, hr_error *err);
