#include "encodings.h"

#include <headrace/numbers.h>

#include <math.h>

static hr_status check_decoded(const byte_cursor *cursor, const char *subject, hr_error *err)
{
    return cursor->has_failed
               ? hr_fail(err, HR_ERR_DATA, "corrupt: the %s of a page are invalid", subject)
               : HR_OK;
}

/* Returns value number `index` of `width` bits, at most 64. The value lies within `packed`. */
static inline uint64_t unpack_bits(hr_bytes packed, size_t index, size_t width)
{
    size_t offset = index * width / 8, shift = index * width % 8;
    uint64_t bits = 0;
    if (packed.size - offset >= sizeof bits)
        memcpy(&bits, packed.data + offset, sizeof bits);
    else
        memcpy(&bits, packed.data + offset, packed.size - offset);
    bits >>= shift;
    if (shift > 0 && shift + width > 64)
        bits |= (uint64_t)packed.data[offset + sizeof bits] << (64 - shift);
    return width < 64 ? bits & ((UINT64_C(1) << width) - 1) : bits;
}

/* ---- The hybrid of run-length encoding and bit packing ---- */

typedef struct hybrid_run {
    size_t length;
    bool is_packed;
    hr_bytes packed;
    uint64_t value; /* unless it is packed */
} hybrid_run;

/* Returns at most `max_length` values. After a failure it returns none. */
[[gnu::always_inline]] static inline hybrid_run read_run(byte_cursor *cursor, size_t width,
                                                         size_t max_length)
{
    uint64_t header = read_varint(cursor);
    hybrid_run run = {HR_MIN(header >> 1, max_length), header & 1};
    if (run.is_packed) {
        run.length = HR_MIN(8 * run.length, max_length);
        run.packed = read_bytes(cursor, (run.length * width + 7) / 8);
    } else {
        run.value = width > 0 && width <= 8 ? read_integer(cursor, 1)
                                            : read_integer(cursor, (width + 7) / 8);
    }
    return cursor->has_failed ? (hybrid_run){} : run;
}

/* Returns eight values of `width` bits, at most 8, as one byte each. */
static inline uint64_t unpack_eight_levels(const uint8_t *packed, size_t width)
{
    uint64_t bits = packed[0];
    for (size_t i = 1; i < width; i++)
        bits |= (uint64_t)packed[i] << 8 * i;
    /* Each step moves the upper half of every lane to the start of its own, narrower lane. */
    uint64_t mask = (UINT64_C(1) << 4 * width) - 1;
    bits = (bits & mask) | (bits >> 4 * width) << 32;
    mask = ((UINT64_C(1) << 2 * width) - 1) * 0x0000000100000001;
    bits = (bits & mask) | (bits >> 2 * width & mask) << 16;
    mask = ((UINT64_C(1) << width) - 1) * 0x0001000100010001;
    return (bits & mask) | (bits >> width & mask) << 8;
}

hr_status decode_levels(hr_bytes input, uint32_t max_level, size_t count, uint8_t *levels,
                        hr_error *err)
{
    if (max_level == 0) { /* such levels are not stored */
        memset(levels, 0, count);
        return HR_OK;
    }
    size_t width = 32 - (size_t)__builtin_clz(max_level);
    byte_cursor cursor = make_cursor(input);
    /* Short lists give runs of a few levels, so both kinds of run are written eight at a time. */
    for (size_t done = 0; done < count && !cursor.has_failed;) {
        hybrid_run run = read_run(&cursor, width, count - done);
        size_t i = 0;
        for (; i + 8 <= run.length && (run.is_packed || run.length < 64); i += 8) {
            uint64_t bytes = run.is_packed
                                 ? unpack_eight_levels(run.packed.data + i / 8 * width, width)
                                 : run.value * 0x0101010101010101;
            memcpy(levels + done + i, &bytes, sizeof bytes);
        }
        for (; i < run.length && run.is_packed; i++)
            levels[done + i] = (uint8_t)unpack_bits(run.packed, i, width);
        if (i < run.length)
            memset(levels + done + i, (int)run.value, run.length - i);
        done += run.length;
    }
    HR_PASS(check_decoded(&cursor, "levels", err));
    uint8_t highest = 0;
    for (size_t i = 0; i < count; i++)
        highest = HR_MAX(highest, levels[i]);
    if (highest > max_level)
        fail_cursor(&cursor);
    return check_decoded(&cursor, "levels", err);
}

