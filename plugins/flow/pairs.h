/* The files of each pair of a dataset, and its split. */
#ifndef FLOW_PAIRS_H
#define FLOW_PAIRS_H

#include <headrace/pack.h>

enum { FIRST_IMAGE, SECOND_IMAGE, FLOW_FILE, FILES_IN_PAIR };
enum { TRAIN, VALIDATION, SPLIT_COUNT };

typedef struct {
    const char *paths[FILES_IN_PAIR];
    int64_t number; /* its line in a split file, from 1 */
    int split;
} pair_files;

typedef struct {
    pair_files *items;
    size_t count;
    bool named_by_number; /* otherwise they are numbered by their order */
} pair_list;

/* Lists the pairs of `source`, a directory or a list file, and assigns them to TRAIN. Fails if
 * there are none. */
[[nodiscard]] hr_status find_pairs(hr_call *call, const char *source, pair_list *pairs,
                                   hr_error *err);
[[nodiscard]] hr_status read_split_file(hr_call *call, const char *split_file, pair_list *pairs,
                                        hr_error *err);

#endif
