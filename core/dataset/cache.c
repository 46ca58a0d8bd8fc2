/* A stored entry is its data section, padded to 8 bytes, its table, and a trailer. */
#include "dataset/cache.h"

#include "base/hash.h"
#include "base/system.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct trailer {
    uint64_t identity, data_size, table_size, table_checksum;
} trailer;

/* ---- Names ---- */

/* The name of an entry for a URL is KEY.KIND, as it is published. Machines that share a cache may
 * have different local files at one path, so those get KEY-IDENTITY.KIND. */
constexpr size_t KEY_LENGTH = 16;

hr_status cache_init(cache_entry *entry, arena *a, cache_location location, const file *f,
                     const char *kind, uint64_t inputs, hr_error *err)
{
    uint64_t key = hash_text(hash_text(inputs, kind), f->path);
    *entry = (cache_entry){.storage = f->storage,
                           .identity = hash_number(hash_number(key, f->version), f->change_time),
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .temporary_descriptor = -1,
                           .lock_descriptor = -1};
    const char *directory = location.directory, *url = location.published_url;
    if (url)
        HR_NEED(entry->url = arena_format(a, "%s%s%016" PRIx64 ".%s", url,
                                          text_ends_with(url, "/") ? "" : "/", key, kind),
                err);
    if (!*directory)
        return HR_OK;
    entry->path = f->object ? arena_format(a, "%s/%016" PRIx64 ".%s", directory, key, kind)
                            : arena_format(a, "%s/%016" PRIx64 "-%016" PRIx64 ".%s", directory, key,
                                           entry->identity, kind);
    entry->stored_file = (file){.name = entry->path, .path = entry->path};
    HR_NEED(entry->path, err);
    return HR_OK;
}

/* Each host has its own, since a network file system may not support the lock. */
static const char *format_temporary_path(const cache_entry *entry, char path[PATH_MAX])
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    snprintf(path, PATH_MAX, "%s.part%016" PRIx64, entry->path, hash_text(0, host));
    return path;
}

static int is_local_entry(const struct dirent *item)
{
    const char *name = item->d_name, *digits = "0123456789abcdef";
    return strspn(name, digits) == KEY_LENGTH && name[KEY_LENGTH] == '-' &&
           strspn(name + KEY_LENGTH + 1, digits) == KEY_LENGTH && name[2 * KEY_LENGTH + 1] == '.';
}

void cache_remove_superseded(const char *directory)
{
    constexpr time_t max_idle_seconds = 30 * 24 * 60 * 60;
    struct dirent **items = nullptr;
    int count = scandir(directory, &items, is_local_entry, alphasort);
    for (int i = 0; i < count; i++) {
        const char *name = items[i]->d_name;
        bool has_other_version =
            (i > 0 && strncmp(name, items[i - 1]->d_name, KEY_LENGTH) == 0) ||
            (i + 1 < count && strncmp(name, items[i + 1]->d_name, KEY_LENGTH) == 0);
        char path[PATH_MAX];
        struct stat info;
        snprintf(path, sizeof path, "%s/%s", directory, name);
        if (has_other_version && stat(path, &info) == 0 &&
            HR_MAX(info.st_atime, info.st_mtime) < time(nullptr) - max_idle_seconds)
            unlink(path);
    }
    for (int i = 0; i < count; i++)
        free(items[i]);
    free((void *)items);
}

/* ---- Loading ---- */

/* Tables are mapped, so that the ranks of a machine share them, unless they are small or the
 * process has used half of the mappings that it may have. */
constexpr size_t MIN_MAPPED_TABLE_SIZE = 16 << 10;
static _Atomic int64_t mapped_table_count;

static bool map_table(cache_entry *entry, int descriptor, uint64_t offset, size_t size)
{
    if (size < MIN_MAPPED_TABLE_SIZE || mapped_table_count >= system_get_mapping_limit() / 2)
        return false;
    size_t page_offset = offset % (size_t)sysconf(_SC_PAGESIZE);
    uint8_t *mapping = mmap(nullptr, page_offset + size, PROT_READ, MAP_SHARED, descriptor,
                            (off_t)(offset - page_offset));
    if (mapping == MAP_FAILED)
        return false;
    mapped_table_count++;
    entry->mapping = (hr_bytes){mapping, page_offset + size};
    entry->table = (hr_bytes){mapping + page_offset, size};
    return true;
}

static bool read_table(cache_entry *entry, int descriptor, uint64_t offset, size_t size)
{
    entry->owned_table = (byte_buffer){malloc(size + 1), size, size};
    entry->table = (hr_bytes){entry->owned_table.data, size};
    return entry->table.data &&
           read_fully(descriptor, offset, entry->owned_table.data, size) == (int64_t)size;
}

static void free_table(cache_entry *entry)
{
    if (entry->mapping.data) {
        munmap((void *)entry->mapping.data, entry->mapping.size);
        mapped_table_count--;
    }
    buffer_free(&entry->owned_table);
    entry->table = entry->mapping = (hr_bytes){};
}

