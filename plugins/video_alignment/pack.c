/* `pack video_alignment`: writes one record for each video file or directory of frames. */
#include "labels.h"
#include "video_alignment.h"

typedef struct {
    hr_pack pack;
    const char *labels_path, *flow_path;
    bool regression;

    hr_videos videos;
    label_set labels;
    hr_frame *flow; /* indexed like videos.frames */
} pack;

static const hr_param pack_params[] = {
    HR_PACK_PARAMS(
        pack, "Directory with a directory of frames, or a file, for each video, at any depth."),
    HR_PARAM_NAMED("labels", pack, labels_path, nullptr,
                   "CSV file with lines of video,label or of video,frame,label.", .flags = HR_PATH),
    HR_PARAM(pack, regression, "false", "The frames' labels are real numbers, not classes."),
    HR_PARAM_NAMED("flow", pack, flow_path, nullptr,
                   "Directory with the source's layout, and a flow image or frame for each frame.",
                   .flags = HR_PATH),
};

static hr_status find_flow(pack *self, hr_error *err)
{
    const hr_videos *videos = &self->videos;
    hr_videos flow = {};
    HR_PASS(hr_find_videos_or_files(&self->pack, self->flow_path, &flow, err));
    for (int64_t i = 0; i < videos->count; i++) {
        const hr_video *video = &videos->items[i],
                       *flow_video = i < flow.count ? &flow.items[i] : nullptr;
        bool is_single_video = videos->count == 1 && flow.count == 1;
        if (!flow_video || (!is_single_video && strcmp(flow_video->name, video->name) != 0))
            return hr_fail(err, HR_ERR_DATA, "%s: has %s%s where the source has the video %s",
                           self->flow_path, flow_video ? "the video " : "nothing",
                           flow_video ? flow_video->name : "", video->name);
        if (flow_video->length != video->length)
            return hr_fail(err, HR_ERR_DATA,
                           "%s: has %" PRId64 " images for the %" PRId64 " frames of %s",
                           self->flow_path, flow_video->length, video->length, video->name);
    }
    self->flow = flow.frames;
    return HR_OK;
}

static hr_status check_flow(void *state, const hr_frame *frame, hr_worker *worker, hr_error *err)
{
    const pack *self = state;
    hr_frame *flow = &self->flow[frame - self->videos.frames];
    HR_PASS(hr_frame_check(&self->videos.reader, flow, worker, err));
    if (flow->width != frame->width || flow->height != frame->height)
        return hr_fail(err, HR_ERR_DATA, "%s: is %d x %d, but its frame is %d x %d", flow->path,
                       flow->width, flow->height, frame->width, frame->height);
    return HR_OK;
}

static hr_video get_flow_video(const pack *self, const hr_video *video)
{
    return (hr_video){video->name, self->flow + (video->frames - self->videos.frames),
                      video->length};
}

static hr_status read_frames(const pack *self, hr_video video, const char *key, hr_entry *entry,
                             hr_worker *worker, hr_error *err)
{
    hr_piece frame_range = {&video, 0, video.length, 1};
    return hr_piece_read(self->pack.call, &frame_range, key, entry, worker, err);
}

static hr_status list_frame_labels(const pack *self, const hr_video *video, hr_entry *entry,
                                   hr_worker *worker, hr_error *err)
{
    const double *numbers = self->labels.frame_labels + get_first_frame_index(&self->labels, video);
    hr_dtype dtype = self->regression ? HR_FLOAT32 : HR_INT64;
    size_t length = (size_t)video->length;
    void *values = worker->alloc(worker, length * hr_dtype_size(dtype));
    HR_NEED(values, err);
    for (size_t i = 0; i < length; i++)
        hr_number_put(dtype, values, i, numbers[i]);
    *entry = (hr_entry){"frame_labels", dtype, true, values, length, length};
    return HR_OK;
}

static hr_status add_video(void *state, int64_t record, hr_writer *writer, hr_worker *worker,
                           hr_error *err)
{
    const pack *self = state;
    const hr_video *video = &self->videos.items[record];
    const label_set *labels = &self->labels;
    hr_bytes name = hr_bytes_of(video->name);
    int64_t label = labels->video_labels
                        ? (int64_t)labels->video_labels[get_first_frame_index(labels, video)]
                        : -1;
    hr_entry entries[6] = {
        {"name", HR_BYTES, .values = &name, .count = 1},
        {"len", HR_INT64, .values = &video->length, .count = 1},
        {"label", HR_INT64, .values = &label, .count = 1},
    };
    size_t count = 3;
    HR_PASS(read_frames(self, *video, self->flow ? "rgb_video" : "video", &entries[count++], worker,
                        err));
    if (self->flow)
        HR_PASS(read_frames(self, get_flow_video(self, video), "video", &entries[count++], worker,
                            err));
    if (labels->frame_labels)
        HR_PASS(list_frame_labels(self, video, &entries[count++], worker, err));
    return self->pack.call->client->writer_add_example(writer, entries, count, err);
}

static hr_status measure_records(const pack *self, int64_t *total, hr_error *err)
{
    *total = 0;
    for (int64_t i = 0; i < self->videos.count; i++) {
        const hr_video *video = &self->videos.items[i];
        int64_t bytes = 0;
        for (int64_t k = 0; k < video->length; k++)
            bytes += video->frames[k].size +
                     (self->flow ? get_flow_video(self, video).frames[k].size : 0);
        HR_PASS(hr_video_fits_record(video, bytes, err));
        *total += bytes;
    }
    return HR_OK;
}

static hr_status run_pack(void *state, hr_call *call, hr_error *err)
{
    pack *self = state;
    hr_videos *videos = &self->videos;
    HR_PASS(hr_pack_begin(&self->pack, call, err));
    HR_PASS(hr_find_videos_or_files(&self->pack, self->pack.source, videos, err));
    videos->reader.limits = self->pack.limits;
    if (self->labels_path)
        HR_PASS(read_labels(call, self->labels_path, videos, self->regression, &self->labels, err));
    if (self->flow_path)
        HR_PASS(find_flow(self, err));
    HR_PASS(hr_videos_check(&self->pack, videos, self->flow ? check_flow : nullptr, self, err));

    hr_pack_records records = {videos->count, .add = add_video, .state = self};
    HR_PASS(measure_records(self, &records.bytes, err));
    HR_PASS(hr_pack_write(&self->pack, &records, err));
    hr_videos_report(call, videos);
    return HR_OK;
}

const hr_command pack_command = {
    .struct_size = sizeof(hr_command),
    .name = "pack video_alignment",
    .help = "Packs video files or directories of frames, one for each video, into sharded records.",
    .self_size = sizeof(pack),
    .params = HR_PARAMS(pack_params),
    .run = run_pack,
};
