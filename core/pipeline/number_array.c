#include "pipeline/number_array.h"

#include "base/text.h"
#include "io/file.h"

#include <headrace/npy.h>

static const memory_file *find_memory_file(const hr_config *config, const char *name)
{
    for (size_t i = 0; i < config->memory_files.count; i++)
        if (strcmp(config->memory_files.items[i].name, name) == 0)
            return &config->memory_files.items[i];
    return nullptr;
}

bool is_number_array(const hr_config *config, const hr_node *node)
{
    return node->kind != HR_NODE_TEXT || find_memory_file(config, node->text) ||
           text_ends_with(node->text, ".npy") || text_ends_with(node->text, ".txt") ||
           text_ends_with(node->text, ".csv") || text_ends_with(node->text, ".json");
}

static hr_status parse_npy(arena *a, hr_bytes content, number_array *array, hr_error *err)
{
    hr_npy npy;
    if (hr_npy_parse(content, &npy, err) != HR_OK)
        return HR_ERR_CONFIG;
    *array = (number_array){npy.dtype, npy.data.data, hr_shape_count(&npy.shape)};
    int long_axis_count = 0;
    for (int32_t axis = 0; axis < npy.shape.rank; axis++)
        long_axis_count += npy.shape.dims[axis] != 1;
    if (npy.dtype == HR_ANY || npy.is_big_endian || long_axis_count > 1)
        return hr_fail(err, HR_ERR_CONFIG,
                       "expected a one-dimensional array of little-endian numbers, not '%s' %s",
                       npy.type_name, hr_shape_format(&npy.shape).text);
    const size_t size = npy.data.size, width = hr_dtype_size(array->dtype);
    if (size % width != 0 || size / width != (uint64_t)array->count)
        return hr_fail(err, HR_ERR_CONFIG,
                       "the .npy header declares %" PRId64 " values, but %zu bytes follow it",
                       array->count, size);
    if ((uintptr_t)array->data % width != 0)
        HR_NEED(array->data = arena_copy(a, array->data, size), err);
    return HR_OK;
}

/* ---- Text: one number a line, or a list in brackets ---- */

/* Removes spaces, quotes and the separators of empty spreadsheet columns, in place. */
static char *trim_number(char *text)
{
    static const char padding[] = " \t\r\n\"',;";
    text += strspn(text, " \t\r\n\"'");
    for (char *end = text + strlen(text); end > text && strchr(padding, end[-1]);)
        *--end = 0;
    return text;
}

static hr_status parse_text(arena *a, hr_bytes content, number_array *array, hr_error *err)
{
    if (memchr(content.data, 0, content.size))
        return hr_fail(err, HR_ERR_CONFIG,
                       "is neither a .npy file nor UTF-8 text; save it as one of those");
    char *rest = arena_strndup(a, content.data, content.size);
    HR_NEED(rest, err);
    if (strncmp(rest, "\xef\xbb\xbf", 3) == 0)
        rest += 3;
    char *opening = rest + strspn(rest, " \t\r\n"), *closing = strrchr(rest, ']');
    const bool is_list = *opening == '[' && closing && !*trim_number(closing + 1);
    if (is_list)
        *opening = *closing = ' ';
    const char *separator = is_list ? "," : strchr(rest, '\n') ? "\n" : "\r";
    size_t capacity = 1;
    for (const char *c = rest; *c; c++)
        capacity += *c == *separator;
    double *numbers = ARENA_NEW(a, double, capacity);
    HR_NEED(numbers, err);
    *array = (number_array){HR_FLOAT64, numbers};
    for (int64_t line = 1; rest; line++) {
        const char *text = trim_number(strsep(&rest, separator));
        if (*text && *text != '#' && !text_to_float64(text, &numbers[array->count++]))
            return hr_fail(err, HR_ERR_CONFIG,
                           "%s %" PRId64 ": \"%.60s\" is not a number; expected one number a line, "
                           "with a decimal point and no header",
                           is_list ? "item" : "line", line, text);
    }
    return HR_OK;
}

static hr_status parse_list(arena *a, const hr_node *list, number_array *array, hr_error *err)
{
    double *numbers = ARENA_NEW(a, double, list->count);
    HR_NEED(numbers, err);
    for (size_t i = 0; i < list->count; i++) {
        const char *text = list->items[i].text;
        if (!text || !text_to_float64(text, &numbers[i]))
            return hr_fail(err, HR_ERR_CONFIG, "item %zu, \"%.60s\", is not a number", i,
                           text ? text : "");
    }
    *array = (number_array){HR_FLOAT64, numbers, (int64_t)list->count};
    return HR_OK;
}

static hr_status parse_file(arena *a, hr_bytes content, number_array *array, hr_error *err)
{
    return (hr_is_npy(content) ? parse_npy : parse_text)(a, content, array, err);
}

static hr_status read_node(context *c, arena *a, const hr_node *node, number_array *array,
                           hr_error *err)
{
    if (node->kind == HR_NODE_LIST)
        return parse_list(a, node, array, err);
    if (node->kind != HR_NODE_TEXT)
        return hr_fail(err, HR_ERR_CONFIG, "expected a list of numbers or a file, not a map");
    const memory_file *in_memory = find_memory_file(c->config, node->text);
    if (in_memory)
        return parse_file(a, in_memory->content, array, err);
    const char *path = resolve_path(&c->arena, node);
    HR_NEED(path, err);
    hr_bytes content;
    HR_PASS(file_read_contents(&c->storage, a, path, &content, err));
    HR_TRY(parse_file(a, content, array, err), err, "%.*s", (int)strcspn(path, "?"), path);
    return HR_OK;
}

hr_status read_number_array(context *c, arena *a, const hr_node *node, const char *setting,
                            number_array *array, hr_error *err)
{
    HR_TRY(read_node(c, a, node, array, err), err, "%s", setting);
    return HR_OK;
}
