#include "pairs.h"

#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

/* ---- A directory of STEM_img1.ppm, STEM_img2.ppm and STEM_flow.flo ---- */

static const struct suffix {
    const char *text;
    int role;
    /* A flow file that is used only if the pair has images and no flow file of a lower rank,
     * because N_flow.png is often a visualisation. */
    int fallback_rank;
} suffixes[] = {{"_img1.ppm", FIRST_IMAGE},  {"_img2.ppm", SECOND_IMAGE},
                {"_flow.flo", FLOW_FILE},    {"_img1.png", FIRST_IMAGE},
                {"_img2.png", SECOND_IMAGE}, {"_flow.pfm", FLOW_FILE, 1},
                {"_flow.png", FLOW_FILE, 2}};
static constexpr size_t SUFFIX_LENGTH = sizeof "_flow.flo" - 1;

static const struct suffix *find_suffix(const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; name[0] != '.' && length > SUFFIX_LENGTH && i < HR_COUNT(suffixes); i++)
        if (strcasecmp(name + length - SUFFIX_LENGTH, suffixes[i].text) == 0)
            return &suffixes[i];
    return nullptr;
}

static int is_pair_file(const struct dirent *entry)
{
    return find_suffix(entry->d_name) != nullptr;
}

static size_t get_stem_length(const char *name)
{
    return strlen(name) - SUFFIX_LENGTH;
}

/* Numbers in the stems sort by value. */
static int compare_stems(const struct dirent **a, const struct dirent **b)
{
    char stems[2][sizeof(*a)->d_name];
    snprintf(stems[0], sizeof stems[0], "%.*s", (int)get_stem_length((*a)->d_name), (*a)->d_name);
    snprintf(stems[1], sizeof stems[1], "%.*s", (int)get_stem_length((*b)->d_name), (*b)->d_name);
    return strverscmp(stems[0], stems[1]);
}

/* Returns the lowest fallback_rank among `files`, or among their flow files alone. */
static int find_lowest_rank(struct dirent **files, int count, bool flow_only)
{
    int rank = INT32_MAX;
    for (int i = 0; i < count; i++) {
        const struct suffix *suffix = find_suffix(files[i]->d_name);
        if (!flow_only || suffix->role == FLOW_FILE)
            rank = HR_MIN(rank, suffix->fallback_rank);
    }
    return rank;
}

static hr_status fill_pair(hr_call *call, const char *directory, struct dirent **files, int count,
                           pair_files *pair, hr_error *err)
{
    const char *slash = directory[strlen(directory) - 1] == '/' ? "" : "/", *path = nullptr;
    int flow_rank = find_lowest_rank(files, count, true);
    for (int i = 0; i < count; i++) {
        if (find_suffix(files[i]->d_name)->fallback_rank > flow_rank)
            continue;
        const char **slot = &pair->paths[find_suffix(files[i]->d_name)->role];
        HR_NEED(path = hr_format(call->worker, "%s%s%s", directory, slash, files[i]->d_name), err);
        if (*slot)
            return hr_fail(err, HR_ERR_DATA, "%s and %s: keep only one of them", *slot, path);
        *slot = path;
    }
    for (int role = 0; path && role < FILES_IN_PAIR; role++)
        if (!pair->paths[role])
            return hr_fail(err, HR_ERR_DATA, "%.*s%s%s is missing", (int)get_stem_length(path),
                           path, suffixes[role].text, role == FLOW_FILE ? "" : " (or .png)");
    return HR_OK;
}

static hr_status group_files(hr_call *call, const char *directory, struct dirent **files, int count,
                             pair_list *pairs, hr_error *err)
{
    pairs->items = call->worker->alloc(call->worker, (size_t)(count + 1) * sizeof *pairs->items);
    HR_NEED(pairs->items, err);
    pairs->named_by_number = true;
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_stems((const struct dirent **)&files[first],
                                            (const struct dirent **)&files[end]) == 0)
            end++;
        if (find_lowest_rank(files + first, end - first, false) > 0)
            continue;
        const char *name = files[first]->d_name;
        pair_files *pair = &pairs->items[pairs->count++];
        *pair = (pair_files){.number = strtoll(name, nullptr, 10)};
        pairs->named_by_number &=
            strspn(name, "0123456789") == get_stem_length(name) && pair->number;
        HR_PASS(fill_pair(call, directory, files + first, end - first, pair, err));
    }
    if (pairs->count)
        return HR_OK;
    return hr_fail(
        err, HR_ERR_CONFIG,
        "%s: contains no files such as 00001_img1.ppm, 00001_img2.ppm and 00001_flow.flo; "
        "for KITTI, Sintel or FlyingThings3D give the image directory, and for "
        "other layouts a text file that lists the pairs",
        directory);
}

