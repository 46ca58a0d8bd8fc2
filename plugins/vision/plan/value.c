/* Plans as deferred values: their hr_deferred callbacks. */
#include "frame_source.h"

/* Outputs of this many bytes use non-temporal stores, so that they do not evict the working set. */
#define MIN_STREAMED_SIZE (512 << 10)

typedef struct {
    const image_op *plan;
    uint8_t *out;
    bool planar, streamed;
    /* The first frame of each set of equal ones; and for each frame the next of its set, or -1. */
    const int64_t *first_frames, *next;
} write_job;

static hr_status write_equal_frames(void *job, int64_t set, hr_worker *worker, hr_error *err)
{
    const write_job *self = job;
    const image_op *plan = self->plan;
    const int64_t first = self->first_frames[set];
    row_reader *rows;
    HR_PASS(open_op(plan, (read_request){first, get_full_region(plan), false, worker}, &rows, err));

    const kernels *kernel_table = rows->kernels;
    const size_t planes = self->planar ? (size_t)plan->channels : 1;
    const size_t size = get_row_size(rows) / planes, plane_size = size * (size_t)plan->height;
    uint8_t *split = self->planar ? worker->alloc(worker, get_row_size(rows)) : rows->row_buffer;
    HR_NEED(split, err);

    for (int64_t y = 0; y < plan->height; y++) {
        uint8_t *top = self->out + (size_t)y * size;
        bool in_place = !self->planar && !self->streamed;
        const uint8_t *row =
            read_row(rows, y, in_place ? top + (size_t)first * plane_size : rows->row_buffer);
        if (self->planar) {
            kernel_table->split_channels(split, size, row, (size_t)plan->width, planes,
                                         hr_dtype_size(plan->dtype));
            row = split;
        }
        for (int64_t frame = first; frame >= 0; frame = self->next[frame])
            for (size_t plane = 0; plane < planes; plane++) {
                uint8_t *to = top + ((size_t)frame * planes + plane) * plane_size;
                if (self->streamed)
                    kernel_table->stream_bytes(to, row + plane * size, size);
                else if (to != row)
                    memcpy(to, row + plane * size, size);
            }
    }
    if (self->streamed)
        kernel_table->end_stream();
    return HR_OK;
}

/* Returns the source frame that `frame` of `plan` is computed from, or -1 for a blank frame. */
static int64_t get_source_frame(const image_op *plan, int64_t frame)
{
    for (; plan && frame >= 0; plan = plan->input)
        if (plan->frame_indices)
            frame = plan->frame_indices[frame];
    return frame;
}

/* Writes the blank frames, and then the others in the order of the source. `latest` has an entry
 * for each frame of the source, which is -1 if the frame is unused; it is overwritten. */
static hr_status write_sets_in_order(write_job *self, const image_op *source, int64_t set_count,
                                     int64_t *latest, hr_worker *worker, hr_error *err)
{
    int64_t *sorted = worker->alloc(worker, (size_t)set_count * sizeof *sorted);
    HR_NEED(sorted, err);
    for (int64_t set = 0; set < set_count; set++) {
        int64_t source_frame = get_source_frame(self->plan, self->first_frames[set]);
        if (source_frame >= 0)
            latest[source_frame] = self->first_frames[set];
        else
            HR_PASS(write_equal_frames(self, set, worker, err));
    }
    size_t count = 0;
    for (int64_t frame = 0; frame < source->frames; frame++)
        if (latest[frame] >= 0) {
            sorted[count] = latest[frame];
            latest[count++] = frame;
        }
    self->first_frames = sorted;
    return count ? visit_frames_in_order(source, (hr_ints){latest, count}, write_equal_frames, self,
                                         worker, err)
                 : HR_OK;
}

static hr_status write_clip(write_job *self, hr_worker *worker, hr_error *err)
{
    const image_op *plan = self->plan, *source = plan;
    while (source->input)
        source = source->input;
    int64_t *first_frames =
        worker->alloc(worker, (size_t)(2 * plan->frames + source->frames) * sizeof *first_frames);
    HR_NEED(first_frames, err);
    int64_t *next = first_frames + plan->frames, *latest = next + plan->frames, sets = 0;
    for (int64_t i = 0; i < source->frames; i++)
        latest[i] = -1;
    for (int64_t frame = 0; frame < plan->frames; frame++) {
        int64_t source_frame = get_source_frame(plan, frame);
        next[frame] = -1;
        if (source_frame >= 0 && latest[source_frame] >= 0)
            next[latest[source_frame]] = frame;
        else
            first_frames[sets++] = frame;
        if (source_frame >= 0)
            latest[source_frame] = frame;
    }
    self->first_frames = first_frames;
    self->next = next;
    if (is_frame_source(source))
        return write_sets_in_order(self, source, sets, latest, worker, err);
    return worker->parallel(worker, sets, write_equal_frames, self, err);
}

