/* Hashes for keys and fingerprints. Saved states depend on them, so they never change. */
#pragma once

#include <isa-l/crc.h>
#include <isa-l/crc64.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Stafford's mixer 13, a bijection. */
static inline uint64_t hash_mix(uint64_t x)
{
    x = (x ^ x >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    x = (x ^ x >> 27) * UINT64_C(0x94d049bb133111eb);
    return x ^ x >> 31;
}

static inline uint64_t hash_number(uint64_t hash, uint64_t number)
{
    return hash_mix(hash_mix(hash + UINT64_C(0x9e3779b97f4a7c15)) ^ number);
}

static inline uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_number(hash, crc64_ecma_refl(0, (const unsigned char *)text, strlen(text)));
}

/* Maps a hash uniformly to 0 ... count - 1. */
static inline uint64_t scale_hash(uint64_t hash, uint64_t count)
{
    return (uint64_t)(__extension__(unsigned __int128) hash * count >> 64);
}

/* The checksum of some bytes whose checksum is `initial`, followed by these. */
static inline uint32_t crc32c_extend(uint32_t initial, const void *data, size_t size)
{
    const size_t max_chunk_size = 1 << 30; /* the library counts in an int */
    unsigned char *next = (unsigned char *)data;
    uint32_t crc = ~initial;
    for (; size > max_chunk_size; size -= max_chunk_size, next += max_chunk_size)
        crc = crc32_iscsi(next, (int)max_chunk_size, crc);
    return ~crc32_iscsi(next, (int)size, crc);
}

static inline uint32_t crc32c(const void *data, size_t size)
{
    return crc32c_extend(0, data, size);
}
