#include "service.h"

const hr_pack_service pack_service = {
    .struct_size = sizeof pack_service,
    .begin_pack = begin_pack,
    .record_error = record_error,
    .check_error_count = check_error_count,
    .check_items = check_items,
    .write_records = write_records,
    .open_lines = open_lines,
    .read_lines = read_lines,
    .read_table = read_table,
    .read_class_names = read_class_names,
    .read_tree = read_tree,
    .open_image_reader = open_image_reader,
    .is_image_file = is_image_file,
    .read_image = read_image,
    .decode_image = decode_image,
    .find_videos = find_videos,
    .check_frame = check_frame,
    .check_videos = check_videos,
    .find_videos_or_files = find_videos_or_files,
};
