#include "stream.h"

static hr_status read_uncompressed(stream *input, void *out, uint64_t size, hr_error *err)
{
    size = HR_MIN(size, input->reader->file_size - input->position);
    if (out)
        HR_PASS(input->reader->read(input->reader, input->position, out, size, err));
    input->position += size;
    return HR_OK;
}

stream make_uncompressed_stream(hr_reader *reader)
{
    return (stream){read_uncompressed, reader};
}

hr_status read_frame_header(stream *input, int64_t max_record_size,
                            uint8_t header[FRAME_HEADER_SIZE], int64_t *length, hr_error *err)
{
    uint64_t offset = input->position, declared_length;
    HR_PASS(input->read(input, header, FRAME_HEADER_SIZE, err));
    *length = -1;
    if (input->position == offset)
        return HR_OK;
    if (input->position - offset < FRAME_HEADER_SIZE)
        return hr_fail(err, HR_ERR_DATA, "the file is cut inside its header, at byte %" PRIu64,
                       input->position);
    if (!decode_frame_header(header, &declared_length))
        return hr_fail(err, HR_ERR_DATA,
                       "%s: the checksum of the header at byte %" PRIu64 " is wrong",
                       offset ? "corrupt" : "not a TFRecord file, or corrupt", offset);
    /* The frame is intact, so `on_error: skip` must not discard the remainder of the file. */
    if (declared_length > (uint64_t)max_record_size)
        return hr_fail(err, HR_ERR_CONFIG,
                       "has %" PRIu64 " bytes, more than max_record_size, which is %" PRId64,
                       declared_length, max_record_size);
    *length = (int64_t)declared_length;
    return HR_OK;
}

hr_status read_frame_body(stream *input, void *out, uint64_t size, hr_error *err)
{
    uint64_t end = input->position + size;
    HR_PASS(input->read(input, out, size, err));
    if (input->position < end)
        return hr_fail(err, HR_ERR_DATA,
                       "the file is cut inside it, at byte %" PRIu64 " (%" PRIu64 " more needed)",
                       input->position, end - input->position);
    return HR_OK;
}
