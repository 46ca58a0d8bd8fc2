#include "shards.h"

#include <Random123/philox.h>

static uint64_t generate_philox_bits(hr_rng *rng)
{
    philox2x64_ctr_t counter = {{rng->drawn++, rng->key[1]}};
    return philox2x64(counter, (philox2x64_key_t){{rng->key[0]}}).v[0];
}

hr_rng make_seeded_rng(uint64_t key)
{
    return (hr_rng){generate_philox_bits, {key}};
}

typedef struct {
    const shard_set *set;
    const int64_t *order;
    const char *names_path;
} write_job;

static hr_status add_record(void *state, int64_t record, hr_writer *writer, hr_worker *worker,
                            hr_error *err)
{
    const write_job *self = state;
    const shard_set *set = self->set;
    labelled_image image;
    HR_PASS(set->get(set->source, self->order[record], &image, worker, err));
    int64_t height = image.file.header.height, width = image.file.header.width;
    hr_bytes name = hr_bytes_of(image.name);
    hr_bytes synset = hr_bytes_of(set->classes->names.items[image.label]);
    const hr_entry entries[] = {
        {"filename", HR_BYTES, .values = &name, .count = 1},
        {"height", HR_INT64, .values = &height, .count = 1},
        {"image", HR_BYTES, .values = &image.file.encoded, .count = 1},
        {"label", HR_INT64, .values = &image.label, .count = 1},
        {"synset", HR_BYTES, .values = &synset, .count = 1},
        {"width", HR_INT64, .values = &width, .count = 1},
    };
    return set->pack->call->client->writer_add_example(writer, entries, HR_COUNT(entries), err);
}

static hr_status save_names(void *state, hr_error *err)
{
    const write_job *self = state;
    return class_list_save(self->set->pack->call, self->set->classes, self->names_path, err);
}

hr_status shard_set_write(const shard_set *set, hr_error *err)
{
    hr_call *call = set->pack->call;
    int64_t *order = call->worker->alloc(call->worker, (size_t)set->count * sizeof *order);
    write_job job = {set, order, hr_format(call->worker, "%s" CLASSES_SUFFIX, set->pack->out)};
    HR_NEED(order && job.names_path, err);
    for (int64_t i = 0; i < set->count; i++)
        order[i] = i;
    hr_rng rng = make_seeded_rng(0);
    hr_shuffle(&rng, order, set->count);

    hr_pack_records records = {set->count, set->bytes, add_record, &job, save_names};
    set->pack->metadata = (const hr_metadata[]){{"class_names", set->classes->names}, {}};
    HR_PASS(hr_pack_write(set->pack, &records, err));
    call->report(call, HR_ARG("classes", (int64_t)set->classes->names.count));
    call->report(call, HR_ARG("class_names", job.names_path));
    return HR_OK;
}