/* It is inlined so that a constant `element_size` makes each copy a single move. */
[[gnu::always_inline]] static inline void gather_runs(byte_cursor *cursor,
                                                      const uint8_t *dictionary,
                                                      size_t dictionary_length, size_t element_size,
                                                      size_t count, uint8_t *out)
{
    size_t width = read_integer(cursor, 1);
    if (width > 32)
        fail_cursor(cursor);
    while (count > 0 && !cursor->has_failed) {
        hybrid_run run = read_run(cursor, width, count);
        for (size_t i = 0; i < run.length; i++, out += element_size) {
            uint64_t index = run.is_packed ? unpack_bits(run.packed, i, width) : run.value;
            if (index >= dictionary_length) {
                fail_cursor(cursor);
                return;
            }
            memcpy(out, dictionary + index * element_size, element_size);
        }
        count -= run.length;
    }
}

hr_status gather_dictionary_values(hr_bytes input, const void *dictionary, size_t dictionary_length,
                                   size_t element_size, size_t count, void *out, hr_error *err)
{
    byte_cursor cursor = make_cursor(input);
    if (count == 0)
        return HR_OK;
    switch (element_size) {
    case 4: gather_runs(&cursor, dictionary, dictionary_length, 4, count, out); break;
    case 8: gather_runs(&cursor, dictionary, dictionary_length, 8, count, out); break;
    case 16: gather_runs(&cursor, dictionary, dictionary_length, 16, count, out); break;
    default: gather_runs(&cursor, dictionary, dictionary_length, element_size, count, out);
    }
    return check_decoded(&cursor, "dictionary indices", err);
}

/* ---- Conversion from physical types ---- */

/* Returns 0 for the types whose values do not take a fixed number of bytes. */
static size_t get_physical_size(const column_descriptor *column)
{
    static const uint8_t sizes[] = {[TYPE_INT32] = 4, [TYPE_INT64] = 8,  [TYPE_INT96] = 12,
                                    [TYPE_FLOAT] = 4, [TYPE_DOUBLE] = 8, [TYPE_BYTE_ARRAY] = 0};
    return column->physical_type == TYPE_FIXED_LEN_BYTE_ARRAY ? column->fixed_size
                                                              : sizes[column->physical_type];
}

/* A decimal is a two's complement integer, which is big-endian in a byte array. */
static double convert_decimal(const column_descriptor *column, hr_bytes value)
{
    bool is_big_endian = column->physical_type >= TYPE_BYTE_ARRAY;
    long double number = 0;
    for (size_t i = 0; i < value.size; i++) {
        int byte = value.data[is_big_endian ? i : value.size - 1 - i];
        number = 256 * number + (i == 0 && byte >= 128 ? byte - 256 : byte);
    }
    return (double)(number / powl(10, column->decimal_scale));
}

/* An INT96 is a timestamp: the nanoseconds within a day, and that day's Julian number. */
static uint64_t convert_int96(hr_bytes value)
{
    constexpr uint64_t unix_epoch_day = 2440588;
    constexpr uint64_t nanoseconds_per_day = 86'400'000'000'000;
    byte_cursor cursor = make_cursor(value);
    uint64_t nanoseconds = read_integer(&cursor, 8);
    return (read_integer(&cursor, 4) - unix_epoch_day) * nanoseconds_per_day + nanoseconds;
}

/* Sets element number `index` of `out` from a value's PLAIN bytes. */
static inline void convert_value(const column_descriptor *column, hr_bytes value, size_t index,
                                 void *out)
{
    if (column->dtype == HR_BYTES) {
        ((hr_bytes *)out)[index] = value;
    } else if (column->logical_type == LOGICAL_DECIMAL) {
        ((double *)out)[index] = convert_decimal(column, value);
    } else if (column->logical_type == LOGICAL_FLOAT16) {
        ((float *)out)[index] = hr_from_float16((uint16_t)(value.data[0] | value.data[1] << 8));
    } else if (column->physical_type == TYPE_INT96) {
        ((uint64_t *)out)[index] = convert_int96(value);
    } else {
        int32_t number;
        memcpy(&number, value.data, sizeof number);
        ((int64_t *)out)[index] =
            column->logical_type == LOGICAL_UNSIGNED ? (int64_t)(uint32_t)number : number;
    }
}

