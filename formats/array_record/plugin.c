/* The container `array_record`. */
#include "chunk.h"
#include "index.h"
#include "tfrecord/entries.h"
#include "tfrecord/parser.h"

#include <headrace/plugin.h>

/* Follows each decoded record. The records of a corrupt chunk hold the error message, so that they
 * are bad records, which can be skipped. */
typedef struct record_trailer {
    uint32_t checksum, is_bad;
} record_trailer;

static int32_t probe_format(const char *uri, hr_bytes first_bytes)
{
    static const char signature[] =
        "\x83\xaf\x70\xd1\x0d\x88\x4a\x3f"; /* the first header's hash */
    return first_bytes.size >= 8 && memcmp(first_bytes.data, signature, 8) == 0 ? 100 : 0;
}

static hr_byte_range locate_record(const hr_shard *shard, int64_t record)
{
    return get_chunk_range(find_chunk_row(shard, record));
}

static hr_status emit_record(hr_decode_request *request, int64_t record, hr_bytes content,
                             record_trailer trailer, hr_error *err)
{
    void *out = request->allocate_record(request, record, content.size + sizeof trailer);
    HR_NEED(out, err);
    memcpy(mempcpy(out, content.data, content.size), &trailer, sizeof trailer);
    return HR_OK;
}

/* Emits the requested records that are in one chunk. */
static hr_status decode_chunk(const hr_shard *shard, const chunk_row *row,
                              hr_decode_request *request, hr_error *err)
{
    chunk source = {};
    hr_error cause;
    int64_t first = HR_MAX(row->first_record, request->first_record);
    int64_t end = HR_MIN(row[1].first_record, request->first_record + request->record_count);
    hr_status status = read_chunk(request->reader, get_chunk_range(row), shard->max_record_size,
                                  shard->host, request->worker, &source, &cause);
    if (status == HR_OK &&
        source.record_count != (uint64_t)(row[1].first_record - row->first_record))
        status = hr_fail(&cause, HR_ERR_DATA,
                         "the chunk at byte %" PRIu64 " and the footer differ in the record count",
                         row->offset);
    if (status != HR_OK && status != HR_ERR_DATA) {
        *err = cause;
        return status;
    }
    for (int64_t record = row->first_record; status == HR_OK && record < first; record++)
        take_record(&source);
    for (int64_t record = first; record < end; record++) {
        hr_bytes content = status == HR_OK
                               ? take_record(&source)
                               : (hr_bytes){(const uint8_t *)cause.message, strlen(cause.message)};
        uint32_t checksum = (uint32_t)(source.header.data_hash + (uint64_t)record);
        HR_PASS(emit_record(request, record, content, (record_trailer){checksum, status != HR_OK},
                            err));
    }
    return HR_OK;
}

static hr_status decode_records(const hr_shard *shard, hr_decode_request *request, hr_error *err)
{
    for (const chunk_row *row = find_chunk_row(shard, request->first_record);
         row->first_record < request->first_record + request->record_count; row++)
        HR_PASS(decode_chunk(shard, row, request, err));
    return HR_OK;
}

static hr_status verify_record(const hr_shard *shard, int64_t record, hr_bytes *bytes,
                               uint32_t *checksum, hr_error *err)
{
    record_trailer trailer;
    bytes->size -= sizeof trailer;
    memcpy(&trailer, bytes->data + bytes->size, sizeof trailer);
    *checksum = trailer.checksum;
    return trailer.is_bad
               ? hr_fail(err, HR_ERR_DATA, "%.*s", (int)bytes->size, (const char *)bytes->data)
               : HR_OK;
}

static uint64_t get_block_size(const hr_shard *shard)
{
    size_t chunk_count = get_chunk_count(shard);
    return chunk_count == 0 || chunk_count == (size_t)shard->record_count
               ? 0
               : shard->decoded_size / chunk_count;
}

static const hr_container array_record_container = {
    .struct_size = sizeof(hr_container),
    .name = "array_record",
    .help = "ArrayRecord files, of Examples or any other payloads.",
    .index_suffix = "array1",
    .probe_format = probe_format,
    .build_index = build_chunk_index,
    .validate_index = validate_chunk_index,
    .locate_record = locate_record,
    .list_entries = list_example_entries,
    .verify_record = verify_record,
    .decode_records = decode_records,
    .parse_record = parse_example,
    .bind_features = bind_example_features,
    .get_block_size = get_block_size,
};

HR_PLUGIN(.name = "array_record", .version = HR_VERSION,
          .containers = HR_LIST(hr_container, &array_record_container));
