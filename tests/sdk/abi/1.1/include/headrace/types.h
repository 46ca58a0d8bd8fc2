/* Element types, shapes and field descriptions. These structs are passed by value or in arrays,
 * so their layout never changes. */
#ifndef HEADRACE_TYPES_H
#define HEADRACE_TYPES_H

#include <headrace/error.h>

#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>

/* Marks a function that CUDA kernels may call too. */
#ifdef __CUDACC__
#define HR_HOST_DEVICE __host__ __device__
#else
#define HR_HOST_DEVICE
#endif

typedef struct hr_bytes {
    const uint8_t *data;
    size_t size;
} hr_bytes;

typedef int32_t hr_dtype;
enum {
    HR_ANY = -1, /* where a type or a rank is asked for: accept all */
    HR_UINT8 = 0,
    HR_INT8 = 1,
    HR_UINT16 = 2,
    HR_INT16 = 3,
    HR_UINT32 = 4,
    HR_INT32 = 5,
    HR_UINT64 = 6,
    HR_INT64 = 7,
    HR_FLOAT16 = 8,
    HR_BFLOAT16 = 9,
    HR_FLOAT32 = 10,
    HR_FLOAT64 = 11,
    HR_BOOL = 12,
    HR_BYTES = 13, /* each element is an hr_bytes */
};

/* The `choices` of a parameter whose member is an hr_dtype. */
#define HR_DTYPE_CHOICES                                                                           \
    "uint8|int8|uint16|int16|uint32|int32|uint64|int64|float16|bfloat16|float32|float64|bool|"     \
    "bytes"

static inline HR_HOST_DEVICE size_t hr_dtype_size(hr_dtype dtype)
{
    static const uint8_t sizes[] = {1, 1, 2, 2, 4, 4, 8, 8, 2, 2, 4, 8, 1, sizeof(hr_bytes)};
    return sizes[dtype];
}

static inline const char *hr_dtype_name(hr_dtype dtype)
{
    static const char *const names[] = {"uint8",   "int8",    "uint16", "int16",   "uint32",
                                        "int32",   "uint64",  "int64",  "float16", "bfloat16",
                                        "float32", "float64", "bool",   "bytes"};
    return dtype >= 0 && dtype <= HR_BYTES ? names[dtype] : "no type";
}

/* A batch adds one axis, so a sample's fields have at most HR_MAX_RANK - 1. */
#define HR_MAX_RANK 8

/* Row-major. In a declaration, -1 is a size that varies by sample. All zeros is a scalar. */
typedef struct hr_shape {
    int32_t rank;
    int64_t dims[HR_MAX_RANK];
} hr_shape;

/* HR_DIMS(224, 224, 3) initialises an hr_shape; HR_SHAPE(224, 224, 3) is one. */
#define HR_NINTH_(a, b, c, d, e, f, g, h, ninth, ...) ninth
/* clang-format off */
#define HR_DIMS(...) {HR_NINTH_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0), {__VA_ARGS__}}
#ifdef __cplusplus
#define HR_SHAPE(...) (hr_shape HR_DIMS(__VA_ARGS__))
#define HR_SCALAR (hr_shape{})
#else
#define HR_SHAPE(...) ((hr_shape)HR_DIMS(__VA_ARGS__))
#define HR_SCALAR ((hr_shape){0})
#endif
/* clang-format on */

/* The number of elements; -1 if a size is unknown or the product is 2^56 or more. */
static inline int64_t hr_shape_count(const hr_shape *shape)
{
    int64_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] < 0 || __builtin_mul_overflow(count, shape->dims[axis], &count))
            return -1;
    return count < INT64_C(1) << 56 ? count : -1;
}

typedef struct hr_shape_text {
    char text[HR_MAX_RANK * 22 + 3];
} hr_shape_text;

/* For messages: hr_shape_format(&shape).text is "[224, 224, 3]". */
static inline hr_shape_text hr_shape_format(const hr_shape *shape)
{
    hr_shape_text out = {"["};
    size_t used = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                 axis ? ", " : "", shape->dims[axis]);
    out.text[used] = ']';
    return out;
}

/* A field's metadata for plugins, such as {"boxes", "image"}. The core does not interpret it. */
typedef struct hr_tag {
    const char *key, *value;
} hr_tag;

enum {
    /* Batches pad a field of varying shape, and report its sizes in "<name>/lengths" unless this
     * flag says that another field holds them. */
    HR_FIELD_NO_LENGTHS = 1,
};

/* A field's declaration, which is known before any data is read. */
typedef struct hr_field {
    const char *name;
    hr_dtype dtype;
    uint32_t flags;
    hr_shape shape;
    double padding; /* what batches pad it with; bytes are padded with empty strings */
    const hr_tag *tags;
    size_t tag_count;
} hr_field;

/* Returns the value of the tag `key`, or NULL. */
static inline const char *hr_field_tag(const hr_field *field, const char *key)
{
    for (size_t i = 0; i < field->tag_count; i++)
        if (strcmp(field->tags[i].key, key) == 0)
            return field->tags[i].value;
    return NULL;
}

static inline bool hr_field_has_tag(const hr_field *field, const char *key, const char *value)
{
    const char *found = hr_field_tag(field, key);
    return found && strcmp(found, value) == 0;
}

/* One key of an Example or a SequenceExample, as read with no schema or as written. */
typedef struct hr_entry {
    const char *key;
    hr_dtype dtype; /* HR_INT64, HR_FLOAT32 or HR_BYTES; HR_ANY for a feature with no kind */
    bool sequence;  /* a feature list, whose steps' values lie one after another in `values` */
    const void *values;
    size_t count;
    size_t steps;
    const int64_t *step_lengths; /* when writing, NULL makes all steps equally long */
} hr_entry;

enum { HR_PLAIN = 0, HR_GZIP = 1, HR_ZLIB = 2 };

typedef struct hr_record {
    const char *file;
    int64_t number; /* within the file, from 0 */
    hr_bytes payload;
    bool is_example;         /* false if the payload is some other message, with no entries */
    const hr_entry *entries; /* sorted by key, context first */
    size_t entry_count;
    int32_t compression; /* of its file */
} hr_record;

/* Returns the entry of `key`, or NULL. */
static inline const hr_entry *hr_record_entry(const hr_record *record, const char *key)
{
    for (size_t i = record->entry_count; i-- > 0;)
        if (strcmp(record->entries[i].key, key) == 0)
            return &record->entries[i];
    return NULL;
}

#endif
