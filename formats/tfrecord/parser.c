#include "parser.h"

#include "entries.h"
#include "example.h"

/* ---- A hash table of the features' keys ---- */

/* The first and last bytes of a key suffice to hash it and, if it is short, to compare it. */
typedef struct feature_key {
    hr_bytes text; /* no data in an empty bucket */
    uint64_t head, tail;
    bool is_sequence;
    size_t index; /* among the distinct keys */
} feature_key;

typedef struct bound_feature {
    size_t key_index;
    hr_slot slot;
    hr_dtype dtype;
    uint8_t scalar_tag; /* the tag of its Feature's kind if it is a stored scalar, or 0 */
} bound_feature;

typedef struct parser_state {
    feature_key *buckets;
    int bucket_bits;
    size_t key_count;
    bound_feature features[];
} parser_state;

static inline feature_key make_key(hr_bytes text, bool is_sequence)
{
    feature_key key = {text, .is_sequence = is_sequence};
    if (text.size >= 8) {
        memcpy(&key.head, text.data, 8);
        memcpy(&key.tail, text.data + text.size - 8, 8);
    } else if (text.size >= 4) {
        memcpy(&key.head, text.data, 4);
        memcpy(&key.tail, text.data + text.size - 4, 4);
    } else if (text.size > 0) {
        key.head = text.data[0] | text.data[text.size / 2] << 8 | text.data[text.size - 1] << 16;
    }
    return key;
}

static inline bool are_keys_equal(const feature_key *a, const feature_key *b)
{
    return a->head == b->head && a->tail == b->tail && a->text.size == b->text.size &&
           a->is_sequence == b->is_sequence &&
           (a->text.size <= 16 || memcmp(a->text.data, b->text.data, a->text.size) == 0);
}

/* Returns the key's bucket, or the empty bucket where it would be inserted. */
static inline feature_key *find_bucket(const parser_state *state, const feature_key *key)
{
    constexpr uint64_t multiplier = 0x9e3779b97f4a7c15;
    uint64_t hash = (key->head + key->text.size) * multiplier, middle;
    for (size_t offset = 8; offset + 8 < key->text.size; offset += 8) {
        memcpy(&middle, key->text.data + offset, 8);
        hash = (hash >> 32 ^ hash ^ middle) * multiplier;
    }
    size_t index = (hash >> 32 ^ hash ^ key->tail) * multiplier >> (64 - state->bucket_bits);
    while (state->buckets[index].text.data && !are_keys_equal(&state->buckets[index], key))
        index = (index + 1) & (((size_t)1 << state->bucket_bits) - 1);
    return &state->buckets[index];
}

static uint8_t get_scalar_tag(const hr_feature *feature)
{
    if (feature->shape.rank > 0 || feature->sequence || feature->raw)
        return 0;
    return feature->dtype == HR_BYTES ? FIELD_1 : feature->dtype == HR_INT64 ? FIELD_3 : FIELD_2;
}

hr_status bind_example_features(const hr_feature_set *set, hr_worker *worker, const void **out,
                                hr_error *err)
{
    int bucket_bits = 1;
    while ((size_t)1 << bucket_bits < 8 * set->feature_count)
        bucket_bits++;
    parser_state *state =
        worker->alloc(worker, sizeof *state + set->feature_count * sizeof *state->features);
    feature_key *buckets = worker->alloc(worker, sizeof *buckets << bucket_bits);
    HR_NEED(state && buckets, err);
    *state = (parser_state){memset(buckets, 0, sizeof *buckets << bucket_bits), bucket_bits};
    for (size_t i = 0; i < set->feature_count; i++) {
        const hr_feature *feature = &set->features[i];
        hr_bytes text = {(const uint8_t *)feature->key, strlen(feature->key)};
        feature_key key = make_key(text, feature->sequence), *bucket = find_bucket(state, &key);
        if (!bucket->text.data) {
            *bucket = key;
            bucket->index = state->key_count++;
        }
        state->features[i] =
            (bound_feature){bucket->index, set->slots[i], feature->dtype, get_scalar_tag(feature)};
    }
    *out = state;
    return HR_OK;
}

/* ---- Parsing ---- */

/* The bucket of each key of a worker's last record. The next record usually has the same order of
 * keys. Any content is safe. */
typedef struct bucket_hints {
    uint32_t indexes[256];
} bucket_hints;

/* Sets `matches` by key index. Of several entries with one key, the last wins. */
static inline hr_status match_entries(const hr_parse_request *request, bucket_hints *hints,
                                      entry_list entries, bool is_sequence,
                                      const hr_bytes **matches, hr_error *err)
{
    const parser_state *state = request->state;
    const feature_key *buckets = state->buckets;
    uint32_t index_mask = (UINT32_C(1) << state->bucket_bits) - 1;
    for (size_t i = 0; i < entries.count; i++) {
        hr_bytes text = entries.items[i].key;
        uint32_t *hint = &hints->indexes[(is_sequence ? ~i : i) % HR_COUNT(hints->indexes)];
        const feature_key *bucket = &buckets[*hint & index_mask];
        if (bucket->text.size != text.size || text.size == 0 ||
            bucket->is_sequence != is_sequence ||
            memcmp(bucket->text.data, text.data, text.size) != 0) {
            feature_key key = make_key(text, is_sequence);
            bucket = find_bucket(state, &key);
            *hint = (uint32_t)(bucket - buckets);
        }
        if (bucket->text.data)
            matches[bucket->index] = &entries.items[i].value;
        else if (request->set->rejects_other_keys)
            return hr_fail(err, HR_ERR_DATA, "%.*s: is not among the features", (int)text.size,
                           (const char *)text.data);
    }
    return HR_OK;
}

static hr_status parse_feature(hr_parse_request *request, size_t index, const hr_bytes *encoded,
                               hr_error *err)
{
    const hr_feature *feature = &request->set->features[index];
    hr_entry entry = {feature->key, .sequence = feature->sequence};
    if (encoded)
        HR_TRY(decode_entry(request->worker, *encoded, &entry, err), err, "%s", feature->key);
    return request->set_feature(request, index, encoded ? &entry : nullptr, err);
}

hr_status parse_example(const hr_shard *shard, hr_parse_request *request, hr_error *err)
{
    static const hr_local hints_local = {sizeof(bucket_hints)};
    const parser_state *state = request->state;
    hr_worker *worker = request->worker;
    size_t feature_count = request->set->feature_count;
    example parts;
    HR_PASS(split_example(worker, request->payload, &parts, err));

    bucket_hints *hints = worker->local(worker, &hints_local);
    const hr_bytes **matches = worker->alloc(worker, state->key_count * sizeof *matches);
    wire_scalar *scalars = worker->alloc(worker, feature_count * sizeof *scalars);
    HR_NEED(hints && matches && scalars, err);
    memset((void *)matches, 0, state->key_count * sizeof *matches);
    HR_PASS(match_entries(request, hints, parts.context, false, matches, err));
    HR_PASS(match_entries(request, hints, parts.lists, true, matches, err));

    for (size_t i = 0; i < feature_count; i++) {
        const bound_feature *feature = &state->features[i];
        const hr_bytes *encoded = matches[feature->key_index];
        if (encoded && feature->scalar_tag && read_scalar(*encoded, feature->scalar_tag, scalars)) {
            request->values[feature->slot].dtype = feature->dtype;
            request->values[feature->slot].data = scalars++;
        } else {
            HR_PASS(parse_feature(request, i, encoded, err));
        }
    }
    return HR_OK;
}
