/* Video files as deferred clips. Since ABI 1.1.
 *
 * The service "video/1" opens a video file as a frame source, and "clip/1" makes a deferred clip of
 * any frame source. The stage decode_video joins the two. */
#ifndef HEADRACE_VIDEO_H
#define HEADRACE_VIDEO_H

#include <headrace/ranged_input.h>
#include <headrace/vision.h>

/* ---- "clip/1", of the vision plugin ---- */

#define HR_CLIP_SERVICE "clip/1"

/* uint8 RGB frames that are decoded in order. Any worker may call these, concurrently, but a cursor
 * stays on the worker that opened it. */
typedef struct hr_frame_source hr_frame_source;
struct hr_frame_source {
    uint32_t struct_size;
    hr_extent extent;    /* as stored: `orientation` is not applied */
    int32_t orientation; /* EXIF's 1 to 8 */
    /* Prepares to read `frames`, which ascend strictly and outlast the cursor. The cursor is in
     * memory from `worker`. */
    hr_status (*open_cursor)(const hr_frame_source *source, hr_ints frames, void **cursor,
                             hr_worker *worker, hr_error *err);
    /* Gives a region of one of those frames, as hr_codec.decode does. `frame` never decreases. */
    hr_status (*read_frame)(void *cursor, int64_t frame, hr_rect region, hr_codec_rows *rows,
                            hr_worker *worker, hr_error *err);
    void (*close_cursor)(void *cursor);
};

typedef struct hr_clip_service {
    uint32_t struct_size;
    /* Makes `value` an upright deferred clip of `frames` of the source, in any order, or of all if
     * there are none. `source` and `name`, which is for messages, last as long as the sample. */
    hr_status (*defer_clip)(hr_value *value, const hr_frame_source *source, hr_ints frames,
                            const char *name, hr_worker *worker, hr_error *err);
} hr_clip_service;

/* ---- "video/1", of the plugin that links to FFmpeg ---- */

#define HR_VIDEO_SERVICE "video/1"

/* The message for a failure to find that service. */
#define HR_VIDEO_INSTALL_HINT                                                                      \
    "video files need the FFmpeg plugin: run `pip install 'headrace[video]'`, or build headrace "  \
    "with libavformat-dev and libavcodec-dev installed"

typedef struct hr_video_options {
    uint32_t struct_size;
    int64_t max_pixels; /* in one frame; 0 is HR_MAX_PIXELS */
    int64_t max_frames; /* in the video; 0 is HR_MAX_FRAMES */
} hr_video_options;

typedef struct hr_video_stream hr_video_stream;
struct hr_video_stream {
    hr_frame_source source; /* of at least one frame, numbered in presentation order */
    /* Returns the seconds from the start of frame 0 to that of `frame`. The number of frames gives
     * the video's duration. */
    double (*get_frame_time)(const hr_video_stream *stream, int64_t frame);
    hr_bytes table; /* the packet table, with which open_video need not parse the file */
};

typedef struct hr_video_service {
    uint32_t struct_size;
    /* [any worker, concurrent] Opens a video, in memory from `worker`. `table` is empty, or that of
     * an earlier stream of the same bytes, aligned to 8 bytes. `file` and `table` must outlast the
     * stream. A bad video is HR_ERR_DATA, here or when its frames are read. */
    hr_status (*open_video)(const hr_blob *file, hr_bytes table, const hr_video_options *options,
                            const hr_video_stream **stream, hr_worker *worker, hr_error *err);
} hr_video_service;

static inline bool hr_is_video_name(const char *path)
{
    static const char *const extensions[] = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"};
    const char *dot = strrchr(path, '.');
    for (size_t i = 0; dot && i < HR_COUNT(extensions); i++) {
        size_t k = 0;
        while (dot[k] && (dot[k] | 32) == extensions[i][k])
            k++;
        if (!dot[k] && !extensions[i][k])
            return true;
    }
    return false;
}

#endif
