/* YAML text to a tree of nodes, through libyaml's events so that depth and aliases are bounded. */
#include "base/system.h"
#include "base/text.h"
#include "config/node.h"

#include <stdlib.h>
#include <yaml.h>

/* A config cannot set the limits under which it is read, so the environment does. */
#define SIZE_VARIABLE "HEADRACE_MAX_CONFIG_SIZE"
#define DEPTH_VARIABLE "HEADRACE_MAX_CONFIG_DEPTH"
constexpr int64_t DEFAULT_SIZE = 16 << 20;
constexpr int64_t MIN_SIZE = 1 << 16;
constexpr int64_t MAX_SIZE = 1 << 30;
constexpr int64_t DEFAULT_DEPTH = 32;
constexpr int64_t MIN_DEPTH = 8;
constexpr int64_t MAX_DEPTH = 256;
constexpr size_t BYTES_PER_NODE = 16;
constexpr size_t BYTES_PER_ANCHOR = 16 << 10;

static hr_status read_limit(const char *variable, int64_t default_value, int64_t min, int64_t max,
                            int64_t *limit, hr_error *err)
{
    const char *text = getenv(variable);
    *limit = default_value;
    if (!text || !*text || (text_to_int(text, limit) && *limit >= min && *limit <= max))
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG,
                   "%s: must be a number from %" PRId64 " to %" PRId64 ", not \"%s\"", variable,
                   min, max, text);
}

static hr_status read_size_limit(int64_t *limit, hr_error *err)
{
    return read_limit(SIZE_VARIABLE, DEFAULT_SIZE, MIN_SIZE, MAX_SIZE, limit, err);
}

typedef struct anchor {
    const char *name;
    hr_node node;
    size_t node_count; /* after expanding the aliases in `node` */
} anchor;

typedef struct reader {
    yaml_parser_t parser;
    yaml_event_t event;
    arena *arena;
    const char *origin;
    hr_bytes text;
    LIST(anchor) anchors;
    size_t node_count;
    int64_t max_size, max_depth;
} reader;

static hr_node make_node(const reader *r, yaml_mark_t mark)
{
    return (hr_node){.line = (int32_t)mark.line + 1, .origin = r->origin};
}

/* U+00A0, which is common in text that is copied from a web page. */
#define NO_BREAK_SPACE "\xc2\xa0"
#define NO_BREAK_HINT "a no-break space (U+00A0) is not a YAML separator; use an ASCII space"

static const char *get_syntax_hint(const reader *r)
{
    const yaml_parser_t *parser = &r->parser;
    const char *context = parser->context ? parser->context : "";
    if (memmem(r->text.data, r->text.size, ":" NO_BREAK_SPACE, 3) ||
        memmem(r->text.data, r->text.size, "\n" NO_BREAK_SPACE, 3))
        return " (" NO_BREAK_HINT ")";
    if (memmem(r->text.data, r->text.size, "```", 3))
        return " (remove the Markdown code fences, ```)";
    if (strstr(context, "alias"))
        return " (a value that starts with * needs quotes)";
    if (strstr(context, "flow"))
        return " (close each bracket; inside [ ] or { }, text with brackets needs quotes)";
    if (strstr(parser->problem, "tab") || strstr(parser->problem, "cannot start any token"))
        return " (indent with spaces, not tabs; text that starts with @ or % needs quotes)";
    if (strstr(parser->problem, "escape") || strstr(parser->problem, "hexdecimal"))
        return " (text with backslashes needs 'single' quotes)";
    return "";
}

static hr_status read_event(reader *r, hr_error *err)
{
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event))
        return HR_OK;
    HR_NEED(r->parser.problem, err);
    if (r->parser.error == YAML_READER_ERROR)
        return hr_fail(err, HR_ERR_CONFIG, "%s: byte %zu: %s (save it as UTF-8 text)",
                       r->origin ? r->origin : "config", r->parser.problem_offset,
                       r->parser.problem);
    hr_node location = make_node(r, r->parser.problem_mark);
    return node_fail(&location, err, "not valid YAML: %s%s", r->parser.problem, get_syntax_hint(r));
}

static hr_status read_scalar(reader *r, hr_node *node, hr_error *err)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL"};
    const char *text = (const char *)r->event.data.scalar.value;
    if (strlen(text) != r->event.data.scalar.length)
        return node_fail(node, err, "text cannot hold a zero byte");
    if (r->event.data.scalar.plain_implicit &&
        (strncmp(text, NO_BREAK_SPACE, 2) == 0 || strstr(text, ":" NO_BREAK_SPACE)))
        return node_fail(node, err, NO_BREAK_HINT);
    node->kind = HR_NODE_TEXT;
    for (size_t i = 0; i < HR_COUNT(nulls); i++)
        if (r->event.data.scalar.plain_implicit && strcmp(text, nulls[i]) == 0)
            node->kind = HR_NODE_NULL;
    HR_NEED(node->text = arena_strdup(r->arena, text), err);
    return HR_OK;
}

