#include "npy.h"

#include <headrace/command.h>
#include <headrace/numbers.h>

#include <limits.h>
#include <stdlib.h>

/* The format requires `HEADER_SIZE` to be a multiple of 64. This value fits any shape. */
constexpr size_t HEADER_SIZE = 256;
constexpr size_t PREAMBLE_SIZE = 10;

/* Puts the header in chunks[0], and writes all chunks. */
static hr_status write_npy(const char *stem, const char *suffix, char kind, size_t item_size,
                           const hr_shape *shape, hr_bytes *chunks, size_t count, hr_error *err)
{
    char header[HEADER_SIZE] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0};
    header[8] = (char)(HEADER_SIZE - PREAMBLE_SIZE);
    hr_shape_text list = hr_shape_format(shape);
    int used = snprintf(header + PREAMBLE_SIZE, HEADER_SIZE - PREAMBLE_SIZE,
                        "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (%.*s,)}",
                        __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? '<' : '>', kind, item_size,
                        (int)strlen(list.text) - 2, list.text + 1);
    memset(header + PREAMBLE_SIZE + used, ' ', HEADER_SIZE - PREAMBLE_SIZE - used);
    header[HEADER_SIZE - 1] = '\n';
    chunks[0] = (hr_bytes){(const uint8_t *)header, HEADER_SIZE};

    char path[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s%s.npy", stem, suffix);
    hr_status status = hr_write_file(path, chunks, count, err);
    chunks[0] = (hr_bytes){};
    return status;
}

static hr_status write_numbers(const char *stem, const char *suffix, hr_dtype dtype,
                               const hr_shape *shape, const void *data, hr_error *err)
{
    size_t item_size = hr_dtype_size(dtype);
    hr_bytes chunks[] = {{0}, {data, (size_t)hr_shape_count(shape) * item_size}};
    char kind = hr_dtype_name(dtype)[0]; /* NumPy's letters are the initials: u, i, f and b */
    return write_npy(stem, suffix, kind, item_size, shape, chunks, HR_COUNT(chunks), err);
}

static hr_status write_bfloat16(const char *stem, const hr_array *array, hr_error *err)
{
    int64_t count = hr_shape_count(&array->shape);
    float *floats = calloc((size_t)HR_MAX(count, 1), sizeof *floats);
    HR_NEED(floats, err);
    for (int64_t i = 0; i < count; i++)
        floats[i] = (float)hr_number_at(HR_BFLOAT16, array->data, i);
    hr_status status = write_numbers(stem, "", HR_FLOAT32, &array->shape, floats, err);
    free(floats);
    return status;
}

static hr_status write_strings(const char *stem, const hr_array *array, hr_error *err)
{
    const hr_bytes *strings = array->data;
    size_t count = (size_t)hr_shape_count(&array->shape), max_size = 1;
    for (size_t i = 0; i < count; i++)
        max_size = HR_MAX(max_size, strings[i].size);

    int64_t *sizes = calloc(count + 1, sizeof *sizes);
    hr_bytes *chunks = calloc(2 * count + 1, sizeof *chunks);
    uint8_t *zeros = calloc(max_size, 1);
    hr_status status = HR_OK;
    if (!sizes || !chunks || !zeros)
        status = hr_fail(err, HR_ERR_MEMORY, "out of memory");
    for (size_t i = 0; i < count && status == HR_OK; i++) {
        sizes[i] = (int64_t)strings[i].size;
        chunks[2 * i + 1] = strings[i];
        chunks[2 * i + 2] = (hr_bytes){zeros, max_size - strings[i].size};
    }
    if (status == HR_OK)
        status = write_npy(stem, "", 'S', max_size, &array->shape, chunks, 2 * count + 1, err);
    if (status == HR_OK)
        status = write_numbers(stem, "+sizes", HR_INT64, &array->shape, sizes, err);
    free(zeros);
    free(chunks);
    free(sizes);
    return status;
}

/* Takes the array out of the batch, and writes a copy, since it may be in a device's memory. */
static hr_status write_numeric_array(const char *stem, hr_batch *batch, size_t index, hr_error *err)
{
    hr_array array = batch->arrays[index];
    hr_dtype dtype = array.field->dtype;
    HR_NEED(array.data = malloc(hr_value_size(&(hr_value){dtype, array.shape}) + 1), err);
    hr_buffer *buffer = hr_batch_take(batch, index);
    hr_status status = hr_buffer_copy_to_host(buffer, array.data, err);
    hr_buffer_release(buffer);
    if (status == HR_OK)
        status = dtype == HR_BFLOAT16
                     ? write_bfloat16(stem, &array, err)
                     : write_numbers(stem, "", dtype, &array.shape, array.data, err);
    free(array.data);
    return status;
}

hr_status npy_write_batch(const char *directory, int64_t batch_index, hr_batch *batch,
                          hr_error *err)
{
    for (size_t i = 0; i < batch->array_count; i++) {
        const hr_array *array = &batch->arrays[i];
        char stem[PATH_MAX];
        if (snprintf(stem, sizeof stem, "%s/%05" PRId64 "-%s", directory, batch_index,
                     hr_file_name_of(array->field->name).text) >= PATH_MAX)
            return hr_fail(err, HR_ERR_IO, "%s: the path is too long", directory);
        HR_PASS(array->field->dtype == HR_BYTES ? write_strings(stem, array, err)
                                                : write_numeric_array(stem, batch, i, err));
    }
    return HR_OK;
}
