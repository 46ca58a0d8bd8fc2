/* Turns deferred images into programs: the plugin's side of hr_image_builder. */
#include "job.h"
#include "jpeg.h"

constexpr int32_t MAX_TASK_COUNT = 64;
constexpr int32_t MAX_CHANNEL_COUNT = 4;
constexpr int64_t MAX_SIDE = 65535; /* so that a pixel's index fits 32 bits */
constexpr size_t SCRATCH_ALIGNMENT = 256;

/* Builds the program of one frame. */
typedef struct program_builder {
    hr_image_builder api;
    hr_device_job *job;
    int64_t dependency;
    size_t scratch_size;
    int32_t task_count, level;
    task *tasks; /* MAX_TASK_COUNT of them */
} program_builder;

/* The `data` of a resident value. */
typedef struct recorded_value {
    hr_dtype dtype;
    hr_shape shape;
    bool is_planar;
    int64_t frame_count;
    program *frames[];
} recorded_value;

/* ---- The builder ---- */

static bool allocate_input(program_builder *builder, size_t size, allocation *result)
{
    return allocate_for_recording(builder->job, &builder->job->inputs, size, result);
}

static bool allocate_scratch(program_builder *builder, size_t size, uint64_t *address)
{
    *address = SCRATCH_BIT + builder->scratch_size;
    builder->scratch_size += (size + SCRATCH_ALIGNMENT - 1) / SCRATCH_ALIGNMENT * SCRATCH_ALIGNMENT;
    return builder->scratch_size <= MAX_SCRATCH_SIZE;
}

/* Appends `t`, with a dense output in the scratch, which `result` receives. */
static bool append_task(program_builder *builder, task t, hr_image_view *result)
{
    hr_image_view *output = &t.op.output;
    if (builder->task_count == MAX_TASK_COUNT || output->channels > MAX_CHANNEL_COUNT ||
        output->width > MAX_SIDE || output->height > MAX_SIDE)
        return false;
    output->is_planar = false;
    output->channel_stride = (int64_t)hr_dtype_size(output->dtype);
    output->pixel_stride = output->channels * output->channel_stride;
    output->row_stride = output->width * output->pixel_stride;
    if (!allocate_scratch(builder, (size_t)(output->height * output->row_stride), &output->address))
        return false;
    builder->tasks[builder->task_count++] = t;
    *result = *output;
    return true;
}

static bool append_op(hr_image_builder *api, const hr_image_op *op, hr_image_view *result)
{
    program_builder *builder = (program_builder *)api;
    return op->opcode >= HR_IMAGE_COPY && op->opcode <= HR_IMAGE_CONTRAST_BIAS &&
           append_task(builder, (task){*op, .level = ++builder->level}, result);
}

static bool upload(hr_image_builder *api, const void *data, size_t size, size_t count,
                   size_t stride, uint64_t *address)
{
    allocation memory;
    if (!allocate_input((program_builder *)api, size * count, &memory))
        return false;
    for (size_t i = 0; i < count; i++)
        memcpy((uint8_t *)memory.host + i * size, (const uint8_t *)data + i * stride, size);
    *address = memory.address;
    return true;
}

static bool decode_jpeg(hr_image_builder *api, hr_bytes file, hr_rect region, int32_t channels,
                        hr_image_view *result)
{
    program_builder *builder = (program_builder *)api;
    jpeg_image image;
    hr_bytes scan;
    if (!parse_jpeg(file, region, &image, &scan))
        return false;

    const size_t offsets_size = (image.interval_count + 1) * sizeof(uint32_t);
    allocation memory;
    if (!allocate_input(builder, sizeof image + offsets_size + scan.size + SCAN_PADDING, &memory))
        return false;
    image.interval_offsets = memory.address + sizeof image;
    image.scan = image.interval_offsets + offsets_size;
    uint32_t *offsets = mempcpy(memory.host, &image, sizeof image);

    task t = {.op.output = {.height = region.height,
                            .width = region.width,
                            .channels = channels,
                            .dtype = HR_UINT8},
              .jpeg = memory.address,
              .level = DECODE_LEVEL};
    const size_t sample_count = (size_t)get_region_block_count(&image) * BLOCK_LENGTH;
    return copy_entropy_data(scan, image.interval_count, offsets,
                             (uint8_t *)offsets + offsets_size) &&
           allocate_scratch(builder, sample_count * sizeof(int16_t),
                            &t.op.inputs[COEFFICIENT_INPUT].address) &&
           allocate_scratch(builder, sample_count, &t.op.inputs[PLANE_INPUT].address) &&
           append_task(builder, t, result);
}

/* ---- Resident values ---- */

static hr_image_view *get_result(program *p)
{
    return &p->tasks[p->task_count - 1].op.output;
}

static hr_status write_resident(const hr_value *value, void *out, hr_worker *worker, hr_error *err)
{
    return hr_fail(err, HR_ERR_USAGE, "is in GPU memory");
}

static bool has_shape(const hr_value *value, hr_dtype dtype, const hr_shape *shape)
{
    return value->dtype == dtype && value->shape.rank == shape->rank &&
           memcmp(value->shape.dims, shape->dims, (size_t)shape->rank * sizeof(int64_t)) == 0;
}

static bool export_resident_frame(const hr_value *value, int64_t frame, hr_image_builder *api,
                                  hr_image_view *result)
{
    program_builder *builder = (program_builder *)api;
    const recorded_value *recorded = value->data;
    if (!has_shape(value, recorded->dtype, &recorded->shape))
        return false; /* a stage has reinterpreted it */
    builder->dependency = HR_MAX(builder->dependency, recorded->frames[frame]->index);
    *result = *get_result(recorded->frames[frame]);
    result->is_planar = recorded->is_planar;
    return true;
}

