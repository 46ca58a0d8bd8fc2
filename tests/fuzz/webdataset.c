/* Tar indexes, uncompressed and with gzip, and the parsers of JSON and NumPy members. The first
 * byte of an input selects which. */
#include "fuzz.h"

#include "webdataset/json.h"
#include "webdataset/npy.h"

#include <zlib.h>

enum { INPUT_TAR, INPUT_TAR_GZIP, INPUT_JSON, INPUT_NPY, INPUT_KIND_COUNT };

constexpr size_t BLOCK_SIZE = 512;
constexpr size_t SIZE_OFFSET = 124;
constexpr size_t CHECKSUM_OFFSET = 148;
constexpr size_t MAGIC_OFFSET = 257;

static hr_config *config;

static void repair_header_checksums(uint8_t *archive, size_t size)
{
    for (uint8_t *block = archive; block + BLOCK_SIZE <= archive + size; block += BLOCK_SIZE) {
        if (memcmp(block + MAGIC_OFFSET, "ustar", 5) != 0)
            continue;
        unsigned sum = 0;
        memset(block + CHECKSUM_OFFSET, ' ', 8);
        for (size_t i = 0; i < BLOCK_SIZE; i++)
            sum += block[i];
        snprintf((char *)block + CHECKSUM_OFFSET, 7, "%06o", sum & 0777777);
    }
}

static void read_archive(hr_bytes input, bool is_compressed)
{
    uint8_t *archive = guarded_worker.alloc(&guarded_worker, input.size);
    repair_header_checksums(memcpy(archive, input.data, input.size), input.size);
    remove("data");
    gzFile file = gzopen("data", is_compressed ? "wb1" : "wbT");
    REQUIRE(file && gzwrite(file, archive, (unsigned)input.size) >= 0 && gzclose(file) == Z_OK);

    hr_error err;
    hr_records *records;
    if (!accepted(hr_records_open(config, &records, &err), &err))
        return;
    for (int64_t i = 0; i < hr_records_count(records); i++) {
        const hr_record *record;
        if (accepted(hr_records_get(records, i, &record, &err), &err))
            REQUIRE(hr_record_entry(record, "__key__") && record->payload.size % BLOCK_SIZE == 0);
    }
    hr_records_close(records);
}

void try_input(hr_bytes input)
{
    hr_error err;
    hr_entry entry = {"npy"}, *entries;
    size_t count;
    uint64_t kind = take_number(&input, 1) % INPUT_KIND_COUNT;
    if (kind == INPUT_JSON)
        accepted(list_json_entries(input, "json", &guarded_worker, &entries, &count, &err), &err);
    else if (kind == INPUT_NPY)
        accepted(read_npy_entry(input, nullptr, &guarded_worker, &entry, &err), &err);
    else
        read_archive(input, kind == INPUT_TAR_GZIP);
}

static uint8_t *append_member(uint8_t *out, const char *name, hr_bytes content)
{
    snprintf((char *)out, 100, "%s", name);
    snprintf((char *)out + SIZE_OFFSET, 12, "%011o", (unsigned)content.size);
    memcpy(out + MAGIC_OFFSET, "ustar\00000", 8);
    memcpy(out + BLOCK_SIZE, content.data, content.size);
    return out + 2 * BLOCK_SIZE;
}

void prepare(void)
{
    config = config_of("{files: data, format: webdataset}");
    hr_bytes json = LITERAL("\2{\"a\": [1, 2.5, null], \"b\": [{\"c\": \"x\"}, {\"c\": true}]}");
    hr_bytes npy =
        LITERAL("\3\x93NUMPY\1\0\x37\0{'descr':'>i2','fortran_order':True,'shape':(2, 3), } \n"
                "aabbccddeeff");
    add_seed(json);
    add_seed(npy);
    static uint8_t seed[1 + 9 * BLOCK_SIZE];
    uint8_t *end = append_member(seed + 1, "a.json", (hr_bytes){json.data + 1, json.size - 1});
    end = append_member(end, "a.npy", (hr_bytes){npy.data + 1, npy.size - 1});
    end = append_member(end, "b.cls", LITERAL("7"));
    append_member(end, "b.id.gz", LITERAL("\x1f\x8b\10\0\0\0\0\0\0\3\x33\7\0\2\x4a\0\x6a\1\0\0\0"));
    for (seed[0] = INPUT_TAR; seed[0] <= INPUT_TAR_GZIP; seed[0]++)
        add_seed((hr_bytes){seed, sizeof seed});
}
