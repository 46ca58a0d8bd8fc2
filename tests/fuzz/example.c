/* The reader of Examples in place must agree with protobuf-c, on each value and on what is valid.
 */
#include "fuzz.h"

#include "base/arena.h"
#include "example.h"
#include "example.pb-c.h"

static arena memory;

static void *allocate(hr_worker *self, size_t size)
{
    return arena_alloc(&memory, size);
}

static hr_worker worker = {sizeof worker, allocate};

static hr_bytes bytes_of(ProtobufCBinaryData binary)
{
    return (hr_bytes){binary.data, binary.len};
}

static bool holds(value_list list, hr_dtype dtype, const void *values, size_t count)
{
    size_t size = count * hr_dtype_size(dtype);
    return list.dtype == dtype && list.count == count &&
           same_bytes((hr_bytes){list.values, size}, (hr_bytes){values, size});
}

static void compare_values(value_list list, const Wire__Feature *feature)
{
    if (feature->kind_case == WIRE__FEATURE__KIND_INT64_LIST) {
        REQUIRE(holds(list, HR_INT64, feature->int64_list->value, feature->int64_list->n_value));
    } else if (feature->kind_case == WIRE__FEATURE__KIND_FLOAT_LIST) {
        REQUIRE(holds(list, HR_FLOAT32, feature->float_list->value, feature->float_list->n_value));
    } else if (feature->kind_case == WIRE__FEATURE__KIND_BYTES_LIST) {
        REQUIRE(list.dtype == HR_BYTES && list.count == feature->bytes_list->n_value);
        const hr_bytes *strings = list.values;
        for (size_t i = 0; i < list.count; i++)
            REQUIRE(same_bytes(strings[i], bytes_of(feature->bytes_list->value[i])));
    } else {
        REQUIRE(list.dtype == HR_ANY && list.count == 0);
    }
}

static void compare_feature(hr_bytes encoded)
{
    hr_error err;
    value_list list;
    Wire__Feature *feature = wire__feature__unpack(nullptr, encoded.size, encoded.data);
    REQUIRE(decode_feature(&worker, encoded, &list, &err) == (feature ? HR_OK : HR_ERR_DATA));
    if (feature)
        compare_values(list, feature);
    wire__feature__free_unpacked(feature, nullptr);
}

static void compare_steps(hr_bytes encoded)
{
    hr_error err;
    value_list *steps;
    size_t count;
    Wire__FeatureList *list = wire__feature_list__unpack(nullptr, encoded.size, encoded.data);
    REQUIRE(decode_feature_list(&worker, encoded, &steps, &count, &err) ==
            (list ? HR_OK : HR_ERR_DATA));
    REQUIRE(!list || count == list->n_feature);
    for (size_t i = 0; list && i < count; i++)
        compare_values(steps[i], list->feature[i]);
    wire__feature_list__free_unpacked(list, nullptr);
}

static void compare_entries(entry_list entries, const Wire__Entries *map, void (*compare)(hr_bytes))
{
    REQUIRE(entries.count == (map ? map->n_entry : 0));
    for (size_t i = 0; i < entries.count; i++) {
        REQUIRE(same_bytes(entries.items[i].key, bytes_of(map->entry[i]->key)));
        REQUIRE(same_bytes(entries.items[i].value, bytes_of(map->entry[i]->value)));
        compare(entries.items[i].value);
    }
}

void try_input(hr_bytes input)
{
    hr_error err;
    example parts;
    Wire__SequenceExample *whole = wire__sequence_example__unpack(nullptr, input.size, input.data);
    REQUIRE(split_example(&worker, input, &parts, &err) == (whole ? HR_OK : HR_ERR_DATA));
    if (whole) {
        compare_entries(parts.context, whole->context, compare_feature);
        compare_entries(parts.lists, whole->lists, compare_steps);
    }
    wire__sequence_example__free_unpacked(whole, nullptr);
    /* Without the messages around them, these are easier to vary. */
    compare_feature(input);
    compare_steps(input);
    arena_reset(&memory);
}

void prepare(void)
{
    add_seed(LITERAL(SAMPLE_RECORD));
    add_seed(LITERAL("\x1a\x0d\x0a\x0b\1\xff\xff\xff\xff\xff\xff\xff\xff\xff\1"));
    add_seed(LITERAL("\x0a\x08\x12\6\x0a\4\0\0\x80\x3f\x0a\0"));
    add_seed(LITERAL("\x1a\4\x08\1\x08\2")); /* not packed */
}