static const hr_deferred resident = {sizeof resident, write_resident, export_resident_frame,
                                     .is_resident = true};

/* ---- Recording ---- */

static bool is_output_of_last_task(const program_builder *builder, const hr_image_view *view)
{
    if (builder->task_count == 0)
        return false;
    const hr_image_view *last = &builder->tasks[builder->task_count - 1].op.output;
    return view->address == last->address && view->height == last->height &&
           view->width == last->width && view->channels == last->channels &&
           view->row_stride == last->row_stride && view->pixel_stride == last->pixel_stride &&
           view->channel_stride == last->channel_stride;
}

/* Whether `view` is one frame of `value`. */
static bool is_frame_of(const hr_image_view *view, const hr_value *value)
{
    const int64_t *dims = value->shape.dims + value->shape.rank - 3;
    return view->dtype == value->dtype && view->channels == dims[view->is_planar ? 0 : 2] &&
           view->height == dims[view->is_planar] && view->width == dims[view->is_planar + 1];
}

/* Returns null if the frame cannot be computed on the GPU. */
static program *record_frame(hr_device_job *job, const hr_value *value, int64_t frame,
                             bool *is_planar, hr_worker *worker)
{
    task tasks[MAX_TASK_COUNT];
    program_builder builder = {{sizeof builder.api, worker, upload, decode_jpeg, append_op},
                               job,
                               .dependency = -1,
                               .level = DECODE_LEVEL,
                               .tasks = tasks};
    hr_image_view view;
    if (!value->deferred->export_frame(value, frame, &builder.api, &view) ||
        !is_frame_of(&view, value))
        return nullptr;
    *is_planar = view.is_planar;
    /* The last task is redirected to the batch, so it must write the frame and nothing else. */
    if (!is_output_of_last_task(&builder, &view) &&
        !append_op(&builder.api, &(hr_image_op){HR_IMAGE_COPY, {view}, view}, &view))
        return nullptr;

    const size_t tasks_size = (size_t)builder.task_count * sizeof(task);
    allocation memory;
    if (!allocate_input(&builder, sizeof(program) + tasks_size, &memory))
        return nullptr;
    program *p = memory.host;
    *p = (program){.dependency = builder.dependency,
                   .scratch_size = builder.scratch_size,
                   .task_count = builder.task_count,
                   .level_count = builder.level + 1,
                   .tasks_address = memory.address + offsetof(program, tasks)};
    memcpy(p->tasks, tasks, tasks_size);
    return p;
}

/* Redirects the result of `p` to memory that outlives its wave. */
static bool retain_result(hr_device_job *job, program *p)
{
    hr_image_view *result = get_result(p);
    allocation memory;
    if (!allocate_for_recording(job, &job->retained_images,
                                (size_t)(result->height * result->row_stride), &memory))
        return false;
    result->address = memory.address;
    return true;
}

static void append_programs(hr_device_job *job, const recorded_value *recorded)
{
    pthread_mutex_lock(&job->lock);
    for (int64_t i = 0; i < recorded->frame_count; i++) {
        program *p = *job->program_list_end = recorded->frames[i];
        p->index = job->program_count++;
        job->program_list_end = &p->next;
    }
    pthread_mutex_unlock(&job->lock);
}

bool record_value(hr_device_job *job, hr_value *value, bool is_retained, hr_worker *worker)
{
    const hr_deferred *deferred = value->deferred;
    const int32_t rank = value->shape.rank;
    if (deferred->struct_size <= offsetof(hr_deferred, export_frame) || !deferred->export_frame ||
        rank < 3 || rank > 4 || hr_shape_count(&value->shape) <= 0)
        return false;

    const int64_t frame_count = hr_image_extent(&value->shape).frames;
    allocation memory;
    if (!allocate_for_recording(job, &job->inputs,
                                sizeof(recorded_value) + (size_t)frame_count * sizeof(program *),
                                &memory))
        return false;
    recorded_value *recorded = memory.host;
    *recorded = (recorded_value){value->dtype, value->shape, .frame_count = frame_count};
    for (int64_t i = 0; i < frame_count; i++) {
        program *p = recorded->frames[i] =
            record_frame(job, value, i, &recorded->is_planar, worker);
        if (!p || (is_retained && !retain_result(job, p)))
            return false;
    }
    append_programs(job, recorded);
    value->data = recorded;
    value->deferred = &resident;
    return true;
}

void store_value(hr_device_job *job, const hr_value *value, void *destination,
                 const hr_shape *shape)
{
    const recorded_value *recorded = value->data;
    const int64_t *dims = shape->dims + shape->rank - 3;
    const int64_t element_size = (int64_t)hr_dtype_size(value->dtype);
    const int64_t strides[] = {dims[1] * dims[2] * element_size, dims[2] * element_size,
                               element_size};
    for (int64_t i = 0; i < recorded->frame_count; i++) {
        hr_image_view *result = get_result(recorded->frames[i]);
        result->address = (uint64_t)destination + (uint64_t)(i * dims[0] * strides[0]);
        result->channel_stride = strides[recorded->is_planar ? 0 : 2];
        result->row_stride = strides[recorded->is_planar];
        result->pixel_stride = strides[recorded->is_planar + 1];
    }
}
