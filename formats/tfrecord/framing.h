/* TFRecord framing: a 64-bit length, its checksum, the payload, and the payload's checksum. */
#pragma once

#include <headrace/types.h>

#include <isa-l/crc.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "records and indexes are read in place");

constexpr size_t FRAME_HEADER_SIZE = 12;
constexpr size_t FRAME_FOOTER_SIZE = 4;
constexpr size_t FRAME_OVERHEAD = FRAME_HEADER_SIZE + FRAME_FOOTER_SIZE;

/* Returns the CRC32C of some bytes whose CRC32C is `crc`, followed by `data`. */
static inline uint32_t extend_crc32c(uint32_t crc, const void *data, size_t size)
{
    for (size_t done = 0, chunk_size; done < size; done += chunk_size) {
        chunk_size = HR_MIN(size - done, INT32_MAX); /* ISA-L takes an int */
        crc = ~crc32_iscsi((unsigned char *)data + done, (int)chunk_size, ~crc);
    }
    return crc;
}

static inline uint32_t mask_crc(uint32_t crc)
{
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

static inline uint32_t compute_checksum(const void *data, size_t size)
{
    return mask_crc(extend_crc32c(0, data, size));
}

static inline uint32_t load_checksum(const uint8_t *bytes)
{
    uint32_t checksum;
    memcpy(&checksum, bytes, sizeof checksum);
    return checksum;
}

/* Returns false if the header's checksum is wrong. */
static inline bool decode_frame_header(const uint8_t header[FRAME_HEADER_SIZE], uint64_t *length)
{
    memcpy(length, header, sizeof *length);
    return load_checksum(header + sizeof *length) == compute_checksum(header, sizeof *length);
}

static inline void encode_frame_header(uint64_t length, uint8_t header[FRAME_HEADER_SIZE])
{
    uint32_t checksum = compute_checksum(&length, sizeof length);
    memcpy(header, &length, sizeof length);
    memcpy(header + sizeof length, &checksum, sizeof checksum);
}
