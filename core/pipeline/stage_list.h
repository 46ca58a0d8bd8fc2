/* Lists of stages with their parameters: a pipeline's, and a config's `stages` and `edit`. */
#pragma once

#include "pipeline/context.h"

/* A stage whose parameters are filled and validated. */
typedef struct configured_stage {
    const registry_entry *entry;
    void *self;
    const void *given;   /* `self` as it was before `bind` */
    const hr_node *node; /* where the config names it, or null */
    uint64_t occurrence; /* tells apart stages of one name, in the keys of their generators */
    bool is_inserted;    /* one of the config's `stages`, at a pipeline's insertion point */
    bool is_postponed;   /* inserted, but moved by stages_postpone */
} configured_stage;

typedef struct stage_list {
    configured_stage *items; /* with the next two, a LIST */
    size_t count, capacity;
    bool has_insertion_point;
    size_t insertion_index;
} stage_list;

typedef struct stage_edit {
    const char *remove, *replace, *before, *after;
    const hr_node *with, *insert;
    const hr_node *node;
    stage_list added;
} stage_edit;

typedef LIST(stage_edit) edit_list;

/* Appends the stages of `config`, which is a list, a single stage or null. */
hr_status stages_read(context *c, const hr_node *config, stage_list *stages, hr_error *err);
/* Appends a stage that a pipeline of the plugin `requester` names. */
hr_status stages_append(context *c, const plugin *requester, const char *name,
                        const hr_node *params, stage_list *stages, hr_error *err);
/* Puts `added` at the insertion point, and sets every `occurrence`. Without an insertion point,
 * and from the first batch stage of `added` on, they go before the first batch stage of `stages`.
 */
hr_status stages_insert(arena *a, stage_list *stages, stage_list added, hr_error *err);

void stages_number_occurrences(stage_list *stages);
/* The index of the first batch stage, or else `count`. */
size_t stages_find_batch_stage(const stage_list *stages);
/* Moves the stage at index `from` to index `to`, and shifts those in between. */
void stages_move(stage_list *stages, size_t from, size_t to);
/* Moves the inserted stage at `index`, which failed to bind, to just before the first batch stage,
 * where the pipeline's derived fields exist. An extract stage takes the inserted stages after it
 * along. Returns false and moves nothing if that could leave a derived field stale. */
bool stages_postpone(stage_list *stages, size_t index);

hr_status edits_read(context *c, const hr_node *config, edit_list *edits, hr_error *err);
hr_status edits_apply(arena *a, edit_list edits, stage_list *stages, hr_error *err);
