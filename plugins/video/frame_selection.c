/* Frames are chosen as positions on a timeline. That is the video's own frames, or with `fps` the
 * frames that are on display at equal intervals. */
#include "frame_selection.h"

#include <stdlib.h>

enum : hr_choice { SAMPLING_STRIDED, SAMPLING_UNIFORM, SAMPLING_RANDOM };
enum : hr_choice { SHORT_REPEAT_LAST, SHORT_LOOP, SHORT_ERROR };

/* Matroska rounds timestamps to milliseconds. */
constexpr double TIME_TOLERANCE = 0.001;
constexpr int64_t MAX_POSITION = INT64_C(1) << 40;

const hr_param frame_selection_params[] = {
    HR_PARAM(frame_selection, frames, nullptr, "Frames in a clip. With no value, all are taken.",
             .min = 1, .max = 1 << 16),
    HR_PARAM(frame_selection, sampling, "strided",
             "Take frames `stride` apart; one from each of `frames` equal segments of the video; "
             "or a random subset, in order.",
             .choices = "strided|uniform|random"),
    HR_PARAM(frame_selection, stride, "1", "Distance between the frames of strided sampling.",
             .min = 1, .max = 1 << 20),
    HR_PARAM(frame_selection, start, nullptr,
             "Start of a clip, or the offset within each segment: a frame number, center or "
             "random. By default random in training, and center in evaluation."),
    HR_PARAM(frame_selection, fps, nullptr,
             "Count frames at this constant rate, by their timestamps. By default they are counted "
             "as stored.",
             .min = 0.001, .max = 100000),
    HR_PARAM(frame_selection, short_video, "repeat_last",
             "If the video ends before the clip does: repeat its last frame, loop to its start, or "
             "make the record bad.",
             .choices = "repeat_last|loop|error"),
};

hr_status resolve_clip_layout(const frame_selection *self, int64_t clip_count, bool is_training,
                              clip_layout *layout, hr_error *err)
{
    if (self->frames == HR_UNSET && (self->start || self->stride != 1 || !isnan(self->fps) ||
                                     self->sampling != SAMPLING_STRIDED || clip_count != 1))
        return hr_fail(err, HR_ERR_CONFIG,
                       "`sampling`, `stride`, `start`, `fps` and `clips` need `frames`");
    const char *start = self->start ? self->start : is_training ? "random" : "center";
    *layout = (clip_layout){clip_count, strcmp(start, "random") == 0   ? START_RANDOM
                                        : strcmp(start, "center") == 0 ? START_CENTER
                                                                       : START_FIXED};
    if (layout->rule != START_FIXED)
        return HR_OK;
    char *end;
    layout->start = strtoll(start, &end, 10);
    if (*end || end == start || layout->start < 0 || layout->start > MAX_POSITION)
        return hr_fail(err, HR_ERR_CONFIG,
                       "start: must be a frame number, center or random, not \"%s\"", start);
    if (self->sampling != SAMPLING_STRIDED || clip_count != 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "a fixed start needs `sampling: strided` and a single clip");
    return HR_OK;
}

/* ---- The timeline ---- */

static double get_duration(const hr_video_stream *stream)
{
    return stream->get_frame_time(stream, stream->source.extent.frames);
}

