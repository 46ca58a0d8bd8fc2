/* The functions of the service. The SDK's inline helpers that forward to them have their contracts.
 */
#pragma once

#include <headrace/pack/tables.h>
#include <headrace/pack/videos.h>

extern const hr_pack_service pack_service;

hr_status begin_pack(hr_pack *pack, hr_call *call, hr_error *err);
void record_error(hr_pack *pack, const hr_error *error);
hr_status check_error_count(const hr_pack *pack, hr_error *err);
hr_status check_items(hr_pack *pack, int64_t count, hr_pack_checker check, void *state,
                      const int64_t **sizes, hr_error *err);
hr_status write_records(const hr_pack *pack, const hr_pack_records *records, hr_error *err);
hr_status open_lines(hr_call *call, const char *path, hr_lines *lines, hr_error *err);
hr_status read_lines(hr_call *call, const char *path, hr_texts *all, hr_error *err);
hr_status read_table(hr_call *call, const char *path, hr_table *table, hr_error *err);
hr_status read_class_names(hr_call *call, const char *path, hr_texts known_names, hr_texts *names,
                           hr_error *err);
hr_status read_tree(hr_call *call, const char *root, uint32_t flags, hr_tree *tree, hr_error *err);
hr_status open_image_reader(hr_call *call, hr_image_reader *reader, hr_error *err);
bool is_image_file(const hr_image_reader *reader, const char *path);
hr_status read_image(const hr_image_reader *reader, const char *path, hr_image_file *image,
                     hr_worker *worker, hr_error *err);
hr_status decode_image(const hr_image_reader *reader, const char *path, hr_image_file *image,
                       hr_codec_rows *rgb, hr_worker *worker, hr_error *err);
hr_status find_videos(hr_call *call, const char *root, hr_videos *videos, hr_error *err);
hr_status check_frame(const hr_image_reader *reader, hr_frame *frame, hr_worker *worker,
                      hr_error *err);
hr_status check_videos(hr_pack *pack, hr_videos *videos, hr_frame_checker check, void *state,
                       hr_error *err);
hr_status find_videos_or_files(hr_pack *pack, const char *root, hr_videos *videos, hr_error *err);

/* Adds the video files of `tree`, if it has any, to `videos`, which is empty. */
hr_status find_video_files(hr_pack *pack, const char *root, const hr_tree *tree, hr_videos *videos,
                           hr_error *err);
hr_status open_pack_writer(const hr_pack *pack, int64_t shards, int64_t records, hr_writer **writer,
                           hr_error *err);
