/* The stage decode_video: turns a video file into a deferred clip. */
#include "frame_selection.h"
#include "video.h"

typedef struct {
    const char *from, *to;
    frame_selection selection;
    const char *start_from;
    int64_t clips;
    const char *frame_numbers;
    hr_video_options options;

    const hr_ranged_input *input;
    const hr_video_service *video;
    const hr_clip_service *clip_service;
    clip_layout layout;
    hr_slot file, start, clip, numbers;
} decode_video;

static const hr_param decode_video_params[] = {
    HR_PARAM(decode_video, from, "video", "Bytes of a video file."),
    HR_PARAM(decode_video, to, nullptr, "Field to make instead of `from`, if of another name."),
    HR_PARAM_INCLUDE(decode_video, selection, frame_selection_params, nullptr),
    HR_PARAM(decode_video, start_from, nullptr,
             "Instead of `start`: field with a frame number, or if it is float a time in seconds."),
    HR_PARAM(decode_video, clips, "1",
             "Clips to take, whose frames follow each other in the result.", .min = 1, .max = 1024),
    HR_PARAM(decode_video, frame_numbers, nullptr,
             "Field to make of the chosen frames' numbers: int64."),
    HR_PARAM_NAMED("max_pixels", decode_video, options.max_pixels, "134217728",
                   "Maximum pixels of a frame.", .min = 1, .max = 0x1p40, .flags = HR_LIMIT),
    HR_PARAM_NAMED("max_frames", decode_video, options.max_frames, "1048576",
                   "Maximum frames of a video.", .min = 1, .max = 0x1p30, .flags = HR_LIMIT),
};

static hr_status find_services(decode_video *self, hr_binder *binder, hr_error *err)
{
    HR_PASS(binder->service(binder, HR_RANGED_INPUT, (const void **)&self->input, err));
    HR_PASS(binder->service(binder, HR_CLIP_SERVICE, (const void **)&self->clip_service, err));
    HR_TRY(binder->service(binder, HR_VIDEO_SERVICE, (const void **)&self->video, err), err,
           HR_VIDEO_INSTALL_HINT);
    return HR_OK;
}

static hr_status bind_start(decode_video *self, hr_binder *binder, hr_error *err)
{
    frame_selection selection = self->selection;
    if (self->start_from && selection.start)
        return hr_fail(err, HR_ERR_CONFIG, "give either `start` or `start_from`");
    if (self->start_from) {
        selection.start = "0";
        HR_PASS(binder->input(binder, self->start_from, HR_ANY, 0, &self->start, err));
        const hr_dtype dtype = binder->field(binder, self->start)->dtype;
        if (dtype != HR_INT64 && dtype != HR_FLOAT32 && dtype != HR_FLOAT64)
            return hr_fail(err, HR_ERR_CONFIG, "'%s' must be int64, float32 or float64, but is %s",
                           self->start_from, hr_dtype_name(dtype));
    }
    return resolve_clip_layout(&selection, self->clips, binder->training, &self->layout, err);
}

static hr_status decode_video_bind(void *state, hr_binder *binder, hr_error *err)
{
    decode_video *self = state;
    self->options.struct_size = sizeof self->options;
    HR_PASS(bind_start(self, binder, err));
    HR_PASS(find_services(self, binder, err));
    HR_PASS(self->input->bind_input(binder, self->from, &self->file, err));

    const int64_t count =
        self->selection.frames == HR_UNSET ? -1 : self->clips * self->selection.frames;
    HR_PASS(hr_declare(binder, self->to ? self->to : self->from, HR_UINT8,
                       HR_SHAPE(count, -1, -1, 3), &self->clip, err));
    HR_PASS(binder->tag(binder, self->clip, HR_TAG_IMAGE, "rgb", err));
    if (!self->frame_numbers)
        return HR_OK;
    if (count < 0)
        return hr_fail(err, HR_ERR_CONFIG, "`frame_numbers` needs `frames`");
    return hr_declare(binder, self->frame_numbers, HR_INT64, HR_SHAPE(count), &self->numbers, err);
}

static hr_status open_stream(const decode_video *self, hr_sample *sample, hr_bytes table,
                             const hr_video_stream **stream, hr_error *err)
{
    const hr_blob *file;
    HR_PASS(self->input->open_blob(sample, self->file, &file, err));
    HR_TRY(self->video->open_video(file, table, &self->options, stream, sample->worker, err), err,
           "%s", self->from);
    return HR_OK;
}

static hr_status read_start(const decode_video *self, const hr_value *value,
                            const hr_video_stream *stream, int64_t *start, hr_error *err)
{
    if (value->dtype != HR_INT64)
        return convert_start_time(&self->selection, stream,
                                  hr_number_at(value->dtype, value->data, 0), start, err);
    *start = *(const int64_t *)value->data;
    return HR_OK;
}

static hr_status choose_frames(const decode_video *self, hr_sample *sample,
                               const hr_video_stream *stream, hr_ints *frames, hr_error *err)
{
    clip_layout layout = self->layout;
    if (self->start_from)
        HR_PASS(read_start(self, &sample->values[self->start], stream, &layout.start, err));
    const int64_t count = self->clips * self->selection.frames;
    int64_t *numbers = self->frame_numbers
                           ? hr_emit(sample, self->numbers, HR_INT64, HR_SHAPE(count))
                           : sample->worker->alloc(sample->worker, (size_t)count * sizeof *numbers);
    HR_NEED(numbers, err);
    *frames = (hr_ints){numbers, (size_t)count};
    hr_rng rng = sample->rng(sample);
    return select_frames(&self->selection, layout, stream, &rng, numbers, err);
}

static hr_status decode_video_process(const void *state, hr_sample *sample, hr_error *err)
{
    const decode_video *self = state;
    const hr_video_stream *stream;
    hr_ints frames = {};
    const hr_bytes table = sample->note(sample);
    HR_PASS(open_stream(self, sample, table, &stream, err));
    if (sample->note_writer)
        sample->note_writer->write(sample->note_writer, stream->table, sample->worker);
    if (self->selection.frames != HR_UNSET)
        HR_TRY(choose_frames(self, sample, stream, &frames, err), err, "%s", self->from);
    return self->clip_service->defer_clip(&sample->values[self->clip], &stream->source, frames,
                                          self->from, sample->worker, err);
}

static hr_status decode_video_annotate(const void *state, hr_sample *sample, hr_bytes *table,
                                       hr_error *err)
{
    const hr_video_stream *stream;
    HR_PASS(open_stream(state, sample, (hr_bytes){}, &stream, err));
    *table = stream->table;
    return HR_OK;
}

HR_DEFINE_STAGE(decode_video, HR_STAGE_DECODE,
                "Turns a video file into a clip of some of its frames. Only those are decoded.",
                .annotate = decode_video_annotate);
