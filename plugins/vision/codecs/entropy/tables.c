#include "tables.h"

/* A run of symbols covers at most this many coefficients, not counting an end of block. So runs
 * are safe until that close to a block's last coefficient, where the next block would start. */
constexpr int MAX_RUN_LENGTH = 7;
/* A block's last coefficient is written last, so until then it can receive unused values. A run of
 * zeros that overshoots also writes its value there, as in libjpeg. */
constexpr int LAST_COEFFICIENT_OFFSET = sizeof(JBLOCK) - sizeof(JCOEF);

/* clang-format off */
static const uint8_t natural_order[DCTSIZE2] = {
     0,  1,  8, 16,  9,  2,  3, 10, 17, 24, 32, 25, 18, 11,  4,  5,
    12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13,  6,  7, 14, 21, 28,
    35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
    58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63,
};
/* clang-format on */

static uint32_t get_advance(uint32_t symbol_byte, bool is_dc)
{
    uint32_t zeros = symbol_byte >> 4, size = symbol_byte & 15;
    return is_dc || size || zeros == 15 ? zeros + 1 : STATE_ENDED;
}

symbol read_symbol(const code_book *book, bool is_dc, uint64_t bits)
{
    uint32_t length = 1;
    while (length <= 16 && bits >> 48 >= book->ends[length])
        length++;
    if (length > 16)
        return (symbol){.length = NO_ENTRY};
    uint32_t byte = book->symbols[(int32_t)(bits >> (64 - length)) + book->symbol_offsets[length]];
    uint32_t size = byte & 15, mask = (1u << size) - 1;
    uint32_t value = (uint32_t)(bits >> (64 - length - size)) & mask;
    return (symbol){length + size, get_advance(byte, is_dc),
                    (uint16_t)(value > mask / 2 ? value : value - mask)};
}

static void build_code_book(code_book *book, const JHUFF_TBL *table)
{
    int32_t code = 0, count = 0;
    book->ends[0] = 0;
    book->symbols = table->huffval;
    for (int length = 1; length <= 16; length++) {
        code *= 2;
        book->symbol_offsets[length] = count - code;
        code += table->bits[length];
        count += table->bits[length];
        book->ends[length] = (uint32_t)code << (16 - length);
    }
}

static void fill_entries(state_machine *m, size_t first, size_t count, uint32_t length,
                         uint32_t advance)
{
    for (size_t i = 0; i < count; i++)
        m->length[first + i] = (uint16_t)length;
    memset(m->advance + first, (int)advance, count);
}

static void fill_bias(state_machine *m, size_t first, size_t count, uint32_t bias)
{
    for (size_t i = 0; i < count; i++)
        m->bias[first + i] = bias;
}

/* Adds the codes that start with `prefix` one bits, without that prefix. An index must hold a code
 * and the first bit of its value, which is the sign. */
static void build_table(state_machine *m, size_t start, const code_book *book, bool is_dc,
                        uint32_t prefix)
{
    fill_entries(m, start, TABLE_SIZE, NO_ENTRY, 0);
    for (uint32_t full = prefix + 1; full <= HR_MIN(prefix + INDEX_BITS - 1, 16); full++) {
        uint32_t length = full - prefix, ones = ((1u << prefix) - 1) << length;
        uint32_t first = HR_MAX(book->ends[full - 1] >> (16 - full), ones);
        size_t half = (size_t)TABLE_SIZE / 2 >> length;
        for (uint32_t code = first; code < book->ends[full] >> (16 - full); code++) {
            uint32_t byte = book->symbols[(int32_t)code + book->symbol_offsets[full]],
                     size = byte & 15;
            size_t offset = start + 2 * half * (code - ones);
            uint32_t bias = -((code - ones) << size);
            fill_entries(m, offset, 2 * half, length + size, get_advance(byte, is_dc));
            fill_bias(m, offset, half, size ? bias + 0x10000 - ((1u << size) - 1) : bias);
            fill_bias(m, offset + half, half, bias);
        }
    }
}

