/* What the containers of this plugin share. */
#pragma once

#include <headrace/classes.h>

extern const hr_container csv_container, jsonl_container, parquet_manifest_container,
    coco_container, yolo_container, mask_directory_container;

/* Reads the shard into the worker's memory, followed by a zero byte that is not counted. */
hr_status read_shard(hr_indexer *indexer, uint64_t max_size, hr_bytes *content, hr_error *err);
/* The same for a text file, without its byte order mark. */
hr_status read_manifest(hr_indexer *indexer, uint64_t max_size, char **text, hr_error *err);
/* Replaces the backslashes of a path that was written on Windows. */
void normalize_separators(char *path);
/* Returns the sorted relative paths of the files below `root` that `is_selected` accepts. */
hr_status list_files(hr_indexer *indexer, const char *root, bool (*is_selected)(const char *),
                     hr_texts *files, hr_error *err);
/* Fails if the sorted `files` below `directory`, a path in the shard, belong to several splits. */
hr_status reject_several_splits(const hr_indexer *indexer, const char *directory, hr_texts files,
                                hr_error *err);
/* Sorts `entries` by key, and gives them to `record`. */
void set_record_entries(hr_record *record, hr_entry *entries, size_t count);
