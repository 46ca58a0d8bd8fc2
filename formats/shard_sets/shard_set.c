#include "shard_set.h"

#include "file_kinds.h"
#include "shard_name.h"

#include <fnmatch.h>
#include <stdlib.h>

/* Each selected shard occurs once with no glob, and once for each glob that matched it. */
typedef struct shard_entry {
    shard_name name;
    const hr_glob_result *glob;
} shard_entry;

typedef int (*shard_comparator)(const shard_entry *a, const shard_entry *b);

/* Returns how many of `files` are shards, which it stores in `entries`. */
static size_t list_shards(hr_texts files, const hr_glob_result *glob, shard_entry *entries)
{
    size_t count = 0;
    for (size_t i = 0; i < files.count; i++) {
        entries[count].glob = glob;
        count += parse_shard_name(files.items[i], &entries[count].name);
    }
    return count;
}

/* ---- Ordering ---- */

static int compare_numbers(int64_t a, int64_t b)
{
    return (a > b) - (a < b);
}

static int compare_spans(const char *a, const char *a_end, const char *b, const char *b_end)
{
    int order = compare_numbers(a_end - a, b_end - b);
    return order ? order : memcmp(a, b, (size_t)(a_end - a));
}

static int compare_stems(const shard_entry *a, const shard_entry *b)
{
    return compare_spans(a->name.base, a->name.index_text, b->name.base, b->name.index_text);
}

static int compare_directories(const shard_entry *a, const shard_entry *b)
{
    return compare_spans(a->name.path, a->name.base, b->name.path, b->name.base);
}

static int compare_sets(const shard_entry *a, const shard_entry *b)
{
    int order = compare_stems(a, b);
    return order ? order : compare_numbers(a->name.count, b->name.count);
}

static int compare_entries(const void *left, const void *right)
{
    const shard_entry *a = left, *b = right;
    int order = compare_sets(a, b);
    order = order ? order : compare_directories(a, b);
    order = order ? order : compare_numbers((intptr_t)a->glob, (intptr_t)b->glob);
    order = order ? order : compare_numbers(a->name.index, b->name.index);
    return order ? order : strcmp(a->name.path, b->name.path);
}

static int compare_by_directory_and_stem(const void *left, const void *right)
{
    int order = compare_directories(left, right);
    return order ? order : compare_entries(left, right);
}

static int compare_indexes(const void *a, const void *b)
{
    return compare_numbers(*(const int64_t *)a, *(const int64_t *)b);
}

/* Returns how many entries from `first` on are equal to it by `compare`. */
static size_t count_equal(const shard_entry *first, const shard_entry *end,
                          shard_comparator compare)
{
    const shard_entry *next = first + 1;
    while (next < end && compare(first, next) == 0)
        next++;
    return (size_t)(next - first);
}

/* ---- Repeated shards ---- */

static hr_status check_repeats(shard_entry *entries, size_t count, hr_error *err)
{
    if (count > 1)
        qsort(entries, count, sizeof *entries, compare_by_directory_and_stem);
    for (size_t i = 1; i < count; i++) {
        const shard_entry *a = &entries[i - 1], *b = &entries[i];
        if (compare_directories(a, b) != 0 || compare_stems(a, b) != 0)
            continue;
        if (a->name.count != b->name.count)
            return hr_fail(err, HR_ERR_IO,
                           "files: both %s and %s match, but belong to sets with different shard "
                           "counts; remove the old set, or end the pattern with one set's count",
                           a->name.path, b->name.path);
        if (a->name.index == b->name.index)
            return fail_copy(err, a->name.path, b->name.path);
    }
    return HR_OK;
}

/* ---- Missing shards ---- */

typedef struct index_list {
    int64_t *items;
    size_t count;
} index_list;

/* The sorted indexes of the selected shards. A temporary file does not stand in for its shard. */
static hr_status list_indexes(hr_file_access *access, const shard_entry *entries, size_t count,
                              index_list *indexes, hr_error *err)
{
    *indexes = (index_list){access->alloc(access, count * sizeof *indexes->items)};
    HR_NEED(indexes->items, err);
    for (size_t i = 0; i < count; i++)
        if (!entries[i].glob && !has_copy_marker(entries[i].name.suffix))
            indexes->items[indexes->count++] = entries[i].name.index;
    qsort(indexes->items, indexes->count, sizeof *indexes->items, compare_indexes);
    return HR_OK;
}

