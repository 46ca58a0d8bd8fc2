#include "file_kinds.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

/* Returns the index of the word that equals the first `length` bytes of `text`, in any case, or -1.
 */
static int find_word(hr_texts words, const char *text, size_t length)
{
    for (size_t i = 0; i < words.count; i++)
        if (strncasecmp(words.items[i], text, length) == 0 && !words.items[i][length])
            return (int)i;
    return -1;
}

/* ---- Metadata ---- */

/* Hadoop's tools save an empty object of this name for each directory. */
static bool is_directory_marker(const char *name)
{
    const char *suffix = strrchr(name, '_');
    return suffix && strcasecmp(suffix, "_$folder$") == 0;
}

int32_t get_file_kind(const char *path)
{
    static const char *const extensions[] = {
        "json",   "txt",    "pbtxt", "md",  "yaml",   "yml",     "csv",     "tsv",       "xml",
        "html",   "pdf",    "log",   "png", "jpg",    "jpeg",    "py",      "sh",        "ipynb",
        "npy",    "npz",    "pkl",   "idx", "index",  "tfidx",   "tfindex", "md5",       "sha1",
        "sha256", "sha512", "crc",   "dvc", "index1", "counts1", "notes1",  "Identifier"};
    static const char *const names[] = {"_SUCCESS",  "_metadata",  "_common_metadata", "LICENSE",
                                        "README",    "MD5SUMS",    "SHA1SUMS",         "SHA256SUMS",
                                        "Thumbs.db", "desktop.ini"};
    static const char *const prefixes[] = {"_committed_", "_started_"};
    const char *base = get_base_name(path), *dot = strrchr(base, '.');
    if (dot && strcmp(dot, ".pb") == 0) /* a schema, or a file of serialized messages */
        return HR_FILE_AMBIGUOUS;
    bool is_metadata = (dot && find_word((hr_texts){extensions, HR_COUNT(extensions)}, dot + 1,
                                         strlen(dot + 1)) >= 0) ||
                       find_word((hr_texts){names, HR_COUNT(names)}, base, strlen(base)) >= 0 ||
                       is_directory_marker(base);
    for (size_t i = 0; i < HR_COUNT(prefixes); i++)
        is_metadata |= strncmp(base, prefixes[i], strlen(prefixes[i])) == 0;
    if (is_metadata)
        return HR_FILE_METADATA;
    return strstr(path, ".tfevents.") ? HR_FILE_LOG : HR_FILE_DATA; /* TensorBoard's */
}

/* ---- Copies ---- */

/* Returns the length of the copy marker that `text` starts with, or 0. A marker ends the name, or
 * precedes an extension. */
static size_t get_marker_length(const char *text)
{
    static const char *const markers[] = {
        ".bak",     ".backup",     ".old",      ".orig",   ".copy", ".tmp",    ".temp",   ".part",
        ".partial", ".crdownload", ".download", "_.gstmp", " copy", " - copy", " (copy)", "~"};
    size_t length = strcspn(text + 1, ".") + 1;
    if (strncmp(text, "_.gstmp", 7) == 0)
        length = 7;
    if (find_word((hr_texts){markers, HR_COUNT(markers)}, text, length) >= 0)
        return length;
    const char *open = text + (*text == ' '); /* " (1)" or "(1)" */
    size_t digit_count = *open == '(' ? strspn(open + 1, "0123456789") : 0;
    bool is_numbered = digit_count > 0 && open[digit_count + 1] == ')';
    return is_numbered && open + digit_count + 2 == text + length ? length : 0;
}

static const char *find_marker_start(const char *text)
{
    return strpbrk(text, ". (_~");
}

bool has_copy_marker(const char *name)
{
    for (const char *at = name; (at = find_marker_start(at)); at++)
        if (get_marker_length(at) > 0)
            return true;
    return false;
}

hr_status check_copies(hr_texts files, hr_error *err)
{
    for (size_t i = 0; i < files.count; i++) {
        const char *path = files.items[i];
        for (const char *at = get_base_name(path); (at = find_marker_start(at)); at++) {
            size_t length = strcmp(at, ".gz") == 0 ? 3 : get_marker_length(at);
            if (length == 0)
                continue;
            char buffer[PATH_MAX];
            const char *original = buffer;
            snprintf(buffer, sizeof buffer, "%.*s%s", (int)(at - path), path, at + length);
            if (bsearch((const void *)&original, (const void *)files.items, files.count,
                        sizeof *files.items, compare_paths))
                return fail_copy(err, original, path);
        }
    }
    return HR_OK;
}

/* ---- Splits ---- */

static const char *const split_words[] = {"train",      "training",   "trainval", "val",
                                          "valid",      "validation", "dev",      "eval",
                                          "evaluation", "test",       "testing"};

/* Returns a bit for each of split_words that `text` contains, with no letter on either side. */
static uint32_t get_split_mask(const char *text)
{
    uint32_t mask = 0;
    while (*text) {
        size_t length = 0;
        while (isalpha((unsigned char)text[length]))
            length++;
        int index = find_word((hr_texts){split_words, HR_COUNT(split_words)}, text, length);
        mask |= index < 0 ? 0 : 1U << index;
        text += HR_MAX(length, 1);
    }
    return mask;
}

hr_status check_single_split(hr_texts files, hr_error *err)
{
    /* Words in the prefix that all files share, such as a dataset's name, tell nothing. */
    const char *first = files.items[0], *last = files.items[files.count - 1];
    size_t prefix_length = 0;
    while (first[prefix_length] && first[prefix_length] == last[prefix_length])
        prefix_length++;
    while (prefix_length > 0 && isalpha((unsigned char)first[prefix_length - 1]))
        prefix_length--;

    const char *examples[HR_COUNT(split_words)] = {};
    uint32_t in_any = 0, in_all = UINT32_MAX;
    for (size_t i = 0; i < files.count; i++) {
        uint32_t mask = get_split_mask(files.items[i] + prefix_length);
        for (uint32_t added = mask & ~in_any; added; added &= added - 1)
            examples[__builtin_ctz(added)] = files.items[i];
        in_any |= mask;
        in_all &= mask ? mask : UINT32_MAX;
    }
    uint32_t splits = in_any & ~in_all;
    if (!(splits & (splits - 1)))
        return HR_OK;
    hr_error_set(err, "files: one pattern matches several splits:");
    for (size_t i = 0; i < HR_COUNT(split_words); i++)
        if (splits >> i & 1)
            hr_error_append(err, " %s (%s),", split_words[i], examples[i]);
    hr_error_append(err, " which would be mixed; give a pattern for one split, or a list of "
                         "patterns to read several on purpose");
    return HR_ERR_CONFIG;
}
