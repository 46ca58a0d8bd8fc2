/* Parses the subset of the protocol buffer text format that label maps use. */
#include "label_map.h"

#include <headrace/text.h>

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

typedef struct {
    const char *cursor;
    int line;
    char *buffer; /* where the next token's text is copied */
} tokenizer;

typedef struct {
    char kind; /* WORD, STRING, a punctuation mark, or 0 at the end */
    const char *text;
} token;

enum { WORD = 'w', STRING = 's' };

/* Colons, commas and semicolons are optional in the format, so they count as space. */
static void skip_space(tokenizer *scanner)
{
    while (*scanner->cursor &&
           (isspace((unsigned char)*scanner->cursor) || strchr("#:,;", *scanner->cursor))) {
        scanner->line += *scanner->cursor == '\n';
        scanner->cursor += *scanner->cursor == '#' ? strcspn(scanner->cursor, "\r\n") : 1;
    }
}

static char read_escape(tokenizer *scanner)
{
    static const char letters[] = "abfnrtv", characters[] = "\a\b\f\n\r\t\v";
    bool is_hex = *scanner->cursor == 'x';
    size_t digits =
        strspn(scanner->cursor + is_hex, is_hex ? "0123456789abcdefABCDEF" : "01234567");
    if (digits == 0) {
        const char *letter = strchr(letters, *scanner->cursor++);
        return (char)(letter ? characters[letter - letters] : scanner->cursor[-1]);
    }
    char number[4] = "";
    digits = HR_MIN(digits, is_hex ? 2u : 3u);
    memcpy(number, scanner->cursor + is_hex, digits);
    scanner->cursor += is_hex + digits;
    return (char)strtol(number, nullptr, is_hex ? 16 : 8);
}

static hr_status read_token(tokenizer *scanner, token *t, hr_error *err)
{
    skip_space(scanner);
    *t = (token){*scanner->cursor, scanner->buffer};
    size_t word = strcspn(scanner->cursor, " \t\r\n\v\f#:,;{}<>[]'\"");
    if (word > 0) {
        t->kind = WORD;
        scanner->buffer = mempcpy(scanner->buffer, scanner->cursor, word);
        scanner->cursor += word;
    } else if (*scanner->cursor != '"' && *scanner->cursor != '\'') {
        scanner->cursor += *scanner->cursor != 0;
        return HR_OK;
    }
    for (; word == 0 && (*scanner->cursor == '"' || *scanner->cursor == '\'');
         skip_space(scanner)) {
        t->kind = STRING;
        for (char quote = *scanner->cursor++, c; (c = *scanner->cursor++) != quote;) {
            if (!c || c == '\n' || (c == '\\' && !*scanner->cursor))
                return hr_fail(err, HR_ERR_CONFIG, "a name lacks its closing quote");
            *scanner->buffer++ = (char)(c == '\\' ? read_escape(scanner) : c);
        }
    }
    *scanner->buffer++ = 0;
    return HR_OK;
}

static int get_depth_change(token t)
{
    return !t.kind ? 0 : strchr("{<[", t.kind) ? 1 : strchr("}>]", t.kind) ? -1 : 0;
}

typedef struct {
    int64_t id;
    const char *name, *display_name;
} label_item;

static hr_status read_member(const char *key, token value, label_item *item, hr_error *err)
{
    if (strcmp(key, "id") == 0) {
        char *end;
        errno = 0;
        item->id = value.kind == WORD ? strtoll(value.text, &end, 10) : -1;
        if (item->id < 0 || errno || *end)
            return hr_fail(err, HR_ERR_CONFIG, "an id is a non-negative integer, with no quotes");
    } else if (strcmp(key, "name") == 0 || strcmp(key, "display_name") == 0) {
        if (value.kind != STRING)
            return hr_fail(err, HR_ERR_CONFIG, "a name needs straight quotes around it");
        *(key[0] == 'n' ? &item->name : &item->display_name) = value.text;
    }
    return HR_OK;
}

static hr_status read_item(tokenizer *scanner, label_item *item, hr_error *err)
{
    *item = (label_item){.id = -1};
    for (;;) {
        token key, value;
        HR_PASS(read_token(scanner, &key, err));
        if (get_depth_change(key) < 0)
            return item->id >= 0 && (item->name || item->display_name)
                       ? HR_OK
                       : hr_fail(err, HR_ERR_CONFIG, "an item needs an id and a name");
        if (key.kind != WORD || strcmp(key.text, "item") == 0)
            return hr_fail(err, HR_ERR_CONFIG, "an item lacks its closing }");
        HR_PASS(read_token(scanner, &value, err));
        HR_PASS(read_member(key.text, value, item, err));
        for (int depth = get_depth_change(value); depth > 0 && value.kind;
             depth += get_depth_change(value))
            HR_PASS(read_token(scanner, &value, err));
    }
}

