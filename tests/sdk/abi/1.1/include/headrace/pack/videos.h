/* For packers of videos that are stored as directories of frames, or as files. C only, like
 * <headrace/pack.h>. */
#ifndef HEADRACE_PACK_VIDEOS_H
#define HEADRACE_PACK_VIDEOS_H
#ifndef __cplusplus

#include <headrace/pack.h>

typedef struct hr_frame {
    const char *path;
    int64_t size; /* this and the rest are known once the frame is checked */
    int32_t width, height;
    /* Since ABI 1.1. If true, this is frame `number` of the video file at `path`. It is checked
     * already, its sides are as displayed, and frame 0 has the whole file's `size`. */
    bool is_in_video_file;
    int32_t number;
} hr_frame;

typedef struct hr_video {
    const char *name; /* its directory's path below the source, or the source's own name */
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

/* Every directory at or below `root` that holds images is a video. All is in natural order. */
static inline hr_status hr_videos_find(hr_call *call, const char *root, hr_videos *videos,
                                       hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(call, &service, err));
    return service->find_videos(call, root, videos, err);
}

/* The same, but if `root` holds no image, each video file at or below it is a video, whose name is
 * its relative path with no extension. Such files are decoded here, and bad ones are left out. */
static inline hr_status hr_find_videos_or_files(hr_pack *pack, const char *root, hr_videos *videos,
                                                hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(pack->call, &service, err));
    return service->find_videos_or_files(pack, root, videos, err);
}

/* Decodes a frame, and stores its sizes in `frame`. */
static inline hr_status hr_frame_check(const hr_image_reader *reader, hr_frame *frame,
                                       hr_worker *worker, hr_error *err)
{
    return reader->service->check_frame(reader, frame, worker, err);
}

/* Decodes every frame, and gives it to `check` unless that is NULL. Skipping omits the entire
 * video, since a gap would shift the later frames. */
static inline hr_status hr_videos_check(hr_pack *pack, hr_videos *videos, hr_frame_checker check,
                                        void *state, hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(pack->call, &service, err));
    return service->check_videos(pack, videos, check, state, err);
}

/* Rejects a record that no loader would accept, before its frames are read into memory. */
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

/* Reads the frames' files, as a feature list; or a whole video file, as one byte string. */
static inline hr_status hr_piece_read(hr_call *call, const hr_piece *piece, const char *key,
                                      hr_entry *entry, hr_worker *worker, hr_error *err)
{
    const bool is_file = piece->video->frames->is_in_video_file;
    size_t length = is_file ? 1 : (size_t)piece->length;
    hr_bytes *files = worker->alloc(worker, length * sizeof *files);
    HR_NEED(files, err);
    for (size_t i = 0; i < length; i++)
        HR_PASS(call->read_file(worker, hr_piece_frame(piece, (int64_t)i)->path, &files[i], err));
    *entry = (hr_entry){key, HR_BYTES, !is_file, files, length, is_file ? 0 : length, NULL};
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