static bool has_duplicates(index_list indexes)
{
    for (size_t i = 1; i < indexes.count; i++)
        if (indexes.items[i] == indexes.items[i - 1])
            return true;
    return false;
}

/* A set is numbered from 1 if it has a shard whose index is its count. */
static hr_status is_numbered_from_one(hr_file_access *access, const shard_name *member,
                                      bool *is_from_one, hr_error *err)
{
    char last[PATH_MAX];
    int64_t size;
    format_sibling_shard(member, member->count, last);
    HR_PASS(access->get_size(access, last, &size, err));
    *is_from_one = size >= 0;
    return HR_OK;
}

/* Fails if the glob that matched `member` would have matched a shard that is not `present`. */
static hr_status check_gaps(hr_file_access *access, const shard_entry *member, index_list present,
                            hr_error *err)
{
    const char *pattern = get_base_name(member->glob->pattern);
    for (int64_t index = 0, next = 0; index < member->name.count; index++) {
        while (next < (int64_t)present.count && present.items[next] < index)
            next++;
        if (next < (int64_t)present.count && present.items[next] == index)
            continue;
        char path[PATH_MAX];
        format_sibling_shard(&member->name, index, path);
        bool is_ignored = fnmatch(pattern, get_base_name(path), 0) != 0;
        if (!is_ignored && index == 0)
            HR_PASS(is_numbered_from_one(access, &member->name, &is_ignored, err));
        if (!is_ignored)
            return hr_fail(err, HR_ERR_IO,
                           "files: the shard %s is missing; restore it, or select the other shards "
                           "with a list or a pattern that excludes it",
                           path);
    }
    return HR_OK;
}

static hr_status check_globs(hr_file_access *access, const shard_entry *entries, size_t count,
                             index_list present, hr_error *err)
{
    const hr_glob_result *checked = nullptr;
    for (const shard_entry *entry = entries; entry < entries + count; entry++)
        if (entry->glob && entry->glob != checked && !has_copy_marker(entry->name.suffix)) {
            HR_PASS(check_gaps(access, entry, present, err));
            checked = entry->glob;
        }
    return HR_OK;
}

/* `entries` have one stem and count. If no index repeats they are one set, which may be spread over
 * directories. Otherwise each directory has a set of its own. */
static hr_status check_set(hr_file_access *access, const shard_entry *entries, size_t count,
                           hr_error *err)
{
    index_list present;
    HR_PASS(list_indexes(access, entries, count, &present, err));
    if (!has_duplicates(present))
        return check_globs(access, entries, count, present, err);
    for (size_t first = 0, length; first < count; first += length) {
        length = count_equal(entries + first, entries + count, compare_directories);
        HR_PASS(list_indexes(access, entries + first, length, &present, err));
        HR_PASS(check_globs(access, entries + first, length, present, err));
    }
    return HR_OK;
}

hr_status check_shard_sets(hr_file_access *access, const hr_file_selection *selection,
                           hr_error *err)
{
    const hr_glob_result *globs = selection->globs;
    size_t capacity = selection->files.count, count = 0;
    for (size_t i = 0; i < selection->glob_count; i++)
        capacity += globs[i].files.count;
    shard_entry *entries = access->alloc(access, capacity * sizeof *entries);
    HR_NEED(entries, err);
    for (size_t i = 0, length; i < selection->glob_count; i++, count += length) {
        length = list_shards(globs[i].files, &globs[i], entries + count);
        HR_PASS(check_repeats(entries + count, length, err));
    }
    if (count == 0)
        return HR_OK;
    count += list_shards(selection->files, nullptr, entries + count);
    qsort(entries, count, sizeof *entries, compare_entries);
    for (size_t first = 0, length; first < count; first += length) {
        length = count_equal(entries + first, entries + count, compare_sets);
        HR_PASS(check_set(access, entries + first, length, err));
    }
    return HR_OK;
}