static hr_status read_alias(reader *r, hr_node *node, hr_error *err)
{
    const char *name = (const char *)r->event.data.alias.anchor;
    for (size_t i = r->anchors.count; i-- > 0;)
        if (strcmp(r->anchors.items[i].name, name) == 0) {
            *node = r->anchors.items[i].node;
            r->node_count += r->anchors.items[i].node_count;
            return HR_OK;
        }
    return node_fail(node, err, "no such anchor (a value that starts with * needs quotes)");
}

typedef LIST(hr_node) node_list;

/* For pointers into one array: orders them by key, and then by index. */
static int compare_keys(const void *a, const void *b)
{
    const hr_node *left = *(const hr_node *const *)a, *right = *(const hr_node *const *)b;
    int order = strcmp(left->key, right->key);
    return order ? order : (left > right) - (left < right);
}

/* Sets the key of each entry that repeats an earlier entry's key to null. A repeat among the first
 * `explicit_count` entries is an error. */
static hr_status clear_repeated_keys(arena *a, node_list entries, size_t explicit_count,
                                     hr_error *err)
{
    hr_node **sorted = ARENA_NEW(a, hr_node *, entries.count);
    HR_NEED(sorted, err);
    for (size_t i = 0; i < entries.count; i++)
        sorted[i] = &entries.items[i];
    qsort((void *)sorted, entries.count, sizeof *sorted, compare_keys);
    for (size_t i = 1, first = 0; i < entries.count; i++) {
        if (strcmp(sorted[first]->key, sorted[i]->key) != 0)
            first = i;
        else if (sorted[i] < entries.items + explicit_count)
            return node_fail(sorted[i], err, "\"%s\" is given twice (also on line %d)",
                             sorted[i]->key, sorted[first]->line);
        else
            sorted[i]->key = nullptr;
    }
    return HR_OK;
}

/* Completes a map from its explicit `entries` and the value of its merge key, which may be null.
 * Explicit entries override merged ones, and an earlier merged map overrides a later one. */
static hr_status finish_map(arena *a, node_list entries, const hr_node *merge, hr_node *map,
                            hr_error *err)
{
    const size_t explicit_count = entries.count;
    const bool is_list = merge && merge->kind == HR_NODE_LIST;
    for (size_t i = 0; merge && i < (is_list ? merge->count : 1); i++) {
        const hr_node *source = is_list ? &merge->items[i] : merge;
        if (source->kind != HR_NODE_MAP)
            return node_fail(merge, err, "<<: must be a map or a list of maps, as in <<: *name");
        for (size_t k = 0; k < source->count; k++)
            LIST_PUSH(a, entries, source->items[k], err);
    }
    HR_PASS(clear_repeated_keys(a, entries, explicit_count, err));
    node_list result = merge ? (node_list){} : entries;
    for (size_t i = 0; merge && i < entries.count; i++) {
        const hr_node *entry =
            &entries.items[(explicit_count + i) % entries.count]; /* merged first */
        if (entry->key)
            LIST_PUSH(a, result, *entry, err);
    }
    map->kind = HR_NODE_MAP;
    map->items = result.items;
    map->count = result.count;
    return HR_OK;
}

static hr_status read_node(reader *r, int depth, hr_node *node, hr_error *err);

static bool is_merge_key(const yaml_event_t *event)
{
    return event->type == YAML_SCALAR_EVENT && event->data.scalar.plain_implicit &&
           strcmp((const char *)event->data.scalar.value, "<<") == 0;
}

static hr_status read_map(reader *r, int depth, hr_node *node, hr_error *err)
{
    node_list entries = {};
    hr_node merge = {};
    HR_PASS(read_event(r, err));
    while (r->event.type != YAML_MAPPING_END_EVENT) {
        const bool is_merge = is_merge_key(&r->event);
        hr_node key, value;
        HR_PASS(read_node(r, depth + 1, &key, err));
        if (!key.text)
            return node_fail(&key, err, "a key must be text");
        if (is_merge && merge.key)
            return node_fail(&key, err, "<< is given twice; merge several maps as <<: [*a, *b]");
        HR_PASS(read_node(r, depth + 1, &value, err));
        value.key = key.text;
        value.line = key.line;
        if (is_merge)
            merge = value;
        else
            LIST_PUSH(r->arena, entries, value, err);
    }
    return finish_map(r->arena, entries, merge.key ? &merge : nullptr, node, err);
}

static hr_status read_sequence(reader *r, int depth, hr_node *node, hr_error *err)
{
    node_list items = {};
    HR_PASS(read_event(r, err));
    while (r->event.type != YAML_SEQUENCE_END_EVENT) {
        hr_node item;
        HR_PASS(read_node(r, depth + 1, &item, err));
        LIST_PUSH(r->arena, items, item, err);
    }
    node->kind = HR_NODE_LIST;
    node->items = items.items;
    node->count = items.count;
    return HR_OK;
}

