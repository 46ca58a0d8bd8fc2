/* An object is cached in pages, with one file for each segment of pages. That file has a table
 * entry for each page, and then the pages in the order of their arrival. Readers take no lock:
 * a page that is missing, half written or damaged fails its checksum, and is fetched again. */
#include "pages.h"

#include "hash.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

constexpr uint64_t CACHE_PAGE_SIZE = 16 << 10;
constexpr uint64_t SEGMENT_SIZE = 4 << 20;
constexpr size_t SEGMENT_PAGE_COUNT = SEGMENT_SIZE / CACHE_PAGE_SIZE;

typedef struct page_entry {
    uint32_t offset, checksum;
} page_entry;

/* The part of a range that lies in one segment. */
typedef struct segment_range {
    char name[32];
    unsigned partition_index;
    uint64_t key;          /* covers the object's name, size and version */
    uint64_t segment_size; /* less than SEGMENT_SIZE at the object's end */
    uint64_t start, end;   /* within the segment */
    uint8_t *data;
} segment_range;

/* Takes the first segment's part off `range`. */
static segment_range take_segment(hr_object_range *range)
{
    const hr_object *object = range->object;
    uint64_t start = range->offset % SEGMENT_SIZE, base = range->offset - start;
    uint64_t size = HR_MIN(range->size, SEGMENT_SIZE - start);
    uint64_t key =
        hash_number(hash_text(hash_text(object->size, object->version), object->name), base);
    segment_range part = {.partition_index = key % PARTITION_COUNT,
                          .key = key,
                          .segment_size = HR_MIN(SEGMENT_SIZE, object->size - base),
                          .start = start,
                          .end = start + size,
                          .data = range->out};
    snprintf(part.name, sizeof part.name, "%016" PRIx64 "%08" PRIx32, key,
             compute_crc32c(0, object->name, strlen(object->name)));
    *range = (hr_object_range){object, range->offset + size, range->size - size, part.data + size};
    return part;
}

static size_t get_page_size(const segment_range *part, uint64_t page)
{
    return HR_MIN(CACHE_PAGE_SIZE, part->segment_size - page * CACHE_PAGE_SIZE);
}

static uint64_t count_pages(uint64_t size)
{
    return (size + CACHE_PAGE_SIZE - 1) / CACHE_PAGE_SIZE;
}

static uint32_t compute_page_checksum(const segment_range *part, uint64_t page, const uint8_t *data)
{
    return compute_crc32c((uint32_t)hash_number(part->key, page), data, get_page_size(part, page));
}

/* ---- Loading ---- */

/* Reads the entries of the part's pages. Those past the end of the file are zeros. */
static void read_entries(int descriptor, const segment_range *part,
                         page_entry table[static SEGMENT_PAGE_COUNT])
{
    uint64_t first = part->start / CACHE_PAGE_SIZE;
    size_t size = (count_pages(part->end) - first) * sizeof *table;
    if (pread(descriptor, memset(&table[first], 0, size), size, (off_t)(first * sizeof *table)) < 0)
        memset(&table[first], 0, size);
}

static bool read_page(int descriptor, const segment_range *part, uint64_t page, page_entry entry,
                      uint8_t *out)
{
    size_t size = get_page_size(part, page);
    return entry.offset > 0 && pread(descriptor, out, size, entry.offset) == (ssize_t)size &&
           compute_page_checksum(part, page, out) == entry.checksum;
}

static bool load_pages(int descriptor, const segment_range *part)
{
    page_entry table[SEGMENT_PAGE_COUNT];
    uint8_t buffer[CACHE_PAGE_SIZE];
    read_entries(descriptor, part, table);
    for (uint64_t offset = part->start, size; offset < part->end; offset += size) {
        uint64_t page = offset / CACHE_PAGE_SIZE, skipped_size = offset % CACHE_PAGE_SIZE;
        uint8_t *out = part->data + (offset - part->start);
        size = HR_MIN(part->end - offset, CACHE_PAGE_SIZE - skipped_size);
        bool is_whole_page = size == get_page_size(part, page);
        if (!read_page(descriptor, part, page, table[page], is_whole_page ? out : buffer))
            return false;
        if (!is_whole_page)
            memcpy(out, buffer + skipped_size, size);
    }
    return true;
}

static bool load_range(const page_cache *cache, hr_object_range range)
{
    while (range.size > 0) {
        segment_range part = take_segment(&range);
        int descriptor = space_open_file(&cache->space, part.partition_index, part.name);
        if (descriptor < 0)
            return false;
        bool is_loaded = load_pages(descriptor, &part);
        close(descriptor);
        if (!is_loaded)
            return false;
    }
    return true;
}

/* ---- Storing ---- */

typedef enum store_result { STORE_DONE, STORE_NEEDS_SPACE, STORE_FAILED } store_result;

static bool write_at(int descriptor, uint64_t offset, const void *data, size_t size)
{
    return pwrite(descriptor, data, size, (off_t)offset) == (ssize_t)size;
}