static bool is_trailer_valid(const cache_entry *entry, trailer end, uint64_t body_size)
{
    return end.identity == entry->identity && end.table_size <= body_size &&
           end.data_size == body_size - end.table_size && end.data_size % 8 == 0;
}

static bool is_table_valid(const cache_entry *entry, trailer end, hr_bytes table)
{
    const cache_validator *validator = &entry->validator;
    return crc32c(table.data, table.size) == end.table_checksum &&
           (!validator->validate_table || validator->validate_table(validator->context, table));
}

static bool load_descriptor(cache_entry *entry, int descriptor)
{
    struct stat info;
    trailer end;
    if (fstat(descriptor, &info) != 0 || (size_t)info.st_size < sizeof end)
        return false;
    uint64_t body_size = (uint64_t)info.st_size - sizeof end;
    if (read_fully(descriptor, body_size, &end, sizeof end) != sizeof end ||
        !is_trailer_valid(entry, end, body_size))
        return false;
    entry->data_size = end.data_size;
    return (map_table(entry, descriptor, end.data_size, end.table_size) ||
            read_table(entry, descriptor, end.data_size, end.table_size)) &&
           is_table_valid(entry, end, entry->table);
}

/* While its file is open, the data section survives a deletion of the cache. */
static void keep_data_open(cache_entry *entry, int descriptor)
{
    if (entry->data_size > 0)
        file_release_descriptor(&entry->stored_file, descriptor);
    else
        close(descriptor);
}

