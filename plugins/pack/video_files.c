/* Finds and validates videos that are stored as files, such as MP4. */
#include "service.h"

#include <headrace/classes.h>
#include <headrace/video.h>

typedef struct {
    const char *path;
    hr_extent extent; /* as displayed */
} video_file;

typedef struct {
    const hr_pack *pack;
    const hr_video_service *service;
    video_file *files;
} file_check_job;

typedef struct {
    const hr_frame_source *source;
    void *cursor;
    int64_t frame;
} frame_position;

static hr_status decode_frame(void *state, int64_t, hr_worker *worker, hr_error *err)
{
    const frame_position *position = state;
    HR_TRY(position->source->read_frame(position->cursor, position->frame, (hr_rect){0, 0, 1, 1},
                                        &(hr_codec_rows){}, worker, err),
           err, "frame %" PRId64, position->frame);
    return HR_OK;
}

static hr_status decode_all_frames(const hr_frame_source *source, hr_worker *worker, hr_error *err)
{
    const int64_t count = source->extent.frames;
    int64_t *frames = worker->alloc(worker, (size_t)count * sizeof *frames);
    HR_NEED(frames, err);
    for (int64_t i = 0; i < count; i++)
        frames[i] = i;
    frame_position position = {source};
    HR_PASS(source->open_cursor(source, (hr_ints){frames, (size_t)count}, &position.cursor, worker,
                                err));
    hr_status status = HR_OK;
    /* A single part runs on this worker, frees its memory, and notices cancellation. */
    for (; status == HR_OK && position.frame < count; position.frame++)
        status = worker->parallel(worker, 1, decode_frame, &position, err);
    source->close_cursor(position.cursor);
    return status;
}

static hr_status check_file(void *state, int64_t item, int64_t *size, hr_worker *worker,
                            hr_error *err)
{
    const file_check_job *job = state;
    video_file *file = &job->files[item];
    hr_bytes content;
    HR_PASS(job->pack->call->read_file(worker, file->path, &content, err));
    *size = (int64_t)content.size;
    const hr_blob blob = {sizeof blob, content.size, content.data};
    const hr_video_options options = {sizeof options, job->pack->limits.max_pixels};
    const hr_video_stream *stream;
    HR_TRY(job->service->open_video(&blob, (hr_bytes){}, &options, &stream, worker, err), err, "%s",
           file->path);
    HR_TRY(decode_all_frames(&stream->source, worker, err), err, "%s", file->path);
    const hr_extent stored = stream->source.extent;
    file->extent = stream->source.orientation > 4
                       ? (hr_extent){stored.frames, stored.width, stored.height}
                       : stored;
    return HR_OK;
}

static hr_status add_video(hr_worker *worker, const char *root, const video_file *file,
                           int64_t size, hr_videos *videos, hr_error *err)
{
    const char *relative_path = file->path + strlen(root);
    relative_path += strspn(relative_path, "/");
    const char *name = hr_format(worker, "%.*s", (int)(strrchr(relative_path, '.') - relative_path),
                                 relative_path);
    HR_NEED(name, err);
    hr_video *video = &videos->items[videos->count++];
    *video = (hr_video){name, videos->frames + videos->frame_count, file->extent.frames};
    for (int64_t i = 0; i < video->length; i++)
        video->frames[i] = (hr_frame){file->path,
                                      i == 0 ? size : 0,
                                      (int32_t)file->extent.width,
                                      (int32_t)file->extent.height,
                                      .is_in_video_file = true,
                                      .number = (int32_t)i};
    videos->frame_count += video->length;
    return HR_OK;
}

/* Labels and annotations are found by name, so two files must not differ in extension alone. */
static hr_status check_unique_names(hr_worker *worker, const hr_videos *videos, hr_error *err)
{
    hr_texts names = {};
    for (int64_t i = 0; i < videos->count; i++)
        HR_PASS(hr_append_text(worker, &names, videos->items[i].name, err));
    if (names.count > 1)
        qsort((void *)names.items, names.count, sizeof *names.items, hr_compare_texts);
    for (size_t i = 1; i < names.count; i++)
        if (strcmp(names.items[i - 1], names.items[i]) == 0)
            return hr_fail(err, HR_ERR_DATA, "two video files have the name '%s'; remove one",
                           names.items[i]);
    return HR_OK;
}

hr_status find_video_files(hr_pack *pack, const char *root, const hr_tree *tree, hr_videos *videos,
                           hr_error *err)
{
    hr_call *call = pack->call;
    hr_worker *worker = call->worker;
    file_check_job job = {pack,
                          .files = worker->alloc(worker, tree->file_count * sizeof(video_file))};
    HR_NEED(job.files, err);
    int64_t count = 0, frame_count = 0;
    for (size_t i = 0; i < tree->file_count; i++)
        if (hr_is_video_name(tree->files[i].path))
            job.files[count++] = (video_file){tree->files[i].path};
    if (count == 0)
        return HR_OK;
    HR_TRY(call->service(call, HR_VIDEO_SERVICE, (const void **)&job.service, err), err,
           HR_VIDEO_INSTALL_HINT);
    const int64_t *sizes;
    HR_PASS(check_items(pack, count, check_file, &job, &sizes, err));
    HR_PASS(check_error_count(pack, err));

    for (int64_t i = 0; i < count; i++)
        frame_count += job.files[i].extent.frames;
    videos->items = worker->alloc(worker, (size_t)count * sizeof(hr_video));
    videos->frames = worker->alloc(worker, (size_t)frame_count * sizeof(hr_frame));
    HR_NEED(videos->items && videos->frames, err);
    for (int64_t i = 0; i < count; i++)
        if (sizes[i] != HR_PACK_BAD)
            HR_PASS(add_video(worker, root, &job.files[i], sizes[i], videos, err));
    videos->other_files -= count;
    videos->skipped = count - videos->count;
    return videos->count ? check_unique_names(worker, videos, err)
                         : hr_fail(err, HR_ERR_DATA, "%s: has no good video", root);
}
