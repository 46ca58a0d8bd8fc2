/* The index "directory1". Its table is the class names, and part 0 of a record is a file_record. */
#pragma once

#include <headrace/classes.h>
#include <headrace/video.h>

typedef struct file_record {
    int32_t label; /* -1 if the directory has no classes */
    bool is_video;
    char name[]; /* relative to the directory, and not terminated */
} file_record;

/* Lists the files in the order of torchvision's ImageFolder. */
hr_status build_directory_index(hr_indexer *indexer, hr_error *err);