static void build_coder(state_machine *m, uint32_t index, const JHUFF_TBL *dc, const JHUFF_TBL *ac)
{
    coder *c = &m->coders[index];
    build_code_book(&c->dc, dc);
    build_code_book(&c->ac, ac);
    build_table(m, get_table_start(index, TABLE_DC), &c->dc, true, 0);
    build_table(m, get_table_start(index, TABLE_AC), &c->ac, false, 0);

    uint32_t first_long = c->ac.ends[INDEX_BITS - 1];
    c->long_prefix = (uint32_t)__builtin_clz(~(first_long << 16));
    size_t short_entries = first_long >> (16 - INDEX_BITS);
    if (c->long_prefix > 0) {
        size_t first = get_table_start(index, TABLE_AC) + short_entries,
               count = TABLE_SIZE - short_entries;
        fill_entries(m, first, count, c->long_prefix, STATE_LONG);
        fill_bias(m, first, count, 0);
    }
    build_table(m, get_table_start(index, TABLE_LONG), &c->ac, false, c->long_prefix);
}

static void build_states(state_machine *m, uint32_t block)
{
    uint32_t next = (block + 1) % m->period, first = block * BLOCK_STATES;
    uint32_t current = m->coder_of_block[block], following = m->coder_of_block[next];
    for (uint32_t k = 0; k < DCTSIZE2; k++) {
        uint32_t within = first + k, ended = within + STATE_ENDED, in_code = within + STATE_LONG;
        m->decode_table[within] = get_table_start(current, TABLE_AC);
        m->decode_table[ended] = get_table_start(following, TABLE_DC);
        m->decode_table[in_code] = m->skip_table[in_code] = get_table_start(current, TABLE_LONG);
        m->skip_table[within] =
            get_table_start(current, k + MAX_RUN_LENGTH < DCTSIZE2 ? TABLE_AC_RUNS : TABLE_AC);
        m->skip_table[ended] = get_table_start(following, TABLE_DC_RUNS);
        m->base[within] = m->base[in_code] = within;
        m->base[ended] = next * BLOCK_STATES;
        m->store_offset[within] = (uint32_t)sizeof(JCOEF) * natural_order[(k + 63) % 64] << 16;
        m->store_offset[in_code] = LAST_COEFFICIENT_OFFSET << 16;
        m->store_offset[ended] = (LAST_COEFFICIENT_OFFSET << 16) + END_OF_BLOCK_FLAG;
    }
    m->decode_table[first] = get_table_start(current, TABLE_DC);
    m->skip_table[first] = get_table_start(current, TABLE_DC_RUNS);
}

static bool repeats_after(const uint32_t *items, uint32_t count, uint32_t period)
{
    return count % period == 0 &&
           memcmp(items, items + period, (count - period) * sizeof *items) == 0;
}

void build_decoding_tables(state_machine *m, const struct jpeg_decompress_struct *info)
{
    const jpeg_component_info *first_components[MAX_COMPS_IN_SCAN];
    uint32_t blocks = (uint32_t)info->blocks_in_MCU;
    uint32_t count = 0;
    for (uint32_t block = 0; block < blocks; block++) {
        const jpeg_component_info *component = info->cur_comp_info[info->MCU_membership[block]];
        uint32_t index = 0;
        while (index < count && (first_components[index]->dc_tbl_no != component->dc_tbl_no ||
                                 first_components[index]->ac_tbl_no != component->ac_tbl_no))
            index++;
        if (index == count) {
            first_components[count++] = component;
            build_coder(m, index, info->dc_huff_tbl_ptrs[component->dc_tbl_no],
                        info->ac_huff_tbl_ptrs[component->ac_tbl_no]);
        }
        m->coder_of_block[block] = index;
    }
    m->coder_count = count;
    for (m->period = 1; !repeats_after(m->coder_of_block, blocks, m->period);)
        m->period++;
    for (uint32_t block = 0; block < m->period; block++)
        build_states(m, block);
}

/* Runs for every index width: those for `bits` start at entry 2^bits. An entry of length 0 means
 * that the bits hold no whole code. Runs are copied in whole vectors, hence the slack. */