/* Returns the frame that is on display at a time. */
static int64_t find_frame_at(const hr_video_stream *stream, double seconds)
{
    int64_t low = 0, high = stream->source.extent.frames - 1;
    while (low < high) {
        const int64_t middle = (low + high + 1) / 2;
        if (stream->get_frame_time(stream, middle) <= seconds + TIME_TOLERANCE)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static int64_t get_timeline_length(const frame_selection *self, const hr_video_stream *stream)
{
    if (isnan(self->fps))
        return stream->source.extent.frames;
    const double length = ceil((get_duration(stream) - TIME_TOLERANCE) * self->fps);
    return (int64_t)fmin(fmax(length, 1), (double)MAX_POSITION);
}

hr_status convert_start_time(const frame_selection *self, const hr_video_stream *stream,
                             double seconds, int64_t *start, hr_error *err)
{
    if (!(seconds >= 0 && seconds < get_duration(stream)))
        return hr_fail(err, HR_ERR_DATA, "lasts %g seconds, so no clip starts at %g",
                       get_duration(stream), seconds);
    *start = isnan(self->fps) ? find_frame_at(stream, seconds)
                              : (int64_t)fmin((seconds + TIME_TOLERANCE) * self->fps,
                                              (double)get_timeline_length(self, stream) - 1);
    return HR_OK;
}

/* ---- Sampling. Positions may lie beyond a short timeline. ---- */

/* Returns an offset from 0 to `latest`. Several centred clips are spread evenly over that range. */
static int64_t select_offset(clip_layout layout, int64_t clip, int64_t latest, hr_rng *rng)
{
    if (layout.rule == START_FIXED)
        return layout.start;
    if (layout.rule == START_RANDOM)
        return hr_integer(rng, 0, latest);
    return layout.clip_count == 1 ? latest / 2 : latest * clip / (layout.clip_count - 1);
}

static void sample_strided(const frame_selection *self, clip_layout layout, int64_t clip,
                           int64_t length, hr_rng *rng, int64_t *positions)
{
    const int64_t latest = HR_MAX(length - 1 - (self->frames - 1) * self->stride, 0);
    const int64_t start = select_offset(layout, clip, latest, rng);
    for (int64_t i = 0; i < self->frames; i++)
        positions[i] = start + i * self->stride;
}

static void sample_segments(const frame_selection *self, clip_layout layout, int64_t clip,
                            int64_t length, hr_rng *rng, int64_t *positions)
{
    length = HR_MAX(length, self->frames);
    for (int64_t i = 0; i < self->frames; i++) {
        const int64_t first = i * length / self->frames, end = (i + 1) * length / self->frames;
        positions[i] = first + select_offset(layout, clip, end - first - 1, rng);
    }
}

/* Floyd's algorithm, which keeps the subset sorted by insertion. */
static void sample_subset(const frame_selection *self, int64_t length, hr_rng *rng,
                          int64_t *positions)
{
    length = HR_MAX(length, self->frames);
    for (int64_t count = 0; count < self->frames; count++) {
        const int64_t highest = length - self->frames + count;
        const int64_t drawn = hr_integer(rng, 0, highest);
        int64_t index = count;
        while (index > 0 && positions[index - 1] >= drawn)
            index--;
        if (index < count && positions[index] == drawn) {
            positions[count] = highest;
            continue;
        }
        memmove(positions + index + 1, positions + index, (size_t)(count - index) * sizeof drawn);
        positions[index] = drawn;
    }
}

hr_status select_frames(const frame_selection *self, clip_layout layout,
                        const hr_video_stream *stream, hr_rng *rng, int64_t *frames, hr_error *err)
{
    const int64_t length = get_timeline_length(self, stream);
    if (layout.start < 0 || layout.start >= length)
        return hr_fail(err, HR_ERR_DATA, "has %" PRId64 " frames, so no clip starts at %" PRId64,
                       length, layout.start);
    for (int64_t clip = 0; clip < layout.clip_count; clip++, frames += self->frames) {
        if (self->sampling == SAMPLING_RANDOM)
            sample_subset(self, length, rng, frames);
        else
            (self->sampling == SAMPLING_UNIFORM ? sample_segments : sample_strided)(
                self, layout, clip, length, rng, frames);
        if (self->short_video == SHORT_ERROR && frames[self->frames - 1] >= length)
            return hr_fail(err, HR_ERR_DATA,
                           "has %" PRId64 " frames, but the clip needs %" PRId64
                           ", and `short_video` is error",
                           length, frames[self->frames - 1] + 1);
        for (int64_t i = 0; i < self->frames; i++) {
            const int64_t position = self->short_video == SHORT_LOOP
                                         ? frames[i] % length
                                         : HR_MIN(frames[i], length - 1);
            frames[i] =
                isnan(self->fps) ? position : find_frame_at(stream, (double)position / self->fps);
        }
    }
    return HR_OK;
}
