/* Choosing a container by the content of files. */
#pragma once

#include "dataset/options.h"

/* [any worker] Sets `container` to the one with the highest score, or to nullptr if all give 0. */
hr_status probe_file(const read_options *options, file *f, worker *w,
                     const hr_container **container, hr_error *err);

/* The same for the file at `path`. */
hr_status probe_path(const read_options *options, const char *path, const hr_container **container,
                     hr_error *err);

/* Returns the container of the first file that any recognises. If none of the first few files is
 * recognised, it is the default one, whose errors then describe them. */
hr_status choose_container(const read_options *options, const hr_segment *segments, size_t count,
                           const hr_container **container, hr_error *err);

/* [the thread that called the library] Offers `directory`, which ends in "/", to the containers,
 * with a sample of its `files`, which are relative to it. Sets `container` to the one with the
 * highest score, or to nullptr, and `shard_pattern` as hr_directory_probe defines it. */
hr_status probe_directory(const read_options *options, arena *a, const char *directory,
                          hr_texts *files, const hr_container **container,
                          const char **shard_pattern, hr_error *err);
