/* Lists of class names. The index of a name is its label. */
#ifndef IMAGENET_CLASSES_H
#define IMAGENET_CLASSES_H

#include <headrace/pack.h>
#include <headrace/plugin.h>

#define CLASSES_SUFFIX ".classes.txt"

typedef struct class_list {
    hr_texts names;
    const char *origin; /* the path that the names came from */
    const struct class_entry *sorted;
} class_list;

/* Rejects a duplicate name, and one that cannot be saved as a line of text. */
[[nodiscard]] hr_status class_list_make(hr_call *call, hr_texts names, const char *origin,
                                        class_list *list, hr_error *err);
/* Reads a directory of class directories, or a text file with one name on each line.
 * `source_classes` distinguishes class names from comments and headers. If it is null, the file
 * was written by class_list_save and every line is a name. */
[[nodiscard]] hr_status class_list_read(hr_call *call, const char *path,
                                        const class_list *source_classes, class_list *list,
                                        hr_error *err);
[[nodiscard]] hr_status class_list_save(hr_call *call, const class_list *list, const char *path,
                                        hr_error *err);

/* Returns the label of `name`, or -1. */
int64_t class_list_find(const class_list *list, const char *name);

#endif
