/* The hashes in the cache's file names and checksums. They are part of its format. */
#pragma once

#include <isa-l/crc.h>
#include <isa-l/crc64.h>
#include <stdint.h>
#include <string.h>

/* Stafford's mixer 13. */
static inline uint64_t mix_bits(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
    return mix_bits(mix_bits(hash + UINT64_C(0x9e3779b97f4a7c15)) ^ number);
}

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_number(hash, crc64_ecma_refl(0, (const unsigned char *)text, strlen(text)));
}

static inline uint32_t compute_crc32c(uint32_t initial, const void *data, size_t size)
{
    return ~crc32_iscsi((unsigned char *)data, (int)size, ~initial);
}
