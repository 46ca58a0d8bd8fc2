/* For packers of videos that are stored as folders of frames. C only, like <headrace/pack.h>. */
#ifndef HEADRACE_PACK_VIDEOS_H
#define HEADRACE_PACK_VIDEOS_H
#ifndef __cplusplus

#include <headrace/pack.h>

typedef struct hr_frame {
    const char *path;
    int64_t size; /* this and the rest are known once the frame is checked */
    int32_t width, height;
} hr_frame;

typedef struct hr_video {
    const char *name; /* its folder's path below the source, or the source's own name */
    hr_frame *frames; /* part of hr_videos.frames */
    int64_t length;
} hr_video;

typedef struct hr_videos {
    hr_image_reader reader;
    hr_video *items;
    hr_frame *frames;
    int64_t count, frame_count;
    int64_t other_files, skipped;
} hr_videos;

static inline bool hr_share_folder_(const char *a, const char *b)
{
    size_t length = (size_t)(hr_path_name(a) - a);
    return length == (size_t)(hr_path_name(b) - b) && memcmp(a, b, length) == 0;
}

/* Every folder at or below `root` that holds images is a video. All is in natural order. */
static inline hr_status hr_videos_find(hr_call *call, const char *root, hr_videos *videos,
                                       hr_error *err)
{
    hr_worker *worker = call->worker;
    hr_tree tree;
    HR_PASS(hr_image_reader_open(call, &videos->reader, err));
    HR_PASS(hr_tree_read(call, root, HR_TREE_NATURAL, &tree, err));
    HR_NEED(videos->frames = worker->alloc(worker, tree.file_count * sizeof(hr_frame)), err);
    hr_video *video = NULL;
    for (size_t i = 0; i < tree.file_count; i++) {
        const char *path = tree.files[i].path;
        HR_PASS(call->progress(call, "sorting", (int64_t)i + 1, (int64_t)tree.file_count, err));
        if (!hr_image_is_meant(&videos->reader, path)) {
            videos->other_files++;
            continue;
        }
        if (!video || !hr_share_folder_(video->frames->path, path)) {
            const char *below = path + strlen(root);
            below += strspn(below, "/");
            const char *name =
                tree.files[i].folder < 0
                    ? hr_path_name(root)
                    : hr_format(worker, "%.*s", (int)(hr_path_name(path) - 1 - below), below);
            videos->items = hr_grow(worker, videos->items, (size_t)videos->count, sizeof *video);
            HR_NEED(name && videos->items, err);
            video = &videos->items[videos->count++];
            *video = (hr_video){name, videos->frames + videos->frame_count, 0};
        }
        video->frames[video->length++] = (hr_frame){path, 0, 0, 0};
        videos->frame_count++;
    }
    if (videos->count == 0)
        return hr_fail(err, HR_ERR_DATA,
                       "%s: holds no JPEG or PNG frame; make a folder of them for each video, as "
                       "with: ffmpeg -i VIDEO -q:v 2 -start_number 0 FOLDER/%%06d.jpg",
                       root);
    return HR_OK;
}

/* Decodes a frame, and notes its sizes. */
static inline hr_status hr_frame_check(const hr_image_reader *reader, hr_frame *frame,
                                       hr_worker *worker, hr_error *err)
{
    hr_image_file image;
    hr_codec_rows pixels;
    HR_PASS(hr_image_decode(reader, frame->path, &image, &pixels, worker, err));
    *frame = (hr_frame){frame->path, (int64_t)image.encoded.size, image.header.width,
                        image.header.height};
    return HR_OK;
}

/* [any worker, concurrent] A further check of a frame that decodes. */
typedef hr_status (*hr_frame_checker)(void *state, const hr_frame *frame, hr_worker *worker,
                                      hr_error *err);

typedef struct {
    const hr_videos *videos;
    hr_frame_checker check;
    void *state;
} hr_videos_job_;

static inline hr_status hr_videos_check_one_(void *state, int64_t item, int64_t *size,
                                             hr_worker *worker, hr_error *err)
{
    const hr_videos_job_ *job = state;
    hr_frame *frame = &job->videos->frames[item];
    HR_PASS(hr_frame_check(&job->videos->reader, frame, worker, err));
    *size = frame->size;
    return job->check ? job->check(job->state, frame, worker, err) : HR_OK;
}

static inline bool hr_video_is_whole_(hr_pack *pack, const hr_video *video, const int64_t *sizes)
{
    const hr_frame *first = video->frames;
    for (int64_t i = 0; i < video->length; i++)
        if (sizes[i] == HR_PACK_BAD)
            return false;
    for (const hr_frame *frame = first; frame < first + video->length; frame++)
        if (frame->width != first->width || frame->height != first->height) {
            hr_error fault;
            hr_error_set(&fault, "%s: is %d x %d, but %s is %d x %d: a video has one size",
                         frame->path, frame->width, frame->height, hr_path_name(first->path),
                         first->width, first->height);
            hr_pack_fault(pack, &fault);
            return false;
        }
    return true;
}

/* Decodes every frame, and gives it to `check` unless that is NULL. Skipping leaves out a whole
 * video, since a gap would falsify its time. */
static inline hr_status hr_videos_check(hr_pack *pack, hr_videos *videos, hr_frame_checker check,
                                        void *state, hr_error *err)
{
    hr_videos_job_ job = {videos, check, state};
    const int64_t *sizes;
    HR_PASS(hr_pack_check(pack, videos->frame_count, hr_videos_check_one_, &job, &sizes, err));
    int64_t kept = 0;
    for (const hr_video *video = videos->items; video < videos->items + videos->count; video++)
        if (hr_video_is_whole_(pack, video, sizes + (video->frames - videos->frames)))
            videos->items[kept++] = *video;
    videos->skipped = videos->count - kept;
    videos->count = kept;
    HR_PASS(hr_pack_verdict(pack, err));
    return kept ? HR_OK : hr_fail(err, HR_ERR_DATA, "%s: has no good video", pack->source);
}

/* Refuses a record that no loader would take, before its frames are read into memory. */
static inline hr_status hr_video_fits_record(const hr_video *video, int64_t bytes, hr_error *err)
{
    if (bytes <= 1000000000)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "%s: a record of it would take %" PRId64
                   " MB, over the limit of 1000; store smaller or fewer frames",
                   video->name, bytes / 1000000);
}

/* Every `step`-th frame of a video, from `first` on. */
typedef struct hr_piece {
    const hr_video *video;
    int64_t first, length, step;
} hr_piece;

static inline const hr_frame *hr_piece_frame(const hr_piece *piece, int64_t index)
{
    return &piece->video->frames[piece->first + index * piece->step];
}

/* Reads the frames' files, as a feature list. */
static inline hr_status hr_piece_read(hr_call *call, const hr_piece *piece, const char *key,
                                      hr_entry *entry, hr_worker *worker, hr_error *err)
{
    size_t length = (size_t)piece->length;
    hr_bytes *files = worker->alloc(worker, length * sizeof *files);
    HR_NEED(files, err);
    for (int64_t i = 0; i < piece->length; i++)
        HR_PASS(call->read_file(worker, hr_piece_frame(piece, i)->path, &files[i], err));
    *entry = (hr_entry){key, HR_BYTES, true, files, length, length, NULL};
    return HR_OK;
}

static inline void hr_videos_report(hr_call *call, const hr_videos *videos)
{
    call->report(call, HR_ARG("videos", videos->count));
    call->report(call, HR_ARG("skipped_videos", videos->skipped));
    call->report(call, HR_ARG("other_files", videos->other_files));
}

#endif
#endif
