/* The table of an uncompressed file has each record's offset, and the end of the last record. */
#include "container.h"

#include "entries.h"
#include "parser.h"
#include "restart_points.h"

/* ---- Indexing ---- */

/* Returns -1 if the bytes start neither a frame nor a compressed stream. */
static int32_t detect_compression(hr_bytes first_bytes)
{
    uint8_t header[FRAME_HEADER_SIZE] = {};
    uint64_t length;
    memcpy(header, first_bytes.data, HR_MIN(first_bytes.size, sizeof header));
    if (decode_frame_header(header, &length))
        return HR_PLAIN;
    if (header[0] == 0x1f && header[1] == 0x8b && header[2] == 8)
        return HR_GZIP;
    return (header[0] & 0x8f) == 8 && (header[0] << 8 | header[1]) % 31 == 0 ? HR_ZLIB : -1;
}

static int32_t probe_format(const char *uri, hr_bytes first_bytes)
{
    int32_t compression = detect_compression(first_bytes);
    return compression == HR_PLAIN ? 100 : compression < 0 ? 0 : 25;
}

static hr_status scan_frames(hr_indexer *indexer, stream *input, restart_point_builder *builder,
                             hr_error *err)
{
    for (;;) {
        uint8_t header[FRAME_HEADER_SIZE];
        uint32_t checksum;
        int64_t length = -1;
        HR_PASS(builder ? maybe_add_restart_point(builder, err)
                        : indexer->append_table(indexer, &input->position, sizeof(uint64_t), err));
        if (!indexer->request_stop(indexer))
            HR_PASS(read_frame_header(input, indexer->max_record_size, header, &length, err));
        if (length < 0)
            return HR_OK;
        HR_PASS(read_frame_body(input, nullptr, (uint64_t)length, err));
        HR_PASS(read_frame_body(input, &checksum, sizeof checksum, err));
        indexer->add_record(indexer, (uint64_t)length + FRAME_OVERHEAD, checksum);
    }
}

static hr_status build_index(hr_indexer *indexer, hr_error *err)
{
    hr_reader *reader = indexer->reader;
    uint8_t header[FRAME_HEADER_SIZE] = {};
    HR_PASS(reader->read(reader, 0, header, HR_MIN(reader->file_size, sizeof header), err));
    int32_t compression = detect_compression((hr_bytes){header, sizeof header});
    if (compression <= HR_PLAIN) {
        stream input = make_uncompressed_stream(reader);
        return scan_frames(indexer, &input, nullptr, err);
    }
    indexer->compression = compression;
    stream *input = create_indexing_inflater(reader, compression, indexer->worker);
    restart_point_builder *builder = create_restart_point_builder(indexer, input);
    HR_NEED(input && builder, err);
    return scan_frames(indexer, input, builder, err);
}

static bool validate_index(const hr_shard *shard)
{
    if (shard->compression != HR_PLAIN)
        return (shard->compression == HR_GZIP || shard->compression == HR_ZLIB) &&
               validate_restart_points(shard);
    const uint64_t *offsets = (const uint64_t *)shard->table.data;
    if (shard->table.size / sizeof *offsets != (uint64_t)shard->record_count + 1)
        return false;
    bool is_valid = offsets[0] == 0 && offsets[shard->record_count] == shard->decoded_size &&
                    shard->decoded_size <= shard->file_size;
    for (int64_t i = 0; i < shard->record_count; i++)
        is_valid &= offsets[i + 1] > offsets[i] && offsets[i + 1] - offsets[i] >= FRAME_OVERHEAD;
    return is_valid;
}

/* ---- Reading ---- */

static hr_byte_range locate_record(const hr_shard *shard, int64_t record)
{
    if (shard->compression != HR_PLAIN)
        return locate_compressed_record(shard, record);
    const uint64_t *offsets = (const uint64_t *)shard->table.data;
    return (hr_byte_range){offsets[record], offsets[record + 1] - offsets[record]};
}

/* `input` is at the start of `record`, which is at or before the first requested record. */
static hr_status read_frames(const hr_shard *shard, hr_decode_request *request, stream *input,
                             int64_t record, hr_error *err)
{
    for (; record < request->first_record + request->record_count; record++) {
        uint8_t header[FRAME_HEADER_SIZE], *body = nullptr;
        int64_t length;
        HR_PASS(read_frame_header(input, shard->max_record_size, header, &length, err));
        if (length < 0)
            return hr_fail(err, HR_ERR_DATA, "it ends before record %" PRId64, record);
        if (record >= request->first_record) {
            void *frame =
                request->allocate_record(request, record, (size_t)length + FRAME_OVERHEAD);
            HR_NEED(frame, err);
            body = mempcpy(frame, header, sizeof header);
        }
        HR_PASS(read_frame_body(input, body, (uint64_t)length + FRAME_FOOTER_SIZE, err));
    }
    return HR_OK;
}

static hr_status decode_records(const hr_shard *shard, hr_decode_request *request, hr_error *err)
{
    int64_t record;
    stream *input = create_fast_inflater(request->reader, shard->compression, request->worker);
    HR_NEED(input, err);
    hr_status status =
        seek_to_restart_point(shard, request->first_record, input, request->worker, &record, err);
    if (status == HR_OK)
        status = read_frames(shard, request, input, record, err);
    if (status != HR_ERR_DATA)
        return status;
    /* Before a corruption, ISA-L may stop a few bytes earlier than zlib did during indexing. */
    input = create_indexing_inflater(request->reader, shard->compression, request->worker);
    HR_NEED(input, err);
    return read_frames(shard, request, input, 0, err);
}

static hr_status verify_record(const hr_shard *shard, int64_t record, hr_bytes *bytes,
                               uint32_t *checksum, hr_error *err)
{
    uint64_t length;
    if (!decode_frame_header(bytes->data, &length) || length != bytes->size - FRAME_OVERHEAD)
        return hr_fail(err, HR_ERR_DATA, "corrupt: its header changed since it was indexed");
    *bytes = (hr_bytes){bytes->data + FRAME_HEADER_SIZE, length};
    *checksum = load_checksum(bytes->data + length);
    if (*checksum == compute_checksum(bytes->data, length))
        return HR_OK;
    hr_error_set(err, "corrupt: the checksum of its data is wrong");
    hr_byte_range range = locate_record(shard, record);
    hr_error_append(err, " (the record is %s bytes %" PRIu64 " to %" PRIu64 " of the file)",
                    shard->compression == HR_PLAIN ? "in" : "compressed within", range.offset,
                    range.offset + range.size - 1);
    return HR_ERR_DATA;
}

static const hr_container tfrecord_container = {
    .struct_size = sizeof(hr_container),
    .name = "tfrecord",
    .help = "TFRecord files, uncompressed or with gzip or zlib, of Examples or any other payloads.",
    .index_suffix = "index1",
    .probe_format = probe_format,
    .build_index = build_index,
    .validate_index = validate_index,
    .locate_record = locate_record,
    .list_entries = list_example_entries,
    .verify_record = verify_record,
    .decode_records = decode_records,
    .parse_record = parse_example,
    .bind_features = bind_example_features,
};

const hr_plugin tfrecord_plugin = {
    .struct_size = sizeof(hr_plugin),
    .abi_major = HR_ABI_MAJOR,
    .abi_minor = HR_ABI_MINOR,
    .name = "tfrecord",
    .version = HR_VERSION,
    .containers = HR_LIST(hr_container, &tfrecord_container),
};