typedef uint8_t run_vector __attribute__((vector_size(16), aligned(1), may_alias));
typedef struct run_tables {
    uint8_t length[2 * TABLE_SIZE + 16], advance[2 * TABLE_SIZE + 16];
} run_tables;

/* Fills `count` entries with one symbol, followed by each of the runs for `width` entries unless
 * it reaches too far. The pattern repeats, since the bits of the symbol's value do not matter. */
static void write_runs(run_tables *runs, size_t offset, size_t count, size_t width, uint8_t length,
                       uint8_t advance)
{
    for (size_t repeat = offset; repeat < offset + count; repeat += width)
        for (size_t i = 0; i < width; i += sizeof(run_vector)) {
            run_vector lengths = *(run_vector *)(runs->length + width + i);
            run_vector advances = *(run_vector *)(runs->advance + width + i);
            run_vector keep =
                (run_vector)((advances & (STATE_ENDED - 1)) + advance <= MAX_RUN_LENGTH);
            *(run_vector *)(runs->length + repeat + i) = (lengths & keep) + length;
            *(run_vector *)(runs->advance + repeat + i) = (advances & keep) + advance;
        }
}

/* Builds the runs for `bits`-bit indices from the narrower ones. Returns how many hold a code. */
static size_t build_runs(run_tables *runs, uint32_t bits, const code_book *book, bool is_dc)
{
    size_t size = (size_t)1 << bits, offset = 0;
    for (uint32_t length = 1; length <= bits; length++) {
        size_t count = size >> length;
        for (; offset < book->ends[length] >> (16 - bits); offset += count) {
            uint32_t byte =
                book->symbols[(int32_t)(offset >> (bits - length)) + book->symbol_offsets[length]];
            uint8_t total = (uint8_t)(length + (byte & 15)),
                    advance = (uint8_t)get_advance(byte, is_dc);
            if (total < bits && advance <= MAX_RUN_LENGTH) {
                write_runs(runs, size + offset, count, size >> total, total, advance);
                continue;
            }
            for (size_t i = size + offset; i < size + offset + count; i += sizeof(run_vector)) {
                *(run_vector *)(runs->length + i) = (run_vector){0} + total;
                *(run_vector *)(runs->advance + i) = (run_vector){0} + advance;
            }
        }
    }
    memset(runs->length + size + offset, 0, size - offset);
    memset(runs->advance + size + offset, 0, size - offset);
    return offset;
}

/* Makes a table of runs; where an index holds no whole code, it is the same as
 * `single_symbol_table`. */
static void build_run_table(state_machine *m, uint32_t start, uint32_t single_symbol_table,
                            run_tables *runs, const code_book *book, bool is_dc)
{
    size_t complete_count = build_runs(runs, INDEX_BITS, book, is_dc);
    uint16_t *lengths = m->length + start, mark = is_dc ? NEW_BLOCK : 0;
    for (size_t i = 0; i < complete_count; i++)
        lengths[i] = runs->length[TABLE_SIZE + i] + mark;
    memcpy(m->advance + start, runs->advance + TABLE_SIZE, complete_count);
    memcpy(lengths + complete_count, m->length + single_symbol_table + complete_count,
           (TABLE_SIZE - complete_count) * sizeof *lengths);
    memcpy(m->advance + start + complete_count, m->advance + single_symbol_table + complete_count,
           TABLE_SIZE - complete_count);
}

void build_skipping_tables(state_machine *m)
{
    for (uint32_t i = 0; i < m->coder_count; i++) {
        const coder *c = &m->coders[i];
        run_tables runs = {0};
        for (uint32_t bits = 1; bits < INDEX_BITS; bits++)
            build_runs(&runs, bits, &c->ac, false);
        build_run_table(m, get_table_start(i, TABLE_DC_RUNS), get_table_start(i, TABLE_DC), &runs,
                        &c->dc, true);
        build_run_table(m, get_table_start(i, TABLE_AC_RUNS), get_table_start(i, TABLE_AC), &runs,
                        &c->ac, false);
    }
}
