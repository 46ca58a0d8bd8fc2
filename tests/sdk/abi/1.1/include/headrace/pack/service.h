/* The service behind the helpers of <headrace/pack.h>, since ABI 1.1. The helpers forward to it, so
 * that a built plugin gets the fixes of later releases. The structs that it takes are part of the
 * ABI. C only. */
#ifndef HEADRACE_PACK_SERVICE_H
#define HEADRACE_PACK_SERVICE_H
#ifndef __cplusplus

#include <headrace/codec.h>
#include <headrace/command.h>

#define HR_PACK_SERVICE "pack/1"

struct hr_frame;
struct hr_image_file;
struct hr_image_reader;
struct hr_lines;
struct hr_pack;
struct hr_pack_records;
struct hr_table;
struct hr_tree;
struct hr_videos;

/* [any worker, concurrent] Checks one item, and may set its size, which is 0 at first. A bad item
 * is HR_ERR_DATA. */
typedef hr_status (*hr_pack_checker)(void *state, int64_t item, int64_t *size, hr_worker *worker,
                                     hr_error *err);

/* [any worker, concurrent] A further check of a frame that decodes. */
typedef hr_status (*hr_frame_checker)(void *state, const struct hr_frame *frame, hr_worker *worker,
                                      hr_error *err);

/* Each function has the contract of the helper that its comment names. */
typedef struct hr_pack_service {
    uint32_t struct_size;
    /* hr_pack_begin */
    hr_status (*begin_pack)(struct hr_pack *pack, hr_call *call, hr_error *err);
    /* hr_pack_fault */
    void (*record_error)(struct hr_pack *pack, const hr_error *fault);
    /* hr_pack_verdict */
    hr_status (*check_error_count)(const struct hr_pack *pack, hr_error *err);
    /* hr_pack_check */
    hr_status (*check_items)(struct hr_pack *pack, int64_t count, hr_pack_checker check,
                             void *state, const int64_t **sizes, hr_error *err);
    /* hr_pack_write */
    hr_status (*write_records)(const struct hr_pack *pack, const struct hr_pack_records *records,
                               hr_error *err);
    /* hr_lines_open */
    hr_status (*open_lines)(hr_call *call, const char *path, struct hr_lines *lines, hr_error *err);
    /* hr_read_lines */
    hr_status (*read_lines)(hr_call *call, const char *path, hr_texts *all, hr_error *err);
    /* hr_read_table */
    hr_status (*read_table)(hr_call *call, const char *path, struct hr_table *table, hr_error *err);
    /* hr_read_class_names */
    hr_status (*read_class_names)(hr_call *call, const char *path, hr_texts known_names,
                                  hr_texts *names, hr_error *err);
    /* hr_tree_read */
    hr_status (*read_tree)(hr_call *call, const char *root, uint32_t flags, struct hr_tree *tree,
                           hr_error *err);
    /* hr_image_reader_open */
    hr_status (*open_image_reader)(hr_call *call, struct hr_image_reader *reader, hr_error *err);
    /* hr_image_is_meant */
    bool (*is_image_file)(const struct hr_image_reader *reader, const char *path);
    /* hr_image_read */
    hr_status (*read_image)(const struct hr_image_reader *reader, const char *path,
                            struct hr_image_file *image, hr_worker *worker, hr_error *err);
    /* hr_image_decode */
    hr_status (*decode_image)(const struct hr_image_reader *reader, const char *path,
                              struct hr_image_file *image, hr_codec_rows *rgb, hr_worker *worker,
                              hr_error *err);
    /* hr_videos_find */
    hr_status (*find_videos)(hr_call *call, const char *root, struct hr_videos *videos,
                             hr_error *err);
    /* hr_frame_check */
    hr_status (*check_frame)(const struct hr_image_reader *reader, struct hr_frame *frame,
                             hr_worker *worker, hr_error *err);
    /* hr_videos_check */
    hr_status (*check_videos)(struct hr_pack *pack, struct hr_videos *videos,
                              hr_frame_checker check, void *state, hr_error *err);
    /* hr_find_videos_or_files */
    hr_status (*find_videos_or_files)(struct hr_pack *pack, const char *root,
                                      struct hr_videos *videos, hr_error *err);
} hr_pack_service;

/* [the thread that runs the command] */
static inline hr_status hr_pack_get_service(hr_call *call, const hr_pack_service **service,
                                            hr_error *err)
{
    return call->service(call, HR_PACK_SERVICE, (const void **)service, err);
}

#endif
#endif