bool cache_load(cache_entry *entry)
{
    int descriptor = entry->path ? open(entry->path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    bool is_loaded = load_descriptor(entry, descriptor);
    if (!is_loaded) {
        free_table(entry);
        entry->data_size = 0;
    }
    keep_data_open(entry, descriptor);
    return is_loaded;
}

/* ---- Building ---- */

/* One file holds the locks of all entries, a byte for each. A lock ends with its process. */
static bool set_file_lock(const cache_entry *entry, short type)
{
    struct flock byte = {
        .l_type = type, .l_start = (off_t)(hash_text(0, entry->path) >> 2), .l_len = 1};
    return fcntl(entry->lock_descriptor, F_OFD_SETLK, &byte) == 0;
}

static void release_file_lock(cache_entry *entry)
{
    if (entry->lock_descriptor < 0)
        return;
    set_file_lock(entry, F_UNLCK); /* closing is not enough if a forked child has the descriptor */
    close(entry->lock_descriptor);
    entry->lock_descriptor = -1;
}

hr_status cache_load_or_begin(cache_entry *entry, const worker *w, const task *t, bool *is_loaded,
                              hr_error *err)
{
    char path[PATH_MAX];
    *is_loaded = cache_load(entry);
    if (!*is_loaded && entry->path && make_parent_directories(entry->path)) {
        snprintf(path, sizeof path, "%.*s/lock", (int)(strrchr(entry->path, '/') - entry->path),
                 entry->path);
        entry->lock_descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    }
    while (entry->lock_descriptor >= 0 && !set_file_lock(entry, F_WRLCK) &&
           (errno == EAGAIN || errno == EACCES)) {
        if (is_call_cancelled(entry->storage->remote.reporter, w,
                              (hr_progress){t->name, t->done, t->total})) {
            release_file_lock(entry);
            return fail_interrupted(err);
        }
        nanosleep(&(struct timespec){.tv_nsec = 5 * MILLISECOND}, nullptr);
    }
    *is_loaded = *is_loaded || cache_load(entry);
    if (*is_loaded) {
        release_file_lock(entry);
        return HR_OK;
    }
    pthread_mutex_lock(&entry->lock);
    if (entry->lock_descriptor >= 0) {
        unlink(format_temporary_path(entry, path));
        entry->temporary_descriptor = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    entry->is_in_memory = entry->temporary_descriptor < 0;
    pthread_mutex_unlock(&entry->lock);
    return HR_OK;
}

static void remove_temporary_file(cache_entry *entry)
{
    char path[PATH_MAX];
    if (entry->temporary_descriptor < 0)
        return;
    unlink(format_temporary_path(entry, path));
    close(entry->temporary_descriptor);
    entry->temporary_descriptor = -1;
}

static hr_status move_to_memory_locked(cache_entry *entry, hr_error *err)
{
    size_t size = entry->data_size;
    entry->data = (byte_buffer){calloc(1, size + 1), size, size};
    HR_NEED(entry->data.data, err);
    /* A range that cannot be read back fails its user's check. */
    read_fully(entry->temporary_descriptor, 0, entry->data.data, size);
    remove_temporary_file(entry);
    entry->is_in_memory = true;
    return HR_OK;
}

hr_status cache_move_to_memory(cache_entry *entry, hr_error *err)
{
    pthread_mutex_lock(&entry->lock);
    hr_status status = entry->is_in_memory ? HR_OK : move_to_memory_locked(entry, err);
    pthread_mutex_unlock(&entry->lock);
    return status;
}

hr_status cache_append(cache_entry *entry, const void *data, size_t size, hr_error *err)
{
    hr_status status = HR_OK;
    pthread_mutex_lock(&entry->lock);
    if (!entry->is_in_memory && !write_fully(entry->temporary_descriptor, data, size))
        status = move_to_memory_locked(entry, err);
    if (entry->is_in_memory)
        status = buffer_append(&entry->data, data, size, err);
    if (status == HR_OK)
        entry->data_size += size;
    pthread_mutex_unlock(&entry->lock);
    return status;
}

static trailer make_trailer(const cache_entry *entry)
{
    return (trailer){entry->identity, entry->data_size, entry->table.size,
                     crc32c(entry->table.data, entry->table.size)};
}

static bool commit_temporary_file(cache_entry *entry)
{
    char path[PATH_MAX];
    trailer end = make_trailer(entry);
    return write_fully(entry->temporary_descriptor, entry->table.data, entry->table.size) &&
           write_fully(entry->temporary_descriptor, &end, sizeof end) &&
           rename(format_temporary_path(entry, path), entry->path) == 0;
}

hr_status cache_finish(cache_entry *entry, byte_buffer *table, hr_error *err)
{
    entry->owned_table = *table;
    entry->table = (hr_bytes){table->data, table->size};
    *table = (byte_buffer){};
    HR_PASS(cache_append(entry, &(uint64_t){0}, -entry->data_size % 8, err));

    hr_status status = HR_OK;
    pthread_mutex_lock(&entry->lock);
    if (!entry->is_in_memory && !commit_temporary_file(entry))
        status = move_to_memory_locked(entry, err);
    if (status == HR_OK && !entry->is_in_memory) {
        if (map_table(entry, entry->temporary_descriptor, entry->data_size, entry->table.size))
            buffer_free(&entry->owned_table);
        keep_data_open(entry, entry->temporary_descriptor);
        entry->temporary_descriptor = -1;
    }
    pthread_mutex_unlock(&entry->lock);
    if (status == HR_OK)
        release_file_lock(entry);
    return status;
}

void cache_abandon(cache_entry *entry)
{
    pthread_mutex_lock(&entry->lock);
    remove_temporary_file(entry);
    buffer_free(&entry->data);
    free_table(entry);
    entry->data_size = 0;
    pthread_mutex_unlock(&entry->lock);
    release_file_lock(entry);
}

void cache_close(cache_entry *entry)
{
    cache_abandon(entry);
    file_close(&entry->stored_file);
}

/* ---- Using an entry ---- */

hr_status cache_export(cache_entry *entry, arena *a, hr_bytes *content, hr_error *err)
{
    trailer end = make_trailer(entry);
    size_t size = end.data_size + end.table_size + sizeof end;
    uint8_t *data = arena_alloc(a, size);
    HR_NEED(data, err);
    if (end.data_size > 0 && !cache_read(entry, 0, data, end.data_size))
        return hr_fail(err, HR_ERR_IO, "%s: cannot be read back", entry->path);
    copy_bytes(data + end.data_size, entry->table.data, end.table_size);
    memcpy(data + size - sizeof end, &end, sizeof end);
    *content = (hr_bytes){data, size};
    return HR_OK;
}

hr_status cache_import(cache_entry *entry, hr_bytes content, bool *is_imported, hr_error *err)
{
    trailer end;
    *is_imported = false;
    if (content.size < sizeof end)
        return HR_OK;
    size_t body_size = content.size - sizeof end;
    memcpy(&end, content.data + body_size, sizeof end);
    if (!is_trailer_valid(entry, end, body_size) ||
        !is_table_valid(entry, end, (hr_bytes){content.data + end.data_size, end.table_size}))
        return HR_OK;
    *is_imported = true;
    byte_buffer table = {};
    HR_PASS(cache_append(entry, content.data, end.data_size, err));
    HR_PASS(buffer_append(&table, content.data + end.data_size, end.table_size, err));
    return cache_finish(entry, &table, err);
}

bool cache_read(cache_entry *entry, uint64_t offset, void *out, size_t size)
{
    hr_error ignored;
    pthread_mutex_lock(&entry->lock);
    bool is_read = offset <= entry->data_size && size <= entry->data_size - offset && size > 0;
    bool is_stored = !entry->is_in_memory && entry->temporary_descriptor < 0;
    if (is_read && entry->is_in_memory)
        memcpy(out, entry->data.data + offset, size);
    else if (is_read && !is_stored)
        is_read = read_fully(entry->temporary_descriptor, offset, out, size) == (int64_t)size;
    pthread_mutex_unlock(&entry->lock);
    return is_read && (!is_stored || file_read(&entry->stored_file, offset, out, size, nullptr,
                                               &ignored) == HR_OK);
}

void cache_discard(const cache_entry *entry)
{
    if (entry->path)
        unlink(entry->path);
}