/* ---- Values ---- */

typedef struct value_decoder {
    const column_descriptor *column;
    byte_cursor cursor;
    size_t count;
    void *out;
    hr_worker *worker;
} value_decoder;

static void decode_plain(value_decoder *decoder)
{
    const column_descriptor *column = decoder->column;
    byte_cursor *cursor = &decoder->cursor;
    size_t size = get_physical_size(column), count = decoder->count;
    if (column->physical_type == TYPE_BOOLEAN) {
        hr_bytes packed = read_bytes(cursor, (count + 7) / 8);
        for (size_t i = 0; i < count && !cursor->has_failed; i++)
            ((uint64_t *)decoder->out)[i] = unpack_bits(packed, i, 1);
    } else if (column->physical_type == TYPE_BYTE_ARRAY) {
        for (size_t i = 0; i < count && !cursor->has_failed; i++)
            convert_value(column, read_bytes(cursor, read_integer(cursor, 4)), i, decoder->out);
    } else {
        hr_bytes values = read_bytes(cursor, count * size);
        if (size == hr_dtype_size(column->dtype) && column->dtype != HR_BYTES &&
            column->logical_type != LOGICAL_DECIMAL)
            memcpy(decoder->out, values.data, values.size);
        else
            for (size_t i = 0; i < count && !cursor->has_failed; i++)
                convert_value(column, (hr_bytes){values.data + i * size, size}, i, decoder->out);
    }
}

static hr_status decode_boolean_runs(value_decoder *decoder, hr_error *err)
{
    byte_cursor *cursor = &decoder->cursor;
    uint8_t *bits = ALLOCATE_ARRAY(decoder->worker, uint8_t, decoder->count);
    HR_NEED(bits, err);
    HR_PASS(
        decode_levels(read_bytes(cursor, read_integer(cursor, 4)), 1, decoder->count, bits, err));
    for (size_t i = 0; i < decoder->count; i++)
        ((int64_t *)decoder->out)[i] = bits[i];
    return HR_OK;
}

/* Decodes DELTA_BINARY_PACKED into `count` little-endian integers of `size` bytes. */
static void decode_deltas(byte_cursor *cursor, size_t count, size_t size, void *out)
{
    uint64_t block_length = read_varint(cursor), miniblock_count = read_varint(cursor);
    uint64_t total_count = read_varint(cursor), value = (uint64_t)read_zigzag(cursor);
    uint64_t miniblock_length = block_length / HR_MAX(miniblock_count, 1);
    if (total_count != count || miniblock_count == 0 || miniblock_length == 0 ||
        miniblock_length % 8 != 0 || block_length > UINT32_MAX)
        fail_cursor(cursor);
    uint8_t *next = mempcpy(out, &value, size);
    for (size_t remaining = count - 1; remaining > 0 && !cursor->has_failed;) {
        uint64_t min_delta = (uint64_t)read_zigzag(cursor);
        hr_bytes widths = read_bytes(cursor, miniblock_count);
        for (size_t k = 0; k < widths.size && remaining > 0; k++) {
            size_t width = widths.data[k], length = HR_MIN(miniblock_length, remaining);
            hr_bytes packed = read_bytes(cursor, miniblock_length * width / 8);
            if (width > 64)
                fail_cursor(cursor);
            for (size_t i = 0; i < length && !cursor->has_failed; i++) {
                value += min_delta + unpack_bits(packed, i, width);
                next = size == 4 ? mempcpy(next, &value, 4) : mempcpy(next, &value, 8);
            }
            remaining -= length;
        }
    }
}