/* Appends the pages that the file lacks. `part` consists of whole pages. */
static store_result append_pages(const page_cache *cache, const partition *locked, int descriptor,
                                 const segment_range *part, int64_t *needed_size)
{
    struct stat info;
    page_entry table[SEGMENT_PAGE_COUNT];
    uint8_t buffer[CACHE_PAGE_SIZE];
    if (fstat(descriptor, &info) != 0)
        return STORE_FAILED;
    read_entries(descriptor, part, table);
    uint64_t first = part->start / CACHE_PAGE_SIZE, end = count_pages(part->end);
    uint64_t append_offset =
        HR_MAX((uint64_t)info.st_size, count_pages(part->segment_size) * sizeof *table);
    uint64_t file_size = append_offset;
    bool is_missing[SEGMENT_PAGE_COUNT];
    for (uint64_t page = first; page < end; page++) {
        is_missing[page] = !read_page(descriptor, part, page, table[page], buffer);
        file_size += is_missing[page] ? get_page_size(part, page) : 0;
    }
    *needed_size = space_round_size((int64_t)file_size) - space_round_size(info.st_size);
    if (!space_reserve(&cache->space, locked, *needed_size))
        return STORE_NEEDS_SPACE;

    for (uint64_t page = first; page < end; page++) {
        if (!is_missing[page])
            continue;
        const uint8_t *data = part->data + (page - first) * CACHE_PAGE_SIZE;
        if (!write_at(descriptor, append_offset, data, get_page_size(part, page)))
            return STORE_FAILED;
        table[page] =
            (page_entry){(uint32_t)append_offset, compute_page_checksum(part, page, data)};
        append_offset += get_page_size(part, page);
    }
    return write_at(descriptor, first * sizeof *table, &table[first], (end - first) * sizeof *table)
               ? STORE_DONE
               : STORE_FAILED;
}

static store_result store_pages(const page_cache *cache, const segment_range *part,
                                int64_t *needed_size)
{
    partition locked;
    int descriptor = space_lock(&cache->space, part->partition_index, &locked)
                         ? openat(locked.descriptor, part->name, O_RDWR | O_CREAT | O_CLOEXEC, 0666)
                         : -1;
    store_result result = STORE_FAILED;
    if (descriptor >= 0) {
        result = append_pages(cache, &locked, descriptor, part, needed_size);
        close(descriptor);
    }
    space_unlock(&locked);
    return result;
}

static void store_range(page_cache *cache, hr_object_range range)
{
    constexpr int max_attempts = 16; /* another process may take the space that was freed */
    while (range.size > 0 && !cache->is_full) {
        segment_range part = take_segment(&range);
        int64_t needed_size = 0;
        store_result result;
        int attempt_count = 0;
        do
            result = store_pages(cache, &part, &needed_size);
        while (result == STORE_NEEDS_SPACE && ++attempt_count < max_attempts &&
               space_evict(&cache->space, needed_size));
        if (result != STORE_DONE)
            cache->is_full = true;
    }
}

/* ---- Reading through the cache ---- */

/* An object with no version could change unnoticed. */
static bool is_cacheable(const hr_object_range *range)
{
    return *range->object->version;
}

static hr_object_range extend_to_pages(hr_object_range range)
{
    uint64_t start = range.offset - range.offset % CACHE_PAGE_SIZE;
    uint64_t end = count_pages(range.offset + range.size) * CACHE_PAGE_SIZE;
    return (hr_object_range){range.object, start, HR_MIN(end, range.object->size) - start};
}

/* Fetches the pages that `missing` overlap, and stores them. */
static hr_status fetch_pages(page_cache *cache, const hr_storage *backend, hr_errand *call,
                             const hr_object_range *missing, size_t count, hr_error *err)
{
    size_t size = count * sizeof *missing;
    for (size_t i = 0; i < count; i++)
        size += extend_to_pages(missing[i]).size;
    hr_object_range *pages = malloc(size);
    HR_NEED(pages, err);
    uint8_t *next = (uint8_t *)(pages + count);
    for (size_t i = 0; i < count; next += pages[i++].size) {
        pages[i] = is_cacheable(&missing[i]) ? extend_to_pages(missing[i]) : missing[i];
        pages[i].out = next;
    }
    hr_status status = backend->read(call, pages, count, err);
    for (size_t i = 0; status == HR_OK && i < count; i++) {
        memcpy(missing[i].out, (uint8_t *)pages[i].out + (missing[i].offset - pages[i].offset),
               missing[i].size);
        if (is_cacheable(&pages[i]))
            store_range(cache, pages[i]);
    }
    free(pages);
    return status;
}

hr_status read_through_cache(void *state, const hr_storage *backend, hr_errand *call,
                             const hr_object_range *ranges, size_t count, hr_error *err)
{
    page_cache *cache = state;
    hr_object_range *missing = nullptr;
    size_t missing_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_cacheable(&ranges[i]) && load_range(cache, ranges[i]))
            continue;
        HR_NEED(missing || (missing = malloc((count - i) * sizeof *missing)), err);
        missing[missing_count++] = ranges[i];
    }
    if (missing_count == 0)
        return HR_OK;
    hr_status status = cache->is_full
                           ? backend->read(call, missing, missing_count, err)
                           : fetch_pages(cache, backend, call, missing, missing_count, err);
    free(missing);
    return status;
}
