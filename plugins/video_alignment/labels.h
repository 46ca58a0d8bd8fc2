/* The label table of `pack video_alignment`: rows of `video,label` or `video,frame,label`. */
#ifndef VIDEO_ALIGNMENT_LABELS_H
#define VIDEO_ALIGNMENT_LABELS_H

#include <headrace/pack/videos.h>

typedef struct label_set {
    const hr_videos *videos;
    /* Indexed like videos->frames; a video's label is at the index of its first frame. Each array
     * is complete, or null if the table has no label of its kind. */
    double *video_labels, *frame_labels;
} label_set;

/* Frame labels are real numbers if `regression` is set. All other labels are integers. */
[[nodiscard]] hr_status read_labels(hr_call *call, const char *path, const hr_videos *videos,
                                    bool regression, label_set *labels, hr_error *err);

static inline int64_t get_first_frame_index(const label_set *labels, const hr_video *video)
{
    return video->frames - labels->videos->frames;
}

#endif
