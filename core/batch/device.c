#include "batch/device.h"

#include "base/pool.h"
#include "base/system.h"
#include "base/text.h"
#include "plugins/load.h"

#include <stdlib.h>

/* `execution: auto` offloads more at once when the consumer waits for more than MAX_WAIT_FRACTION
 * of its time, and less little by little while it does not. */
constexpr double MAX_WAIT_FRACTION = 0.02;
constexpr double OFFLOAD_INCREMENT = 0.25;
constexpr double OFFLOAD_DECREMENT = 1.0 / 256;

typedef struct device_name {
    char kind[32];
    int32_t index;
} device_name;

/* Parses "KIND:INDEX", or "KIND", for which the index is -1. */
static hr_status parse_device_name(const char *text, device_name *name, hr_error *err)
{
    size_t length = strspn(text, "abcdefghijklmnopqrstuvwxyz_");
    const char *digits = text + length + (text[length] == ':');
    size_t digit_count = strspn(digits, "0123456789");
    if (length == 0 || length >= sizeof name->kind || digits[digit_count] || digit_count > 4 ||
        (digit_count > 0) != (text[length] == ':'))
        return hr_fail(err, HR_ERR_CONFIG, "device: must be cpu, cuda or cuda:N, not \"%s\"", text);
    *name = (device_name){.index = digit_count ? (int32_t)strtol(digits, nullptr, 10) : -1};
    memcpy(name->kind, text, length);
    return HR_OK;
}

static hr_status find_backend(context *c, const char *kind, const hr_device_backend **backend,
                              hr_error *err)
{
    const char *id = arena_format(&c->arena, HR_DEVICE_PREFIX "%s", kind);
    HR_NEED(id, err);
    HR_PASS(registry_load_subdirectory(&c->registry, kind, err));
    HR_TRY(registry_get_service(&c->registry, nullptr, id, (const void **)backend, err), err,
           "no plugin provides it");
    return HR_OK;
}

typedef struct device_host {
    hr_device_host api;
    const registry *registry;
} device_host;

static hr_status find_service(const hr_device_host *api, const char *id, const void **table,
                              hr_error *err)
{
    return registry_get_service(((const device_host *)api)->registry, nullptr, id, table, err);
}

static hr_status load_kernels(device *d, const context *c, hr_error *err)
{
    SCOPED(worker_free) worker w = make_worker(nullptr);
    const device_host host = {{sizeof host.api, &w.api, find_service}, &c->registry};
    hr_status status = d->backend->load_kernels(d->handle, &host.api, err);
    if (c->settings.execution == EXECUTION_GPU) {
        d->offload_fraction = 1;
        return status;
    }
    d->is_adaptive = status == HR_OK;
    return status == HR_ERR_CONFIG ? HR_OK : status;
}

static hr_status open_named_device(device *d, context *c, device_name name, hr_error *err)
{
    d->index = name.index;
    HR_PASS(find_backend(c, name.kind, &d->backend, err));
    HR_PASS(d->backend->open(&d->index, &d->handle, err));
    bool may_compute = c->settings.execution == EXECUTION_AUTO
                           ? d->backend->is_automatic
                           : c->settings.execution == EXECUTION_GPU;
    return may_compute ? load_kernels(d, c, err) : HR_OK;
}

hr_status device_open(context *c, device **out, hr_error *err)
{
    *out = nullptr;
    device_name name;
    HR_PASS(parse_device_name(c->settings.device, &name, err));
    if (strcmp(name.kind, "cpu") == 0)
        return c->settings.execution == EXECUTION_GPU
                   ? hr_fail(err, HR_ERR_CONFIG, "`execution: gpu` needs a `device`, such as cuda")
                   : HR_OK;
    HR_NEED(*out = ARENA_NEW(&c->arena, device, 1), err);
    HR_TRY(open_named_device(*out, c, name, err), err, "device %s", c->settings.device);
    return HR_OK;
}

void device_close(device *d)
{
    if (d && d->handle)
        d->backend->close(d->handle);
}

bool device_should_compute_batch(device *d)
{
    d->offload_credit += d->offload_fraction;
    if (d->offload_credit < 1)
        return false;
    d->offload_credit -= 1;
    return true;
}

void device_record_wait(device *d, int64_t start_ns)
{
    const int64_t now = get_time_ns(), waited_ns = start_ns ? now - start_ns : 0;
    if (d->is_adaptive && d->last_delivery_ns) {
        bool is_starved =
            (double)waited_ns > MAX_WAIT_FRACTION * (double)(now - d->last_delivery_ns);
        d->offload_fraction = is_starved ? HR_MIN(d->offload_fraction + OFFLOAD_INCREMENT, 1)
                                         : HR_MAX(d->offload_fraction - OFFLOAD_DECREMENT, 0);
    }
    d->last_delivery_ns = now;
}

json_t *device_add_stats(const device *d, json_t *stats)
{
    if (!d)
        return stats;
    hr_device_stats memory = {sizeof memory};
    d->backend->get_stats(d->handle, &memory);
    return json_with(stats, "device",
                     json_pack("{sI,sI,sI,sI,sI}", "samples", (json_int_t)d->sample_count,
                               "rebuilt_batches", (json_int_t)d->rebuilt_batch_count,
                               "memory_bytes", (json_int_t)memory.memory_bytes, "peak_memory_bytes",
                               (json_int_t)memory.peak_memory_bytes, "pinned_bytes",
                               (json_int_t)memory.pinned_bytes));
}
