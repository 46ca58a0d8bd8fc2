#include "dataset/listing.h"

#include "io/directory.h"

/* The table has the content hash, the size of the dependencies, the offsets and the dependencies.
 */
bool listing_parse(listing *out, hr_bytes *table, int64_t record_count)
{
    const uint64_t *words = (const uint64_t *)table->data;
    uint64_t word_count = (uint64_t)record_count + 3;
    if (table->size / 8 < word_count || words[1] > table->size - 8 * word_count || words[1] % 8)
        return false;
    *out = (listing){words[0], words + 2, {table->data + 8 * word_count, words[1]}};
    *table = (hr_bytes){out->dependencies.data + words[1], table->size - 8 * word_count - words[1]};
    return words[1] == 0 || table->data[-1] == 0;
}

typedef struct dependency_check {
    storage *storage;
    name_list paths; /* each follows its version */
} dependency_check;

static hr_status check_dependency(void *context, int64_t index, hr_worker *w, hr_error *err)
{
    const dependency_check *check = context;
    const char *path = check->paths.items[index];
    uint64_t version;
    HR_PASS(get_path_version(check->storage, path, get_worker(w), &version, err));
    return memcmp(&version, path - sizeof version, sizeof version) == 0
               ? HR_OK
               : hr_fail(err, HR_ERR_IO, "%s: has changed", path);
}

bool listing_is_current(const listing *self, storage *s, worker *w)
{
    dependency_check check = {s};
    hr_error ignored;
    const char *next = (const char *)self->dependencies.data, *end = next + self->dependencies.size;
    for (; end - next > (ptrdiff_t)sizeof(uint64_t); next += strlen(next) + 1) {
        next += sizeof(uint64_t);
        if (name_list_append(&w->scratch, &check.paths, next, &ignored) != HR_OK)
            return false;
    }
    return pool_parallel_for(s->io_pool, w, (int64_t)check.paths.count, check_dependency, &check,
                             &ignored) == HR_OK;
}

hr_status listing_verify_record(hr_bytes record, uint32_t *checksum, hr_error *err)
{
    const entry_header *header = (const entry_header *)record.data;
    *checksum = header->checksum;
    return header->part_count > 0
               ? HR_OK
               : hr_fail(err, HR_ERR_DATA, "%s", (const char *)header->part_sizes);
}
