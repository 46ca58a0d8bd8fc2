/* Finds and validates videos that are stored as directories of frames. */
#include "service.h"

static bool have_same_directory(const char *a, const char *b)
{
    size_t length = (size_t)(hr_path_name(a) - a);
    return length == (size_t)(hr_path_name(b) - b) && memcmp(a, b, length) == 0;
}

/* Video files are accepted only with a `pack`. */
static hr_status find_sources(hr_call *call, hr_pack *pack, const char *root, hr_videos *videos,
                              hr_error *err)
{
    hr_worker *worker = call->worker;
    hr_tree tree;
    HR_PASS(open_image_reader(call, &videos->reader, err));
    HR_PASS(read_tree(call, root, HR_TREE_NATURAL, &tree, err));
    HR_NEED(videos->frames = worker->alloc(worker, tree.file_count * sizeof(hr_frame)), err);
    hr_video *video = nullptr;
    for (size_t i = 0; i < tree.file_count; i++) {
        const char *path = tree.files[i].path;
        HR_PASS(call->progress(call, "sorting", (int64_t)i + 1, (int64_t)tree.file_count, err));
        if (!is_image_file(&videos->reader, path)) {
            videos->other_files++;
            continue;
        }
        if (!video || !have_same_directory(video->frames->path, path)) {
            const char *relative_path = path + strlen(root);
            relative_path += strspn(relative_path, "/");
            const char *name =
                tree.files[i].folder < 0
                    ? hr_path_name(root)
                    : hr_format(worker, "%.*s", (int)(hr_path_name(path) - 1 - relative_path),
                                relative_path);
            videos->items = hr_grow(worker, videos->items, (size_t)videos->count, sizeof *video);
            HR_NEED(name && videos->items, err);
            video = &videos->items[videos->count++];
            *video = (hr_video){name, videos->frames + videos->frame_count, 0};
        }
        video->frames[video->length++] = (hr_frame){path, 0, 0, 0};
        videos->frame_count++;
    }
    if (videos->count == 0 && pack)
        HR_PASS(find_video_files(pack, root, &tree, videos, err));
    if (videos->count == 0 && pack)
        return hr_fail(err, HR_ERR_DATA, "%s: holds no JPEG or PNG frame, and no video file", root);
    if (videos->count == 0)
        return hr_fail(
            err, HR_ERR_DATA,
            "%s: holds no JPEG or PNG frame; make a directory of them for each video, as "
            "with: ffmpeg -i VIDEO -q:v 2 -start_number 0 DIRECTORY/%%06d.jpg",
            root);
    return HR_OK;
}

hr_status find_videos(hr_call *call, const char *root, hr_videos *videos, hr_error *err)
{
    return find_sources(call, nullptr, root, videos, err);
}

hr_status find_videos_or_files(hr_pack *pack, const char *root, hr_videos *videos, hr_error *err)
{
    return find_sources(pack->call, pack, root, videos, err);
}

hr_status check_frame(const hr_image_reader *reader, hr_frame *frame, hr_worker *worker,
                      hr_error *err)
{
    if (frame->is_in_video_file)
        return HR_OK;
    hr_image_file image;
    hr_codec_rows pixels;
    HR_PASS(decode_image(reader, frame->path, &image, &pixels, worker, err));
    *frame = (hr_frame){frame->path, (int64_t)image.encoded.size, image.header.width,
                        image.header.height};
    return HR_OK;
}

typedef struct {
    const hr_videos *videos;
    hr_frame_checker check;
    void *state;
} frame_check_job;

static hr_status check_frame_item(void *state, int64_t item, int64_t *size, hr_worker *worker,
                                  hr_error *err)
{
    const frame_check_job *job = state;
    hr_frame *frame = &job->videos->frames[item];
    HR_PASS(check_frame(&job->videos->reader, frame, worker, err));
    *size = frame->size;
    return job->check ? job->check(job->state, frame, worker, err) : HR_OK;
}

static bool validate_video(hr_pack *pack, const hr_video *video, const int64_t *sizes)
{
    const hr_frame *first = video->frames;
    for (int64_t i = 0; i < video->length; i++)
        if (sizes[i] == HR_PACK_BAD)
            return false;
    for (const hr_frame *frame = first; frame < first + video->length; frame++)
        if (frame->width != first->width || frame->height != first->height) {
            hr_error error;
            hr_error_set(&error, "%s: is %d x %d, but %s is %d x %d: a video has one size",
                         frame->path, frame->width, frame->height, hr_path_name(first->path),
                         first->width, first->height);
            record_error(pack, &error);
            return false;
        }
    return true;
}

hr_status check_videos(hr_pack *pack, hr_videos *videos, hr_frame_checker check, void *state,
                       hr_error *err)
{
    frame_check_job job = {videos, check, state};
    const int64_t *sizes;
    HR_PASS(check_items(pack, videos->frame_count, check_frame_item, &job, &sizes, err));
    int64_t valid_count = 0;
    for (const hr_video *video = videos->items; video < videos->items + videos->count; video++)
        if (validate_video(pack, video, sizes + (video->frames - videos->frames)))
            videos->items[valid_count++] = *video;
    videos->skipped += videos->count - valid_count;
    videos->count = valid_count;
    HR_PASS(check_error_count(pack, err));
    return valid_count ? HR_OK : hr_fail(err, HR_ERR_DATA, "%s: has no good video", pack->source);
}