static hr_status write_plan(const hr_value *value, void *out, hr_worker *worker, hr_error *err);
static bool export_plan(const hr_value *value, int64_t frame, hr_image_builder *builder,
                        hr_image_view *view);

static const hr_deferred interleaved = {sizeof(hr_deferred), write_plan, export_plan};
static const hr_deferred planar = {sizeof(hr_deferred), write_plan, export_plan};

static hr_status write_plan(const hr_value *value, void *out, hr_worker *worker, hr_error *err)
{
    const int64_t first = 0, next = -1;
    write_job job = {.plan = value->data,
                     .out = out,
                     .planar = value->deferred == &planar,
                     .streamed = hr_value_size(value) >= MIN_STREAMED_SIZE,
                     .first_frames = &first,
                     .next = &next};
    if (job.plan->frames == 0)
        return HR_OK;
    return job.plan->frames == 1 ? write_equal_frames(&job, 0, worker, err)
                                 : write_clip(&job, worker, err);
}

static bool export_plan(const hr_value *value, int64_t frame, hr_image_builder *builder,
                        hr_image_view *view)
{
    const image_op *plan = value->data;
    if (plan->frames != hr_image_extent(&value->shape).frames ||
        !export_op(plan, (export_request){frame, get_full_region(plan), builder}, view))
        return false;
    view->is_planar = value->deferred == &planar;
    return true;
}

static bool is_resident(const hr_value *value)
{
    const hr_deferred *deferred = value->deferred;
    return deferred && deferred->struct_size > offsetof(hr_deferred, is_resident) &&
           deferred->is_resident;
}

/* Another plugin may have given the value a new shape over the same elements. */
static bool has_shape(const image_op *plan, const hr_shape *shape)
{
    hr_extent extent = hr_image_extent(shape);
    return plan->frames == extent.frames && plan->height == extent.height &&
           plan->width == extent.width;
}

const image_op *find_plan(const hr_value *value)
{
    return value->deferred == &interleaved ? value->data : nullptr;
}

hr_status get_plan(const hr_value *value, const image_op **plan, hr_worker *worker, hr_error *err)
{
    const hr_shape *shape = &value->shape;
    if (value->dtype == HR_BYTES || shape->rank < 3 || shape->rank > 4)
        return hr_fail(err, HR_ERR_PLUGIN, "%s %s is neither an image nor a clip",
                       hr_dtype_name(value->dtype), hr_shape_format(shape).text);
    for (int32_t axis = shape->rank - 3; axis < shape->rank; axis++)
        if (shape->dims[axis] < 1)
            return hr_fail(err, HR_ERR_DATA, "an image of shape %s has no pixels",
                           hr_shape_format(shape).text);
    if (value->deferred == &interleaved && has_shape(value->data, shape)) {
        *plan = value->data;
        return HR_OK;
    }
    if (is_resident(value)) {
        HR_NEED(*plan = create_resident_op(value, worker), err);
        return HR_OK;
    }
    hr_value array = *value;
    HR_PASS(hr_value_realize(&array, worker, err));
    *plan = create_array_op(&array, worker);
    HR_NEED(*plan, err);
    return HR_OK;
}

hr_status set_plan(hr_value *value, const image_op *plan, hr_error *err)
{
    HR_NEED(plan, err);
    hr_shape shape = value->shape.rank == 4
                         ? HR_SHAPE(plan->frames, plan->height, plan->width, plan->channels)
                         : HR_SHAPE(plan->height, plan->width, plan->channels);
    *value = (hr_value){plan->dtype, shape, plan, &interleaved};
    return HR_OK;
}

hr_status set_planar_plan(hr_value *value, const image_op *plan, hr_error *err)
{
    HR_PASS(set_plan(value, plan, err));
    value->shape = move_channels_first(value->shape);
    value->deferred = &planar;
    return HR_OK;
}

hr_shape move_channels_first(hr_shape shape)
{
    int64_t *dims = shape.dims + shape.rank - 3, channels = dims[2];
    dims[2] = dims[1];
    dims[1] = dims[0];
    dims[0] = channels;
    return shape;
}