/* Decodes DELTA_BINARY_PACKED or BYTE_STREAM_SPLIT, by way of PLAIN. */
static hr_status decode_fixed_size_values(value_decoder *decoder, bool is_delta, hr_error *err)
{
    size_t size = get_physical_size(decoder->column), count = decoder->count;
    hr_bytes streams = read_bytes(&decoder->cursor, is_delta ? 0 : count * size);
    if (decoder->cursor.has_failed)
        return HR_OK;
    uint8_t *plain = ALLOCATE_ARRAY(decoder->worker, uint8_t, count *size);
    HR_NEED(plain, err);
    if (is_delta)
        decode_deltas(&decoder->cursor, count, size, plain);
    else
        for (size_t k = 0; k < size; k++)
            for (size_t i = 0; i < count; i++)
                plain[i * size + k] = streams.data[k * count + i];
    if (!decoder->cursor.has_failed) {
        decoder->cursor = make_cursor((hr_bytes){plain, count * size});
        decode_plain(decoder);
    }
    return HR_OK;
}

/* Decodes DELTA_LENGTH_BYTE_ARRAY, or with `has_prefixes` DELTA_BYTE_ARRAY, in which a value
 * starts with some bytes of the previous one. */
static hr_status decode_delta_strings(value_decoder *decoder, bool has_prefixes, hr_error *err)
{
    byte_cursor *cursor = &decoder->cursor;
    size_t count = decoder->count, fixed_size = get_physical_size(decoder->column);
    uint32_t *sizes = ALLOCATE_ARRAY(decoder->worker, uint32_t, 2 * count);
    HR_NEED(sizes, err);
    uint32_t *prefix_sizes = memset(sizes + count, 0, count * sizeof *sizes);
    if (has_prefixes)
        decode_deltas(cursor, count, sizeof *sizes, prefix_sizes);
    decode_deltas(cursor, count, sizeof *sizes, sizes);
    uint64_t total_size = 0;
    for (size_t i = 0; i < count && !cursor->has_failed; i++)
        total_size += (uint64_t)prefix_sizes[i] + sizes[i];
    if (total_size > MAX_PAGE_SIZE)
        return hr_fail(err, HR_ERR_DATA, "the strings of a page exceed the limit of %zu bytes",
                       MAX_PAGE_SIZE);
    uint8_t *next = ALLOCATE_ARRAY(decoder->worker, uint8_t, total_size);
    HR_NEED(next, err);
    hr_bytes value = {next};
    for (size_t i = 0; i < count && !cursor->has_failed; i++) {
        hr_bytes suffix = read_bytes(cursor, sizes[i]), previous = value;
        value = (hr_bytes){next, prefix_sizes[i] + suffix.size};
        if (prefix_sizes[i] > previous.size || (fixed_size > 0 && value.size != fixed_size)) {
            fail_cursor(cursor);
            break;
        }
        next = mempcpy(mempcpy(next, previous.data, prefix_sizes[i]), suffix.data, suffix.size);
        convert_value(decoder->column, value, i, decoder->out);
    }
    return HR_OK;
}

hr_status decode_values(const column_descriptor *column, uint32_t encoding, hr_bytes input,
                        size_t count, void *out, hr_worker *worker, hr_error *err)
{
    value_decoder decoder = {column, make_cursor(input), count, out, worker};
    uint8_t type = column->physical_type;
    bool is_delta = encoding == ENCODING_DELTA_BINARY_PACKED;
    bool has_prefixes = encoding == ENCODING_DELTA_BYTE_ARRAY;
    if (count == 0)
        return HR_OK;
    if (encoding == ENCODING_PLAIN)
        decode_plain(&decoder);
    else if (encoding == ENCODING_RLE && type == TYPE_BOOLEAN)
        HR_PASS(decode_boolean_runs(&decoder, err));
    else if ((is_delta && (type == TYPE_INT32 || type == TYPE_INT64)) ||
             (encoding == ENCODING_BYTE_STREAM_SPLIT && get_physical_size(column) > 0))
        HR_PASS(decode_fixed_size_values(&decoder, is_delta, err));
    else if ((has_prefixes || encoding == ENCODING_DELTA_LENGTH_BYTE_ARRAY) &&
             type >= TYPE_BYTE_ARRAY)
        HR_PASS(decode_delta_strings(&decoder, has_prefixes, err));
    else
        fail_cursor(&decoder.cursor);
    return check_decoded(&decoder.cursor, "values", err);
}
