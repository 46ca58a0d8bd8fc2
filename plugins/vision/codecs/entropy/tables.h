/* A scan's Huffman codes as a state machine, so that decoding a symbol takes no branch.
 *
 * A state is a block of the MCU and a coefficient index in it. The state selects a table, the next
 * bits select an entry, and the entry gives the bits to consume and the transition to the next
 * state. */
#pragma once

#include "../jpeg/library.h"

constexpr int INDEX_BITS = 10;
constexpr int TABLE_SIZE = 1 << INDEX_BITS;
constexpr int NO_ENTRY = 63; /* the length of an entry that leaves its symbol to read_symbol */
constexpr int NEW_BLOCK = 1 << 15; /* added to the length of a run that begins a block */
constexpr int END_OF_BLOCK_FLAG = sizeof(JBLOCK) << 16;

/* A block's states. Each range is indexed by the coefficients read, k. */
constexpr int STATE_ENDED = 64; /* k has reached 64 or, by an end-of-block symbol, jumped past it */
constexpr int STATE_LONG =
    128; /* the ones that start every long code are dropped; the rest follows */
constexpr int BLOCK_STATES = 192;
constexpr int MAX_STATES = D_MAX_BLOCKS_IN_MCU * BLOCK_STATES;

/* The last two are for skipping. Their entries pass over a run of several symbols. */
enum { TABLE_DC, TABLE_AC, TABLE_LONG, TABLE_DC_RUNS, TABLE_AC_RUNS, TABLES_PER_CODER };
constexpr int MAX_ENTRIES = MAX_COMPS_IN_SCAN * TABLES_PER_CODER * TABLE_SIZE;

/* A Huffman code in canonical form. */
typedef struct code_book {
    uint32_t ends[17]; /* by length: the first 16-bit pattern that starts with a longer code */
    int32_t symbol_offsets[17]; /* by length: added to a code, its index in `symbols` */
    const uint8_t *symbols;
} code_book;

/* The pair of codes that a component uses. */
typedef struct coder {
    code_book dc, ac;
    uint32_t long_prefix; /* how many ones start every AC code that is too long for an index */
} coder;

typedef struct state_machine {
    /* By entry. */
    uint16_t length[MAX_ENTRIES];
    uint8_t advance[MAX_ENTRIES];
    uint32_t bias[MAX_ENTRIES]; /* plus the entry's bits as a number, the value as a uint16_t */

    /* By state. */
    uint32_t decode_table[MAX_STATES], skip_table[MAX_STATES]; /* the table's first entry */
    uint32_t base[MAX_STATES]; /* plus an entry's advance, the next state */
    /* Shifted left by 16: the byte offset in the block of the coefficient that led to this state.
     * Plus END_OF_BLOCK_FLAG. */
    uint32_t store_offset[MAX_STATES];

    uint32_t period; /* the blocks after which the sequence of coders repeats */
    uint32_t coder_of_block[D_MAX_BLOCKS_IN_MCU];
    uint32_t coder_count;
    coder coders[MAX_COMPS_IN_SCAN];
} state_machine;

/* Builds the decoding tables from Huffman tables that libjpeg has validated. */
void build_decoding_tables(state_machine *m, const struct jpeg_decompress_struct *info);

/* Builds the skipping tables, whose entries consume several symbols at once. */
void build_skipping_tables(state_machine *m);

typedef struct symbol {
    uint32_t length; /* of the code and the value; NO_ENTRY if there is none */
    uint32_t advance;
    uint16_t value;
} symbol;

/* Decodes the symbol in the high bits of `bits` by a linear search. */
symbol read_symbol(const code_book *book, bool is_dc, uint64_t bits);

static inline uint32_t get_table_start(uint32_t coder_index, uint32_t table)
{
    return (coder_index * TABLES_PER_CODER + table) * TABLE_SIZE;
}

static inline uint32_t get_entry_index(uint32_t table, uint64_t bits)
{
    return (uint32_t)(bits >> (64 - INDEX_BITS)) + table;
}

/* Looks up the symbol in the high bits of `bits` in a decoding table, which lacks the rarest
 * symbols. */
static inline symbol look_up_symbol(const state_machine *m, uint32_t table, uint64_t bits)
{
    uint32_t entry = get_entry_index(table, bits), length = m->length[entry];
    return (symbol){length, m->advance[entry],
                    (uint16_t)((bits >> (64 - length)) + m->bias[entry])};
}
