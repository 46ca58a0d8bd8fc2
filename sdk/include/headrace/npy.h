/* Parses the header of a NumPy array file: a magic string, a version, and a Python dict. These
 * helpers are not part of the ABI: they are compiled into the plugin. */
#ifndef HEADRACE_NPY_H
#define HEADRACE_NPY_H

#include <headrace/types.h>

#include <stdlib.h>

typedef struct hr_npy {
    hr_dtype dtype;     /* HR_ANY unless it is an integer, float or bool type */
    char type_name[33]; /* as in the header, such as "<i8" */
    hr_shape shape;
    bool is_big_endian, is_column_major;
    hr_bytes data; /* all that follows the header; the caller checks its size */
} hr_npy;

static inline bool hr_is_npy(hr_bytes content)
{
    return content.size >= 6 && memcmp(content.data, "\x93NUMPY", 6) == 0;
}

static inline const char *hr_npy_find_value(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static inline hr_dtype hr_npy_parse_dtype(const char *type_name)
{
    static const struct {
        const char *code;
        hr_dtype dtype;
    } types[] = {{"u1", HR_UINT8},   {"i1", HR_INT8},    {"u2", HR_UINT16},  {"i2", HR_INT16},
                 {"u4", HR_UINT32},  {"i4", HR_INT32},   {"u8", HR_UINT64},  {"i8", HR_INT64},
                 {"f2", HR_FLOAT16}, {"f4", HR_FLOAT32}, {"f8", HR_FLOAT64}, {"b1", HR_BOOL}};
    for (size_t i = 0; *type_name && i < HR_COUNT(types); i++)
        if (strcmp(type_name + 1, types[i].code) == 0)
            return types[i].dtype;
    return HR_ANY;
}

static inline bool hr_npy_parse_shape(const char *text, hr_shape *shape)
{
    if (*text++ != '(')
        return false;
    for (char *end; *text != ')'; text = end + strspn(end, "L, ")) {
        int64_t size = strtoll(text, &end, 10);
        if (end == text || size < 0 || shape->rank == HR_MAX_RANK)
            return false;
        shape->dims[shape->rank++] = size;
    }
    return hr_shape_count(shape) >= 0;
}

/* Fails with HR_ERR_DATA if `content` has no valid header. */
static inline hr_status hr_npy_parse(hr_bytes content, hr_npy *array, hr_error *err)
{
    memset(array, 0, sizeof *array);
    if (!hr_is_npy(content))
        return hr_fail(err, HR_ERR_DATA, "is not a NumPy array file");
    const size_t header_offset = content.size > 6 && content.data[6] == 1 ? 10 : 12;
    uint32_t header_size = 0;
    if (content.size >= header_offset)
        memcpy(&header_size, content.data + 8, header_offset - 8);
    if (content.size < header_offset + header_size)
        return hr_fail(err, HR_ERR_DATA, "the array's header is truncated");
    char header[1025] = "";
    memcpy(header, content.data + header_offset, HR_MIN(header_size, sizeof header - 1));
    array->data.data = content.data + header_offset + header_size;
    array->data.size = content.size - header_offset - header_size;

    const char *type = hr_npy_find_value(header, "descr");
    const char *order = hr_npy_find_value(header, "fortran_order");
    memcpy(array->type_name, type, HR_MIN(strcspn(type, "'\""), sizeof array->type_name - 1));
    array->dtype = hr_npy_parse_dtype(array->type_name);
    array->is_big_endian = *type == '>';
    array->is_column_major = *order == 'T';
    if (!hr_npy_parse_shape(hr_npy_find_value(header, "shape"), &array->shape) ||
        (*order != 'T' && *order != 'F'))
        return hr_fail(err, HR_ERR_DATA, "the array's header is invalid, or has more than %d axes",
                       HR_MAX_RANK);
    return HR_OK;
}

#endif