static const char *get_anchor_name(const yaml_event_t *event)
{
    switch (event->type) {
    case YAML_SCALAR_EVENT: return (const char *)event->data.scalar.anchor;
    case YAML_SEQUENCE_START_EVENT: return (const char *)event->data.sequence_start.anchor;
    case YAML_MAPPING_START_EVENT: return (const char *)event->data.mapping_start.anchor;
    default: return nullptr;
    }
}

static int get_depth(const hr_node *node)
{
    int max_child_depth = 0;
    for (size_t i = 0; i < node->count; i++) {
        int depth = 1 + get_depth(&node->items[i]);
        max_child_depth = HR_MAX(max_child_depth, depth);
    }
    return max_child_depth;
}

/* Reads the node that starts at the current event, and moves past it. */
static hr_status read_node(reader *r, int depth, hr_node *node, hr_error *err)
{
    *node = make_node(r, r->event.start_mark);
    size_t previous_node_count = r->node_count++;
    const char *name = get_anchor_name(&r->event);
    if (name)
        HR_NEED(name = arena_strdup(r->arena, name), err);

    if (r->event.type == YAML_ALIAS_EVENT) {
        HR_PASS(read_alias(r, node, err));
        depth += get_depth(node);
    } else if (r->event.type == YAML_SCALAR_EVENT) {
        HR_PASS(read_scalar(r, node, err));
    } else if (depth <= r->max_depth) {
        HR_PASS((r->event.type == YAML_MAPPING_START_EVENT ? read_map : read_sequence)(r, depth,
                                                                                       node, err));
    }
    if (depth > r->max_depth)
        return node_fail(node, err,
                         "nested deeper than the limit of %" PRId64 " (" DEPTH_VARIABLE ")",
                         r->max_depth);
    size_t max_node_count = (size_t)r->max_size / BYTES_PER_NODE;
    size_t max_anchor_count = (size_t)r->max_size / BYTES_PER_ANCHOR;
    if (r->node_count > max_node_count || r->anchors.count > max_anchor_count)
        return node_fail(
            node, err,
            "more than the limit of %zu values or %zu anchors (both grow with " SIZE_VARIABLE ")",
            max_node_count, max_anchor_count);
    if (name)
        LIST_PUSH(r->arena, r->anchors,
                  ((anchor){name, *node, r->node_count - previous_node_count}), err);
    return read_event(r, err);
}

static hr_status read_stream(reader *r, hr_node *root, hr_error *err)
{
    HR_PASS(read_event(r, err));
    HR_PASS(read_event(r, err));
    while (r->event.type == YAML_DOCUMENT_START_EVENT) {
        hr_node document;
        HR_PASS(read_event(r, err));
        HR_PASS(read_node(r, 0, &document, err));
        if (document.kind != HR_NODE_NULL && root->kind != HR_NODE_NULL)
            return node_fail(&document, err, "a second document; a config has only one");
        if (document.kind != HR_NODE_NULL)
            *root = document;
        HR_PASS(read_event(r, err));
    }
    return HR_OK;
}

hr_status node_parse(arena *a, const char *yaml, size_t size, const char *origin,
                     const hr_node **root, hr_error *err)
{
    reader r = {.arena = a, .origin = origin, .text = {(const uint8_t *)yaml, size}};
    HR_PASS(read_size_limit(&r.max_size, err));
    HR_PASS(read_limit(DEPTH_VARIABLE, DEFAULT_DEPTH, MIN_DEPTH, MAX_DEPTH, &r.max_depth, err));
    if (size > (size_t)r.max_size)
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: larger than the limit of %" PRId64 " bytes (" SIZE_VARIABLE ")",
                       origin ? origin : "config", r.max_size);
    hr_node *node = ARENA_NEW(a, hr_node, 1);
    HR_NEED(node && yaml_parser_initialize(&r.parser), err);
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)yaml, size);
    hr_status status = read_stream(&r, node, err);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    *root = node;
    return status;
}

static hr_status parse_file(arena *a, FILE *file, const char *path, const hr_node **root,
                            hr_error *err)
{
    int64_t limit;
    HR_PASS(read_size_limit(&limit, err));
    char *text = malloc((size_t)limit + 1); /* pages that are never written use no memory */
    HR_NEED(text, err);
    size_t size = fread(text, 1, (size_t)limit + 1, file);
    hr_status status =
        ferror(file) ? fail_errno(err, path) : node_parse(a, text, size, path, root, err);
    free(text);
    return status;
}

hr_status node_load(arena *a, const char *path, const hr_node **root, hr_error *err)
{
    HR_NEED(path = arena_strdup(a, path), err);
    FILE *file = fopen(path, "re");
    if (!file)
        return fail_errno(err, path);
    hr_status status = parse_file(a, file, path, root, err);
    fclose(file);
    if (status == HR_OK && (*root)->kind != HR_NODE_MAP)
        return hr_fail(err, HR_ERR_CONFIG, "%s: holds no settings, such as \"mode: train\"", path);
    return status;
}
