#include "batch/batch.h"

#include "base/system.h"

#include <stdlib.h>
#include <sys/mman.h>

constexpr size_t ALIGNMENT = 64;
constexpr size_t HUGE_PAGE_SIZE = 2 << 20;

typedef struct output_pool {
    hr_field field;
    hr_buffer *free_list;
    int64_t free_count;
} output_pool;

struct buffer_pool {
    pthread_mutex_t lock;
    pid_t process;
    _Atomic int64_t reference_count; /* the loader, its batches, and their buffers */
    int64_t max_free_count;
    device target; /* its backend is null if there is none */
    arena memory;
    output_pool *outputs;
    size_t output_count;
};

/* ---- Host memory ---- */

static bool is_pinned(const buffer_pool *owner, size_t output_index)
{
    return owner->target.backend && owner->outputs[output_index].field.dtype != HR_BYTES;
}

static hr_status allocate_host_data(hr_buffer *buffer, hr_error *err)
{
    const device *target = &buffer->owner->target;
    if (buffer->capacity >= SIZE_MAX / 4)
        return hr_fail(err, HR_ERR_MEMORY, "out of memory");
    if (is_pinned(buffer->owner, buffer->output_index))
        return target->backend->allocate_pinned(target->handle, buffer->capacity,
                                                &buffer->host_data, err);
    /* Large buffers are mapped, so that they get huge pages and return to the system when freed. */
    HR_NEED(buffer->host_data = buffer->capacity < HUGE_PAGE_SIZE
                                    ? aligned_alloc(ALIGNMENT, buffer->capacity)
                                    : map_huge_pages(buffer->capacity),
            err);
    return HR_OK;
}

static void destroy_buffer(hr_buffer *buffer)
{
    if (!buffer)
        return;
    const device *target = &buffer->owner->target;
    if (buffer->device_array)
        target->backend->release_array(buffer->device_array);
    else if (buffer->host_data && is_pinned(buffer->owner, buffer->output_index))
        target->backend->free_pinned(target->handle, buffer->host_data, buffer->capacity);
    else if (buffer->host_data && buffer->capacity >= HUGE_PAGE_SIZE)
        munmap(buffer->host_data, buffer->capacity);
    else
        free(buffer->host_data);
    free(buffer);
}

/* ---- Pools ---- */

static void release_pool(buffer_pool *owner)
{
    if (--owner->reference_count > 0)
        return;
    arena_free(&owner->memory);
    free(owner);
}

/* In a forked child, a thread that no longer exists may hold the lock. */
static bool is_inherited(const buffer_pool *owner)
{
    return owner->process != system_get_pid();
}

hr_status buffer_pool_open(const graph *g, const device *target, int64_t max_free_count,
                           buffer_pool **out, hr_error *err)
{
    buffer_pool *owner = *out = malloc(sizeof *owner);
    HR_NEED(owner, err);
    *owner = (buffer_pool){PTHREAD_MUTEX_INITIALIZER, system_get_pid(), 1, max_free_count,
                           target ? *target : (device){}};
    HR_NEED(owner->outputs = ARENA_NEW(&owner->memory, output_pool, g->outputs.count), err);
    for (; owner->output_count < g->outputs.count; owner->output_count++)
        HR_PASS(field_copy(&owner->memory, &g->outputs.items[owner->output_count].field,
                           &owner->outputs[owner->output_count].field, err));
    return HR_OK;
}

/* Requires the lock. Returns null if the free list is empty. */
static hr_buffer *pop_free_buffer(output_pool *entry)
{
    hr_buffer *buffer = entry->free_list;
    if (buffer) {
        entry->free_list = buffer->next_free;
        entry->free_count--;
    }
    return buffer;
}

void buffer_pool_close(buffer_pool *owner)
{
    if (!owner)
        return;
    pthread_mutex_lock(&owner->lock);
    owner->max_free_count = 0;
    for (size_t i = 0; i < owner->output_count; i++)
        while (owner->outputs[i].free_list)
            destroy_buffer(pop_free_buffer(&owner->outputs[i]));
    pthread_mutex_unlock(&owner->lock);
    release_pool(owner);
}

/* ---- Buffers ---- */

static void recycle_buffer(hr_buffer *buffer)
{
    if (!buffer)
        return;
    buffer_pool *owner = buffer->owner;
    output_pool *entry = &owner->outputs[buffer->output_index];
    pthread_mutex_lock(&owner->lock);
    bool is_kept = buffer->host_data && entry->free_count < owner->max_free_count;
    if (is_kept) {
        buffer->next_free = entry->free_list;
        entry->free_list = buffer;
        entry->free_count++;
    }
    pthread_mutex_unlock(&owner->lock);
    if (!is_kept)
        destroy_buffer(buffer);
    release_pool(owner);
}

