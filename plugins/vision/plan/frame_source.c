/* A hr_frame_source, such as a video, as the source of a plan. */
#include "frame_source.h"

typedef struct {
    image_op op;
    const hr_frame_source *source;
    const char *name;
} frame_source_op;

typedef struct {
    row_reader base;
    hr_codec_rows rows;
} frame_reader;

/* The cursor that this worker has open in visit_frames_in_order. */
typedef struct {
    const image_op *op;
    void *cursor;
    int64_t frame;
} active_cursor;

static const hr_local active_cursor_local = {sizeof(active_cursor)};

static hr_status read_region(frame_reader *self, hr_error *err)
{
    const hr_frame_source *source = ((const frame_source_op *)self->base.op)->source;
    const read_request *request = &self->base.request;
    hr_worker *worker = request->worker;
    const active_cursor *active = worker->local(worker, &active_cursor_local);
    HR_NEED(active, err);
    if (active->op == self->base.op && active->frame == request->frame)
        return source->read_frame(active->cursor, request->frame, request->region, &self->rows,
                                  worker, err);
    void *cursor;
    HR_PASS(source->open_cursor(source, (hr_ints){&request->frame, 1}, &cursor, worker, err));
    hr_status status =
        source->read_frame(cursor, request->frame, request->region, &self->rows, worker, err);
    source->close_cursor(cursor);
    return status;
}

static hr_status open_frame(row_reader *self, hr_error *err)
{
    HR_TRY(read_region((frame_reader *)self, err), err, "decoding %s, frame %" PRId64,
           ((const frame_source_op *)self->op)->name, self->request.frame);
    return HR_OK;
}

static const void *read_frame_row(row_reader *self, int64_t y, void *out)
{
    const hr_codec_rows *rows = &((frame_reader *)self)->rows;
    return rows->data + (size_t)(y - self->request.region.y) * rows->stride;
}

static const image_op_type frame_source_type = {sizeof(frame_source_op), sizeof(frame_reader),
                                                false, open_frame, read_frame_row};

bool is_frame_source(const image_op *op)
{
    return op->type == &frame_source_type;
}

typedef struct {
    hr_part visit;
    void *job;
    int64_t index;
} frame_visit;

static hr_status run_visit(void *state, int64_t, hr_worker *worker, hr_error *err)
{
    const frame_visit *visit = state;
    return visit->visit(visit->job, visit->index, worker, err);
}

hr_status visit_frames_in_order(const image_op *op, hr_ints frames, hr_part visit, void *job,
                                hr_worker *worker, hr_error *err)
{
    const frame_source_op *self = (const frame_source_op *)op;
    active_cursor *active = worker->local(worker, &active_cursor_local);
    HR_NEED(active, err);
    void *cursor;
    HR_TRY(self->source->open_cursor(self->source, frames, &cursor, worker, err), err,
           "decoding %s", self->name);
    const active_cursor outer = *active;
    hr_status status = HR_OK;
    for (size_t i = 0; status == HR_OK && i < frames.count; i++) {
        *active = (active_cursor){op, cursor, frames.items[i]};
        /* A single part runs on this worker, frees its memory, and notices cancellation. */
        status =
            worker->parallel(worker, 1, run_visit, &(frame_visit){visit, job, (int64_t)i}, err);
    }
    *active = outer;
    self->source->close_cursor(cursor);
    return status;
}

static hr_status defer_clip(hr_value *value, const hr_frame_source *source, hr_ints frames,
                            const char *name, hr_worker *worker, hr_error *err)
{
    for (size_t i = 0; i < frames.count; i++)
        if (frames.items[i] < 0 || frames.items[i] >= source->extent.frames)
            return hr_fail(err, HR_ERR_PLUGIN, "%s: has %" PRId64 " frames, and no frame %" PRId64,
                           name, source->extent.frames, frames.items[i]);
    frame_source_op *self =
        create_source_op(&frame_source_type, HR_UINT8, source->extent, 3, worker);
    HR_NEED(self, err);
    *self = (frame_source_op){self->op, source, name};
    const image_op *plan = apply_orientation(&self->op, source->orientation, worker);
    value->shape.rank = 4;
    return set_plan(value, frames.count ? append_frame_selection_op(plan, frames, worker) : plan,
                    err);
}

const hr_service clip_service = {
    .struct_size = sizeof(hr_service),
    .id = HR_CLIP_SERVICE,
    .help = "Deferred clips of frames that another plugin decodes.",
    .table = &(const hr_clip_service){sizeof(hr_clip_service), defer_clip},
};