static hr_status read_items(tokenizer *scanner, const char **names, int64_t *ids, size_t *count,
                            hr_error *err)
{
    for (;;) {
        token key, opening;
        HR_PASS(read_token(scanner, &key, err));
        if (!key.kind && *count > 0)
            return HR_OK;
        HR_PASS(read_token(scanner, &opening, err));
        if (key.kind != WORD || strcmp(key.text, "item") != 0 || get_depth_change(opening) <= 0)
            return hr_fail(err, HR_ERR_CONFIG, "expected item { id: 1 name: \"cat\" }");
        label_item item;
        HR_PASS(read_item(scanner, &item, err));
        const char *item_names[] = {item.name, item.display_name};
        for (size_t i = 0; i < HR_COUNT(item_names); i++)
            if (item_names[i]) {
                names[*count] = item_names[i];
                ids[(*count)++] = item.id;
            }
    }
}

/* Sets `path` to the first `length` bytes of `prefix`, `separator` and LABEL_MAP, if it is still
 * nullptr and that file exists. */
static hr_status try_candidate(hr_recipe *recipe, const char *prefix, ptrdiff_t length,
                               const char *separator, const char **path, hr_error *err)
{
    if (*path)
        return HR_OK;
    hr_texts found;
    const char *candidate =
        recipe->format(recipe, "%.*s%s" LABEL_MAP, (int)length, prefix, separator);
    HR_NEED(candidate, err);
    HR_PASS(recipe->glob(recipe, candidate, &found, err));
    *path = found.count ? found.items[0] : nullptr;
    return HR_OK;
}

/* For data/pets.tfrecord-00000-of-00004, tries data/pets.tfrecord.label_map.pbtxt, then
 * data/label_map.pbtxt, then Roboflow's data/pets_label_map.pbtxt. */
static hr_status find_beside_records(hr_recipe *recipe, const char **path, hr_error *err)
{
    const hr_record *record;
    HR_PASS(recipe->peek(recipe, &record, err));
    if (!record)
        return HR_OK;
    const char *file = record->file, *slash = strrchr(file, '/'), *name = slash ? slash + 1 : file;
    const char *stem_end = strstr(name, "-of-");
    stem_end = stem_end ? memrchr(name, '-', (size_t)(stem_end - name)) : nullptr;
    stem_end = stem_end ? stem_end : name + strlen(name);
    HR_PASS(try_candidate(recipe, file, stem_end - file, ".", path, err));
    HR_PASS(try_candidate(recipe, file, name - file, "", path, err));
    for (; stem_end; stem_end = memrchr(name, '.', (size_t)(stem_end - name)))
        HR_PASS(try_candidate(recipe, file, stem_end - file, "_", path, err));
    return HR_OK;
}

hr_status read_label_map(hr_recipe *recipe, const char *path, label_map *map, hr_error *err)
{
    *map = (label_map){};
    if (!path)
        HR_PASS(find_beside_records(recipe, &path, err));
    if (!path)
        return HR_OK;
    hr_bytes content;
    HR_PASS(recipe->read_file(recipe, path, &content, err));
    HR_PASS(hr_require_text(path, &content, err));
    size_t max_count = content.size / strlen("name''") + 1, count = 0;
    tokenizer scanner = {(const char *)content.data, 1,
                         recipe->alloc(recipe, 2 * content.size + 1)};
    const char **names = recipe->alloc(recipe, max_count * sizeof *names);
    int64_t *ids = recipe->alloc(recipe, max_count * sizeof *ids);
    HR_NEED(scanner.buffer && names && ids, err);
    HR_TRY(read_items(&scanner, names, ids, &count, err), err, "%s: line %d", path, scanner.line);
    *map = (label_map){{names, count}, {ids, count}};
    return HR_OK;
}

hr_status get_class_names(hr_recipe *recipe, const label_map *map, int64_t shift, hr_texts *names,
                          hr_error *err)
{
    int64_t count = 0;
    *names = (hr_texts){};
    for (size_t i = 0; i < map->ids.count; i++) {
        if (map->ids.items[i] > MAX_CLASS_ID)
            return HR_OK;
        count = HR_MAX(count, map->ids.items[i] + shift + 1);
    }
    const char **lines = recipe->alloc(recipe, (size_t)(count + 1) * sizeof *lines);
    HR_NEED(lines, err);
    for (int64_t label = 0; label < count; label++)
        lines[label] = "";
    for (size_t i = 0; i < map->ids.count;
         i++) { /* a display name follows its name, and so replaces it */
        const char *name = map->names.items[i];
        if (map->ids.items[i] + shift >= 0)
            HR_NEED(lines[map->ids.items[i] + shift] =
                        recipe->format(recipe, "%.*s", (int)strcspn(name, "\n"), name),
                    err);
    }
    *names = (hr_texts){lines, (size_t)count};
    return HR_OK;
}

char *format_label_map_item(char *out, int64_t id, const char *name)
{
    out += snprintf(out, 44, "item {\n  id: %" PRId64 "\n  name: \"", id);
    for (const unsigned char *c = (const unsigned char *)name; *c; c++)
        out += snprintf(out, 5, *c < ' ' ? "\\%03o" : *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    return stpcpy(out, "\"\n}\n");
}
