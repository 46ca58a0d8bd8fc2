/* Checkpoints, and their serialization as a record's metadata.
 *
 * The metadata is a format number, the scan's size and the spacing, then for each checkpoint its
 * position and one DC value per component, all in the host's byte order. */
#include "scan.h"

constexpr int METADATA_FORMAT = 0x4a504701;
/* The metadata takes at most the scan's size divided by this, which is under 4% with the cache's
 * overhead. */
constexpr int SIZE_DIVISOR = 28;

typedef struct metadata_header {
    uint32_t format, scan_size, spacing;
} metadata_header;

static uint16_t read_dc_difference(const state_machine *m, uint32_t coder_index, uint64_t bits)
{
    symbol decoded = look_up_symbol(m, get_table_start(coder_index, TABLE_DC), bits);
    if (decoded.length == NO_ENTRY)
        decoded = read_symbol(&m->coders[coder_index].dc, true, bits);
    return decoded.value;
}

void advance_checkpoint(checkpoint *point, uint32_t mcu, const scan *s,
                        const uint32_t *block_offsets)
{
    uint32_t restart = mcu - mcu % s->mcus_per_interval;
    if (restart > point->mcu)
        *point = (checkpoint){.mcu = restart};
    size_t per_mcu = s->blocks_per_mcu, end = mcu * per_mcu;
    for (size_t block = 0; block < per_mcu; block++) {
        uint32_t coder_index = s->machine->coder_of_block[block], sum = 0;
        for (size_t block_index = point->mcu * per_mcu + block; block_index < end;
             block_index += per_mcu)
            sum += read_dc_difference(s->machine, coder_index,
                                      peek_bits(s->data, block_offsets[block_index]));
        point->dc[s->jpeg->info.MCU_membership[block]] += (uint16_t)sum;
    }
    point->mcu = mcu;
    point->position = block_offsets[end];
}

static size_t get_dc_size(const scan *s)
{
    return (size_t)s->jpeg->info.comps_in_scan * sizeof(uint16_t);
}

static size_t get_entry_size(const scan *s)
{
    return sizeof(uint32_t) + get_dc_size(s);
}

/* The first checkpoint is the scan's start, and is not stored. */
static size_t get_metadata_size(const scan *s, uint32_t spacing)
{
    return sizeof(metadata_header) + (s->mcu_count - 1) / spacing * get_entry_size(s);
}

hr_bytes write_checkpoints(const scan *s, const uint32_t *block_offsets)
{
    size_t budget = s->bounds[s->interval_count] / 8 / SIZE_DIVISOR;
    if (budget < sizeof(metadata_header) + STREAM_COUNT * get_entry_size(s))
        return (hr_bytes){};
    size_t entry_count = (budget - sizeof(metadata_header)) / get_entry_size(s);
    metadata_header header = {METADATA_FORMAT, (uint32_t)s->jpeg->source.bytes_in_buffer,
                              (uint32_t)((s->mcu_count - 1) / (entry_count + 1) + 1)};
    size_t size = get_metadata_size(s, header.spacing);
    uint8_t *out = s->jpeg->worker->alloc(s->jpeg->worker, size);
    if (!out)
        raise_jpeg_error(&s->jpeg->handler,
                         hr_fail(s->jpeg->handler.err, HR_ERR_MEMORY, "out of memory"));
    hr_bytes metadata = {out, size};
    out = mempcpy(out, &header, sizeof header);
    checkpoint point = {0};
    for (uint32_t mcu = header.spacing; mcu < s->mcu_count; mcu += header.spacing) {
        advance_checkpoint(&point, mcu, s, block_offsets);
        out = mempcpy(out, &point.position, sizeof point.position);
        out = mempcpy(out, point.dc, get_dc_size(s));
    }
    return metadata;
}

static metadata_header read_metadata_header(hr_bytes metadata)
{
    metadata_header header;
    memcpy(&header, metadata.data, sizeof header);
    return header;
}

uint32_t get_checkpoint_spacing(const scan *s, hr_bytes metadata)
{
    if (metadata.size < sizeof(metadata_header))
        return 0;
    metadata_header header = read_metadata_header(metadata);
    bool is_valid = header.format == METADATA_FORMAT &&
                    header.scan_size == s->jpeg->source.bytes_in_buffer && header.spacing > 0 &&
                    header.spacing <= s->mcu_count &&
                    metadata.size == get_metadata_size(s, header.spacing);
    return is_valid ? header.spacing : 0;
}

checkpoint read_checkpoint(const scan *s, hr_bytes metadata, uint32_t mcu)
{
    uint32_t spacing = read_metadata_header(metadata).spacing, index = mcu / spacing;
    checkpoint point = {.mcu = index * spacing};
    if (point.mcu >= s->mcu_count) {
        point.position = UINT32_MAX;
    } else if (index > 0) {
        const uint8_t *entry =
            metadata.data + sizeof(metadata_header) + (index - 1) * get_entry_size(s);
        memcpy(&point.position, entry, sizeof point.position);
        memcpy(point.dc, entry + sizeof point.position, get_dc_size(s));
    }
    return point;
}
