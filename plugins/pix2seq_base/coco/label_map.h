/* The Object Detection API's label_map.pbtxt. */
#ifndef PIX2SEQ_BASE_LABEL_MAP_H
#define PIX2SEQ_BASE_LABEL_MAP_H

#include <headrace/pipeline.h>

#define LABEL_MAP "label_map.pbtxt"

constexpr int MAX_CLASS_ID = 1 << 20;

/* Each name and each display name, with its id. */
typedef struct label_map {
    hr_texts names;
    hr_ints ids;
} label_map;

/* If `path` is nullptr, reads the map beside the records. `map` is empty if there is none. */
hr_status read_label_map(hr_recipe *recipe, const char *path, label_map *map, hr_error *err);
/* Lists the display name of each label from 0, where a label is id + `shift`. The list is empty if
 * an id exceeds MAX_CLASS_ID. */
hr_status get_class_names(hr_recipe *recipe, const label_map *map, int64_t shift, hr_texts *names,
                          hr_error *err);
/* Writes one item to `out`, which needs 48 bytes plus four times the length of `name`. Returns the
 * end of the text. */
char *format_label_map_item(char *out, int64_t id, const char *name);

#endif
