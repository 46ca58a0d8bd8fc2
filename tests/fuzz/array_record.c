/* ArrayRecord files. An input gives a data chunk and the footer, each as a record count, a decoded
 * size, a length and the data. Their checksums are computed here, so that the parsers run. */
#include "fuzz.h"

#include "array_record/chunk.h"

constexpr size_t FOOTER_OFFSET = 1024;
constexpr size_t FILE_SIZE = 2 * RIEGELI_BLOCK_SIZE;

static hr_config *config;

static void write_chunk(uint8_t *out, hr_bytes *input)
{
    chunk_header header = {.type_and_count = take_number(input, 1) << 8 | 'r'};
    header.decoded_size = take_number(input, 1);
    header.data_size = take_number(input, 1);
    header.data_size = HR_MIN(header.data_size, input->size);
    header.data_hash = compute_riegeli_hash(input->data, header.data_size);
    header.header_hash = compute_riegeli_hash(&header.data_size, sizeof header - sizeof(uint64_t));
    memcpy(mempcpy(out, &header, sizeof header), input->data, header.data_size);
    *input = (hr_bytes){input->data + header.data_size, input->size - header.data_size};
}

/* Returns the number of valid records. */
static int64_t read_input(hr_bytes input)
{
    static uint8_t file[FILE_SIZE];
    hr_bytes postscript =
        LITERAL("\1\15\20\0\1\15\10\x80\10\20\xde\xc0\xeb\xfe\x84\xce\xc3\xc9\x71");
    memset(file, 0, 2 * FOOTER_OFFSET);
    write_chunk(file + 64, &input);
    write_chunk(file + FOOTER_OFFSET, &input);
    write_chunk(file + RIEGELI_BLOCK_SIZE + BLOCK_HEADER_SIZE, &postscript);
    write_test_file("data", (hr_bytes){file, sizeof file});

    hr_error err;
    hr_records *records;
    int64_t valid_count = 0;
    if (!accepted(hr_records_open(config, &records, &err), &err))
        return 0;
    for (int64_t i = 0; i < hr_records_count(records); i++) {
        const hr_record *record;
        valid_count += accepted(hr_records_get(records, i, &record, &err), &err);
    }
    hr_records_close(records);
    return valid_count;
}

void try_input(hr_bytes input)
{
    read_input(input);
}

void prepare(void)
{
    config = config_of("{files: data, format: array_record}");
#define FOOTER "\2\6\12\0\2\0\6\10\100\20\3\30\2"
    hr_bytes seeds[] = {
        LITERAL("\2\3\7\0\2\1\2abc" FOOTER),
        LITERAL("\2\3\33z\14\2\x28\xb5\x2f\xfd\x20\2\x11\0\0\1\2\3\x28\xb5\x2f\xfd\x20\3\x19\0\0"
                "abc" FOOTER),
    };
    for (size_t i = 0; i < HR_COUNT(seeds); i++) {
        REQUIRE(read_input(seeds[i]) == 2);
        add_seed(seeds[i]);
    }
}
