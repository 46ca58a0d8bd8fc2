#include "pipeline/ranged_input.h"

#include "dataset/listing_reader.h"
#include "pipeline/binder.h"
#include "pipeline/sample.h"

typedef struct file_blob {
    hr_blob api;
    deferred_file file;
} file_blob;

static hr_status read_file_range(const hr_blob *api, uint64_t offset, void *out, size_t size,
                                 hr_worker *w, hr_error *err)
{
    return listing_read_deferred_file(&((const file_blob *)api)->file, offset, out, size,
                                      get_worker(w), err);
}

static hr_status open_blob(hr_sample *api, hr_slot index, const hr_blob **out, hr_error *err)
{
    const sample *s = (const sample *)api;
    const hr_bytes *bytes = api->values[index].data;
    file_blob *blob = ARENA_NEW(&get_worker(api->worker)->scratch, file_blob, 1);
    HR_NEED(blob, err);
    if (s->graph->slots.items[index].is_ranged &&
        listing_find_deferred_file(s->location.shard, s->payload, *bytes, &blob->file))
        blob->api = (hr_blob){sizeof(hr_blob), blob->file.size, .read = read_file_range};
    else
        blob->api = (hr_blob){sizeof(hr_blob), bytes->size, bytes->data};
    *out = &blob->api;
    return HR_OK;
}

const hr_service ranged_input_service = {
    .struct_size = sizeof(hr_service),
    .id = HR_RANGED_INPUT,
    .help = "Reads ranges of a large file, for a stage that needs only part of it.",
    .table = &(const hr_ranged_input){sizeof(hr_ranged_input), bind_ranged_input, open_blob},
};