void hr_buffer_release(hr_buffer *buffer)
{
    if (buffer && !is_inherited(buffer->owner) && --buffer->reference_count == 0)
        recycle_buffer(buffer);
}

hr_status hr_buffer_copy_to_host(const hr_buffer *buffer, void *out, hr_error *err)
{
    size_t size = get_array_size(&buffer->array);
    if (buffer->device_array)
        return buffer->owner->target.backend->download_array(buffer->device_array, out, size, err);
    copy_bytes(out, buffer->host_data, size);
    return HR_OK;
}

/* ---- Batches ---- */

hr_status batch_create(buffer_pool *owner, batch **out, hr_error *err)
{
    size_t count = owner->output_count;
    batch *b = *out = calloc(1, sizeof *b + count * (sizeof(hr_array) + 2 * sizeof(hr_buffer *)));
    HR_NEED(b, err);
    b->api = (hr_batch){.struct_size = sizeof(hr_batch),
                        .arrays = b->arrays,
                        .array_count = count,
                        .device_type = HR_DEVICE_CPU};
    b->owner = owner;
    b->buffers = (hr_buffer **)(b->arrays + count);
    b->device_buffers = b->buffers + count;
    for (size_t i = 0; i < count; i++)
        b->arrays[i].field = &owner->outputs[i].field;
    owner->reference_count++;
    return HR_OK;
}

hr_status batch_reserve(batch *b, size_t output_index, size_t size, hr_error *err)
{
    buffer_pool *owner = b->owner;
    hr_buffer **current = &b->buffers[output_index];
    if (*current && (*current)->capacity >= size)
        return HR_OK;
    recycle_buffer(*current);

    pthread_mutex_lock(&owner->lock);
    hr_buffer *buffer = pop_free_buffer(&owner->outputs[output_index]);
    pthread_mutex_unlock(&owner->lock);

    if (!buffer || buffer->capacity < size || buffer->capacity / 8 > size + HUGE_PAGE_SIZE) {
        /* An output that has outgrown a buffer will vary again, so it gets headroom. */
        size_t capacity = ((buffer ? size + size / 4 : size) | (ALIGNMENT - 1)) + 1;
        destroy_buffer(buffer);
        HR_NEED(*current = buffer = malloc(sizeof *buffer), err);
        *buffer = (hr_buffer){owner, output_index, .capacity = HR_MAX(capacity, size),
                              .device_type = HR_DEVICE_CPU};
    }
    *current = buffer;
    owner->reference_count++;
    if (!buffer->host_data)
        HR_TRY(allocate_host_data(buffer, err), err, "a batch of \"%s\"",
               b->arrays[output_index].field->name);
    b->arrays[output_index].data = buffer->host_data;
    return HR_OK;
}

hr_status batch_reserve_on_device(batch *b, size_t output_index, hr_device_job *device_job,
                                  void **data, hr_error *err)
{
    const device *target = &b->owner->target;
    const hr_array *array = &b->arrays[output_index];
    hr_buffer *buffer = b->device_buffers[output_index] = malloc(sizeof *buffer);
    HR_NEED(buffer, err);
    *buffer =
        (hr_buffer){b->owner, output_index, .device_type = target->backend->dlpack_device_type,
                    .device_index = target->index};
    b->owner->reference_count++;
    HR_TRY(target->backend->allocate_array(device_job, get_array_size(array), &buffer->device_array,
                                           err),
           err, "a batch of \"%s\"", array->field->name);
    *data = buffer->device_array->data;
    return HR_OK;
}

void batch_switch_to_device(batch *b)
{
    b->api.device_type = b->owner->target.backend->dlpack_device_type;
    b->api.device_index = b->owner->target.index;
    for (size_t i = 0; i < b->api.array_count; i++) {
        if (!b->device_buffers[i])
            continue;
        recycle_buffer(b->buffers[i]);
        b->buffers[i] = b->device_buffers[i];
        b->device_buffers[i] = nullptr;
        b->arrays[i].data = b->buffers[i]->device_array->data;
    }
}

hr_buffer *hr_batch_take(hr_batch *api, size_t array)
{
    batch *b = (batch *)api;
    hr_buffer *buffer = array < api->array_count ? b->buffers[array] : nullptr;
    if (buffer) {
        b->buffers[array] = nullptr;
        buffer->array = b->arrays[array];
        atomic_init(&buffer->reference_count, 1);
    }
    return buffer;
}

void hr_batch_release(hr_batch *api)
{
    batch *b = (batch *)api;
    if (!b || is_inherited(b->owner))
        return;
    for (size_t i = 0; i < api->array_count; i++) {
        recycle_buffer(b->buffers[i]);
        recycle_buffer(b->device_buffers[i]);
    }
    release_pool(b->owner);
    free(b);
}
