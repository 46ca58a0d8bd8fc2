/* The file starts with a sparse table, which has a slot for each record: the offset and the size of
 * its data, or zero. Data is appended after the table. Each process that uses the file holds a
 * shared lock on it, so a file that nobody has locked can be deleted. */
#include "pipeline/metadata_cache.h"

#include "base/hash.h"
#include "io/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#define FILE_SUFFIX ".running1" /* with the version of the layout */

typedef uint64_t table_slot;
constexpr int SIZE_BITS = 24;            /* the low bits of a slot */
constexpr int64_t BYTES_PER_SLOT = 1024; /* of `max_bytes` */
constexpr int64_t FREE_SPACE_DIVISOR = 4;

hr_status metadata_cache_init(metadata_cache *cache, arena *a, const char *index_directory,
                              uint64_t identity, int64_t max_bytes, hr_error *err)
{
    /* Appending is not atomic between the hosts of a network file system. */
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    identity = hash_number(hash_text(identity, host), (uint64_t)max_bytes);
    *cache = (metadata_cache){
        .directory = arena_format(a, "%s/running", index_directory),
        .path = arena_format(a, "%s/running/%016" PRIx64 FILE_SUFFIX, index_directory, identity),
        .max_bytes = max_bytes,
        .slot_count = *index_directory ? max_bytes / BYTES_PER_SLOT : 0,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .descriptor = -1};
    HR_NEED(cache->directory && cache->path, err);
    return HR_OK;
}

/* This also deletes the files of processes that were killed. */
static void remove_unlocked_files(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return;
    for (const struct dirent *item; (item = readdir(directory));) {
        const char *suffix = strrchr(item->d_name, '.');
        if (!suffix || strcmp(suffix, FILE_SUFFIX) != 0)
            continue;
        int descriptor = openat(dirfd(directory), item->d_name, O_RDWR | O_CLOEXEC);
        if (descriptor < 0)
            continue;
        if (flock(descriptor, LOCK_EX | LOCK_NB) == 0)
            unlinkat(dirfd(directory), item->d_name, 0);
        close(descriptor);
    }
    closedir(directory);
}

void metadata_cache_close(metadata_cache *cache)
{
    if (cache->descriptor < 0)
        return;
    flock(cache->descriptor, LOCK_UN); /* a forked child may share the descriptor */
    close(cache->descriptor);
    cache->descriptor = -1;
    remove_unlocked_files(cache->directory);
}

static off_t get_slot_offset(int64_t record)
{
    return record * (off_t)sizeof(table_slot);
}

static bool write_slot(int descriptor, int64_t record, table_slot slot)
{
    return pwrite(descriptor, &slot, sizeof slot, get_slot_offset(record)) == sizeof slot;
}

static bool open_cache_file(metadata_cache *cache)
{
    remove_unlocked_files(cache->directory);
    int descriptor = make_parent_directories(cache->path)
                         ? open(cache->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666)
                         : -1;
    if (descriptor < 0)
        return false;
    /* An unused slot extends the file. ftruncate would discard another process's data. */
    struct statvfs space;
    if (flock(descriptor, LOCK_SH | LOCK_NB) != 0 || fstatvfs(descriptor, &space) != 0 ||
        !write_slot(descriptor, cache->slot_count, 0)) {
        close(descriptor);
        return false;
    }
    int64_t allowed_size = (int64_t)(space.f_bavail * space.f_frsize / FREE_SPACE_DIVISOR);
    cache->max_file_size = HR_MIN(cache->max_bytes, allowed_size);
    cache->descriptor = descriptor;
    return true;
}

/* Returns the offset of `data` in the file, or -1 if it does not fit or cannot be written. */
static off_t append_data(metadata_cache *cache, hr_bytes data)
{
    if (cache->descriptor < 0 && !open_cache_file(cache))
        return -1;
    const off_t size = (off_t)data.size;
    const struct iovec buffer = {(void *)data.data, data.size};
    if (lseek(cache->descriptor, 0, SEEK_END) + size > cache->max_file_size ||
        pwritev2(cache->descriptor, &buffer, 1, -1, RWF_APPEND) != size)
        return -1;
    return lseek(cache->descriptor, 0, SEEK_CUR) - size;
}

hr_byte_range metadata_cache_locate(const metadata_cache *cache, int64_t record)
{
    table_slot slot;
    if (cache->descriptor < 0 || record >= cache->slot_count ||
        pread(cache->descriptor, &slot, sizeof slot, get_slot_offset(record)) != sizeof slot)
        return (hr_byte_range){};
    return (hr_byte_range){slot >> SIZE_BITS, slot & ((1 << SIZE_BITS) - 1)};
}

bool metadata_cache_accepts(const metadata_cache *cache, int64_t record)
{
    return record < cache->slot_count && !cache->is_full;
}

void metadata_cache_store(metadata_cache *cache, int64_t record, hr_bytes data)
{
    if (!metadata_cache_accepts(cache, record) || data.size >> SIZE_BITS)
        return;
    pthread_mutex_lock(&cache->lock);
    off_t offset = append_data(cache, data);
    pthread_mutex_unlock(&cache->lock);
    if (offset < 0 ||
        !write_slot(cache->descriptor, record, (table_slot)offset << SIZE_BITS | data.size))
        cache->is_full = true;
}
