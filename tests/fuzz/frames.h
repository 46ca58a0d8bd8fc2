/* TFRecord framing, written apart from the library's. */
#pragma once

#include "fuzz.h"

#include <isa-l/crc.h>

enum { HEADER = 12, OVERHEAD = 16 };

static inline uint32_t crc32c_of(const uint8_t *data, size_t size)
{
    return ~crc32_iscsi((uint8_t *)data, (int)size, ~0u);
}

static inline uint32_t masked_crc(const uint8_t *data, size_t size)
{
    uint32_t crc = crc32c_of(data, size);
    return (crc >> 15 | crc << 17) + 0xa282ead8;
}

/* Whether the data is followed by its checksum. */
static inline bool is_sealed(const uint8_t *data, size_t size)
{
    return memcmp(data + size, &(uint32_t){masked_crc(data, size)}, sizeof(uint32_t)) == 0;
}

static inline uint8_t *put_sealed(uint8_t *out, const void *data, size_t size)
{
    uint32_t crc = masked_crc(memcpy(out, data, size), size);
    return mempcpy(out + size, &crc, sizeof crc);
}

/* Returns the frame's end. */
static inline uint8_t *write_flat_frame(uint8_t *out, hr_bytes payload)
{
    out = put_sealed(out, &(uint64_t){payload.size}, sizeof(uint64_t));
    return put_sealed(out, payload.data, payload.size);
}
