#include "scan.h"

constexpr int MAX_SCAN_SIZE = 256 << 20; /* positions are 32-bit counts of bits */

bool open_scan(scan *s, decompressor *jpeg, entropy_decoder decoder)
{
    static const hr_local per_worker = {sizeof(state_machine)};
    struct jpeg_decompress_struct *info = &jpeg->info;
    if (info->arith_code || jpeg_has_multiple_scans(info) || jpeg->is_input_exhausted ||
        info->MCU_rows_in_scan != info->total_iMCU_rows ||
        jpeg->source.bytes_in_buffer > MAX_SCAN_SIZE)
        return false;
    *s = (scan){.jpeg = jpeg,
                .machine = jpeg->worker->local(jpeg->worker, &per_worker),
                .run_streams = decoder == AVX2_DECODER ? run_streams_bmi2 : run_streams_portable,
                .blocks_per_mcu = (uint32_t)info->blocks_in_MCU,
                .mcus_per_row = info->MCUs_per_row,
                .mcu_count = info->MCUs_per_row * info->MCU_rows_in_scan};
    s->mcus_per_interval = info->restart_interval ? info->restart_interval : s->mcu_count;
    /* A block takes at least two bits, so this limits the memory that a forged header can demand.
     */
    if (!s->machine || (size_t)s->mcu_count * s->blocks_per_mcu > 4 * jpeg->source.bytes_in_buffer)
        return false;
    build_decoding_tables(s->machine, info);
    return true;
}

void unstuff_scan(scan *s, uint32_t bits)
{
    const uint8_t *in = s->jpeg->source.next_input_byte;
    const uint8_t *end = in + s->jpeg->source.bytes_in_buffer;
    size_t size = (size_t)(end - in),
           max_interval_count = (s->mcu_count - 1) / s->mcus_per_interval + 1;
    s->bounds = allocate_scratch(s->jpeg, (max_interval_count + 1) * sizeof *s->bounds);
    uint8_t *data = allocate_scratch(s->jpeg, size + MAX_OVERREAD_BYTES), *out = data;
    uint32_t count = s->bounds[0] = 0;
    while ((size_t)(out - data) <= bits / 8) {
        const uint8_t *marker = memchr(in, 0xff, (size_t)(end - in));
        size_t literal_size = (size_t)((marker ? marker : end) - in);
        out = mempcpy(out, in, literal_size);
        in += literal_size;
        if (end - in < 2)
            break;
        if (in[1] == 0)
            *out++ = 0xff;
        else if (in[1] == JPEG_RST0 + count % 8 && count + 1 < max_interval_count)
            s->bounds[++count] = 8 * (uint32_t)(out - data);
        else
            break;
        in += 2;
    }
    s->bounds[++count] = 8 * (uint32_t)(out - data);
    s->interval_count = count;
    memset(out, 0, MAX_OVERREAD_BYTES);
    s->data = data;
}
