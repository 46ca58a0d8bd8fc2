#include "space.h"

#include "hash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <unistd.h>

/* The names have the version of the files' layout. */
#define PARTITION_PATH "%s/pages1/%x"
#define USAGE_PATH "%s/pages1/usage"

constexpr int64_t DISK_BLOCK_SIZE = 4096;

/* ---- Partitions ---- */

/* Creates each directory that a slash in `path` ends. Returns false with errno on failure. */
static bool make_directories(char *path)
{
    bool exists = true;
    for (char *slash = path; exists && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = 0;
        exists = access(path, F_OK) == 0 || mkdir(path, 0777) == 0 || errno == EEXIST;
    }
    return exists;
}

bool space_lock(const cache_space *space, unsigned index, partition *locked)
{
    char path[PATH_MAX];
    *locked = (partition){index, -1, -1};
    snprintf(path, sizeof path, PARTITION_PATH "/", space->directory, index);
    locked->descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (locked->descriptor < 0 && make_directories(path))
        locked->descriptor = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (locked->descriptor < 0)
        return false;
    snprintf(path, sizeof path, USAGE_PATH, space->directory);
    locked->usage_descriptor = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    return locked->usage_descriptor >= 0 &&
           TEMP_FAILURE_RETRY(flock(locked->descriptor, LOCK_EX)) == 0;
}

void space_unlock(const partition *locked)
{
    if (locked->usage_descriptor >= 0)
        close(locked->usage_descriptor);
    if (locked->descriptor >= 0) {
        flock(locked->descriptor, LOCK_UN); /* a forked child may share the descriptor */
        close(locked->descriptor);
    }
}

static bool is_in_use(const cache_space *space, const struct stat *info)
{
    struct timespec used = info->st_mtim, opened = space->open_time;
    return used.tv_sec != opened.tv_sec ? used.tv_sec > opened.tv_sec
                                        : used.tv_nsec >= opened.tv_nsec;
}

int space_open_file(const cache_space *space, unsigned partition_index, const char *name)
{
    char path[PATH_MAX];
    struct stat info;
    snprintf(path, sizeof path, PARTITION_PATH "/%s", space->directory, partition_index, name);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0 && fstat(descriptor, &info) == 0 && !is_in_use(space, &info))
        futimens(descriptor, nullptr);
    return descriptor;
}

/* ---- Counters ---- */

/* A process that dies while it writes leaves a counter too high, until the next scan. */
typedef struct counter {
    int64_t size;
    uint64_t checksum;
} counter;

static bool is_counter_valid(counter c)
{
    return c.checksum == hash_number(0, (uint64_t)c.size);
}

static bool write_counter(const partition *locked, int64_t size)
{
    counter c = {size, hash_number(0, (uint64_t)size)};
    return pwrite(locked->usage_descriptor, &c, sizeof c, (off_t)(locked->index * sizeof c)) ==
           sizeof c;
}

/* Returns the sum, or INT64_MAX if a counter is missing or damaged. */
static int64_t read_counters(const partition *locked, counter counters[static PARTITION_COUNT])
{
    constexpr int max_attempts = 3; /* a read may overlap another process's write */
    int64_t sum = INT64_MAX;
    for (int attempt = 0; sum == INT64_MAX && attempt < max_attempts; attempt++) {
        memset(counters, 0, PARTITION_COUNT * sizeof *counters);
        if (pread(locked->usage_descriptor, counters, PARTITION_COUNT * sizeof *counters, 0) < 0)
            continue;
        sum = 0;
        for (unsigned i = 0; sum < INT64_MAX && i < PARTITION_COUNT; i++)
            sum = is_counter_valid(counters[i]) ? sum + counters[i].size : INT64_MAX;
    }
    return sum;
}

int64_t space_round_size(int64_t size)
{
    return (size + DISK_BLOCK_SIZE - 1) / DISK_BLOCK_SIZE * DISK_BLOCK_SIZE;
}

bool space_reserve(const cache_space *space, const partition *locked, int64_t size)
{
    counter counters[PARTITION_COUNT];
    if (read_counters(locked, counters) == INT64_MAX)
        return false;
    /* Of two processes that write and then read, at least one sees the other's reservation. */
    int64_t previous_size = counters[locked->index].size;
    if (write_counter(locked, previous_size + size) &&
        read_counters(locked, counters) <= space->max_bytes)
        return true;
    write_counter(locked, previous_size);
    return false;
}

/* ---- Eviction ---- */

/* Removes unused files until `goal` bytes are freed, and sets the counter to the size of the
 * others. Returns the bytes freed, or -1 on failure. */
static int64_t scan_partition(const cache_space *space, unsigned index, int64_t goal)
{
    partition locked;
    int64_t kept_size = 0, freed_size = 0;
    char path[PATH_MAX];
    snprintf(path, sizeof path, PARTITION_PATH, space->directory, index);
    DIR *entries = space_lock(space, index, &locked) ? opendir(path) : nullptr;
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        struct stat info;
        if (fstatat(locked.descriptor, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(info.st_mode))
            continue;
        if (freed_size < goal && !is_in_use(space, &info) &&
            unlinkat(locked.descriptor, entry->d_name, 0) == 0)
            freed_size += space_round_size(info.st_size);
        else
            kept_size += space_round_size(info.st_size);
    }
    bool is_counted = entries && write_counter(&locked, kept_size);
    if (entries)
        closedir(entries);
    space_unlock(&locked);
    return is_counted ? freed_size : -1;
}

/* Returns the bytes in use, after it has recounted the partitions whose counters are invalid, or
 * INT64_MAX with errno. */
static int64_t measure_usage(const cache_space *space)
{
    counter counters[PARTITION_COUNT] = {};
    int64_t sum = INT64_MAX;
    for (unsigned i = 0; sum == INT64_MAX && i <= PARTITION_COUNT; i++) {
        partition locked;
        if (space_lock(space, 0, &locked))
            sum = read_counters(&locked, counters);
        space_unlock(&locked);
        if (i < PARTITION_COUNT && !is_counter_valid(counters[i]) &&
            scan_partition(space, i, 0) < 0)
            break;
    }
    return sum;
}

bool space_evict(cache_space *space, int64_t size)
{
    pthread_mutex_lock(&space->eviction_lock);
    int64_t usage;
    while ((usage = measure_usage(space)) > space->max_bytes - size && usage < INT64_MAX &&
           space->next_partition < PARTITION_COUNT) {
        /* Freeing more than is needed keeps the number of scans small. */
        int64_t goal = usage + size - space->max_bytes + space->max_bytes / PARTITION_COUNT;
        space->next_partition += scan_partition(space, space->next_partition, goal) < goal;
    }
    pthread_mutex_unlock(&space->eviction_lock);
    return usage <= space->max_bytes - size;
}

hr_status space_open(cache_space *space, const char *directory, int64_t max_bytes, hr_error *err)
{
    *space = (cache_space){directory, max_bytes, .eviction_lock = PTHREAD_MUTEX_INITIALIZER};
    clock_gettime(CLOCK_REALTIME_COARSE, &space->open_time); /* the clock of file times */
    if (measure_usage(space) == INT64_MAX)
        return hr_fail(err, HR_ERR_IO, "%s: %s", directory, strerror(errno));
    space_evict(space, 0);
    return HR_OK;
}