static hr_status read_directory(hr_call *call, const char *directory, pair_list *pairs,
                                hr_error *err)
{
    struct dirent **files;
    int count = scandir(directory, &files, is_pair_file, compare_stems);
    if (count < 0)
        return hr_fail(err, HR_ERR_IO, "%s: %s", directory, strerror(errno));
    hr_status status = group_files(call, directory, files, count, pairs, err);
    for (int i = 0; i < count; i++)
        free(files[i]);
    free(files);
    return status;
}

/* ---- Text files ---- */

/* Returns the next line that is neither blank nor a comment, or null. */
static char *read_content_line(hr_lines *text)
{
    char *line;
    do
        line = hr_lines_next(text);
    while (line && *line == '#');
    return line;
}

/* Each line has three paths, relative to the list's directory. If a line has tabs, they are its
 * only separators, so its paths may contain spaces. */
static hr_status read_list(hr_call *call, const char *path, pair_list *pairs, hr_error *err)
{
    hr_lines text;
    HR_PASS(hr_lines_open(call, path, &text, err));
    int directory_length = (int)(hr_path_name(path) - path);
    for (char *line; (line = read_content_line(&text));) {
        const char *separators = strchr(line, '\t') ? "\t" : " ";
        HR_NEED(pairs->items =
                    hr_grow(call->worker, pairs->items, pairs->count, sizeof *pairs->items),
                err);
        pair_files *pair = &pairs->items[pairs->count++];
        *pair = (pair_files){};
        int found = 0;
        for (char *name; (name = strsep(&line, separators));)
            if (*name && found++ < FILES_IN_PAIR)
                HR_NEED(pair->paths[found - 1] =
                            hr_format(call->worker, "%.*s%s", *name == '/' ? 0 : directory_length,
                                      path, name),
                        err);
        if (found != FILES_IN_PAIR)
            return hr_fail(err, HR_ERR_DATA,
                           "%s:%" PRId64
                           ": needs 3 paths (two images and a flow file) with spaces or tabs "
                           "between them, not %d",
                           path, text.number, found);
    }
    return pairs->count ? HR_OK : hr_fail(err, HR_ERR_DATA, "%s: lists no pairs", path);
}

hr_status find_pairs(hr_call *call, const char *source, pair_list *pairs, hr_error *err)
{
    *pairs = (pair_list){};
    HR_PASS((hr_is_folder(source) ? read_directory : read_list)(call, source, pairs, err));
    for (size_t i = 0; !pairs->named_by_number && i < pairs->count; i++)
        pairs->items[i].number = (int64_t)i + 1;
    return HR_OK;
}

hr_status read_split_file(hr_call *call, const char *split_file, pair_list *pairs, hr_error *err)
{
    hr_lines text;
    HR_PASS(hr_lines_open(call, split_file, &text, err));
    uint8_t *splits = call->worker->alloc(call->worker, strlen(text.rest));
    HR_NEED(splits, err);
    size_t count = 0;
    for (char *line, *end; (line = read_content_line(&text));) {
        double value = hr_strtod(line, &end);
        if (*end || (value != 1 && value != 2))
            return hr_fail(err, HR_ERR_DATA,
                           "%s:%" PRId64 ": must be 1 (train) or 2 (validate), not \"%.40s\"",
                           split_file, text.number, line);
        splits[count++] = value == 1 ? TRAIN : VALIDATION;
    }
    if (!pairs->named_by_number && count != pairs->count)
        return hr_fail(err, HR_ERR_DATA, "%s: has %zu lines for %zu pairs", split_file, count,
                       pairs->count);
    for (pair_files *pair = pairs->items; pair < pairs->items + pairs->count; pair++) {
        if ((size_t)pair->number > count)
            return hr_fail(err, HR_ERR_DATA, "%s: has %zu lines, so none for %s", split_file, count,
                           pair->paths[FLOW_FILE]);
        pair->split = splits[pair->number - 1];
    }
    if (count > pairs->count)
        call->note(call, "%s has lines for %zu pairs, of which the directory contains %zu",
                   split_file, count, pairs->count);
    return HR_OK;
}
