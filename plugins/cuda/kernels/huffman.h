/* Parallel Huffman decoding with no index, after Weissenberger and Schmidt (arXiv 2111.09219).
 *
 * Each restart interval is cut into chunks of bits, one for each thread. A thread guesses the state
 * in which its chunk starts, and decodes it. It then takes the state in which the previous chunk
 * ended, until no state changes. Huffman decoders resynchronise quickly, so that takes few rounds,
 * and never more than there are chunks. A prefix sum then gives each chunk its block number and DC
 * values, and a last pass stores the coefficients that the output needs. */
#pragma once

#include "platform.h"

enum {
    MIN_CHUNK_BITS = 512,
    /* A lookup table has two halves: one by a code's first LOOKUP_BITS bits, and one by the next
     * LOOKUP_BITS after LONG_CODE_PREFIX_BITS ones, with which nearly all longer codes start. */
    LOOKUP_BITS = 10,
    LOOKUP_HALF = 1 << LOOKUP_BITS,
    LONG_CODE_PREFIX_BITS = MAX_CODE_LENGTH - LOOKUP_BITS,
    LONG_CODE_PREFIX = (1 << MAX_CODE_LENGTH) - LOOKUP_HALF,
    /* An entry holds the code's length, the value's length, and the coefficients that they span. */
    VALUE_LENGTH_SHIFT = 5,
    SPAN_SHIFT = 9,
    /* A chunk's sums are its DC differences by component, and then its number of blocks. */
    BLOCK_COUNT_SUM = MAX_COMPONENT_COUNT,
    SUM_COUNT,
};

DEVICE_CONSTANT uint8_t zigzag_to_natural_order[BLOCK_LENGTH] = ZIGZAG_TO_NATURAL_ORDER;

typedef struct decoder_state {
    uint32_t bit_offset;
    uint16_t coefficient_index, block_index; /* in the block; in the MCU */
} decoder_state;

typedef struct chunk {
    decoder_state entry, exit;
    uint32_t sums[SUM_COUNT];
    uint32_t sums_before[SUM_COUNT]; /* over the interval's earlier chunks */
    uint32_t blocks_before_error;    /* UINT32_MAX if it holds no invalid symbol */
} chunk;

/* The thread block's shared memory. */
typedef struct huffman_decoder {
    huffman_table tables[HUFFMAN_TABLE_COUNT];
    uint16_t lookup[HUFFMAN_TABLE_COUNT][2 * LOOKUP_HALF];
    uint8_t natural_order[BLOCK_LENGTH];
    chunk chunks[HUFFMAN_THREAD_COUNT];
} huffman_decoder;

/* Which bits a thread decodes. */
typedef struct chunk_range {
    bool exists, is_first, is_last; /* in its interval */
    uint32_t interval, start, end, interval_end;
} chunk_range;

/* Returns the entry of the code that starts `bits`, or 0 if none of up to `max_length` bits does.
 */
DEVICE_FUNCTION uint32_t search_code(const huffman_decoder *decoder, uint32_t table_index,
                                     uint32_t bits, uint32_t max_length)
{
    const huffman_table *table = &decoder->tables[table_index];
    uint32_t first_code = 0, first_symbol = 0;
    for (uint32_t length = 1; length <= max_length; length++) {
        const uint32_t count = table->code_counts[length - 1];
        const uint32_t index = (bits >> (MAX_CODE_LENGTH - length)) - first_code;
        if (index < count) {
            const uint32_t symbol = table->symbols[first_symbol + index],
                           value_length = symbol & 15;
            const bool ends_block =
                table_index >= FIRST_AC_TABLE && !value_length && symbol != 0xf0;
            const uint32_t span = ends_block ? (uint32_t)BLOCK_LENGTH : (symbol >> 4) + 1;
            return length | value_length << VALUE_LENGTH_SHIFT | span << SPAN_SHIFT;
        }
        first_code = (first_code + count) << 1;
        first_symbol += count;
    }
    return 0;
}

DEVICE_FUNCTION void init_decoder(huffman_decoder *decoder, const jpeg_image *image)
{
    FOR_EACH_THREAD (thread) {
        for (uint32_t i = thread; i < sizeof decoder->tables; i += HUFFMAN_THREAD_COUNT)
            ((uint8_t *)decoder->tables)[i] = ((const uint8_t *)image->tables)[i];
        if (thread < BLOCK_LENGTH)
            decoder->natural_order[thread] = zigzag_to_natural_order[thread];
    }
    FOR_EACH_THREAD (thread)
        for (uint32_t table = 0; table < HUFFMAN_TABLE_COUNT; table++)
            for (uint32_t i = thread; i < LOOKUP_HALF; i += HUFFMAN_THREAD_COUNT) {
                decoder->lookup[table][i] =
                    (uint16_t)search_code(decoder, table, i << LONG_CODE_PREFIX_BITS, LOOKUP_BITS);
                decoder->lookup[table][LOOKUP_HALF + i] =
                    (uint16_t)search_code(decoder, table, LONG_CODE_PREFIX | i, MAX_CODE_LENGTH);
            }
}

/* Returns the entry of the code that starts the 16 `bits`, or 0 if it is invalid. */
DEVICE_FUNCTION uint32_t look_up_code(const huffman_decoder *decoder, uint32_t table, uint32_t bits)
{
    const uint32_t entry =
        decoder->lookup[table][bits >= LONG_CODE_PREFIX ? LOOKUP_HALF + bits % LOOKUP_HALF
                                                        : bits >> LONG_CODE_PREFIX_BITS];
    return entry ? entry : search_code(decoder, table, bits, MAX_CODE_LENGTH);
}

DEVICE_FUNCTION uint32_t get_chunks_per_interval(const jpeg_image *image)
{
    return HR_MAX(HUFFMAN_THREAD_COUNT / image->interval_count, 1);
}

DEVICE_FUNCTION chunk_range get_chunk_range(const jpeg_image *image, uint32_t first_interval,
                                            uint32_t thread)
{
    const uint32_t chunk_count = get_chunks_per_interval(image), index = thread % chunk_count;
    chunk_range range = {false, index == 0, index == chunk_count - 1,
                         first_interval + thread / chunk_count};
    range.exists = range.interval < image->interval_count;
    if (range.exists) {
        const uint32_t *offsets = GET_POINTER(uint32_t, image->interval_offsets) + range.interval;
        const uint32_t length =
            HR_MAX((offsets[1] - offsets[0]) / chunk_count + 1, (uint32_t)MIN_CHUNK_BITS);
        range.interval_end = offsets[1];
        range.start = HR_MIN(offsets[0] + index * length, range.interval_end);
        range.end = HR_MIN(range.start + length, range.interval_end);
    }
    return range;
}

/* Returns the coefficients of the MCU at (`column`, `row`), or null if the output needs none. */
DEVICE_FUNCTION int16_t *get_mcu(const jpeg_image *image, int16_t *coefficients, uint32_t column,
                                 uint32_t row)
{
    const uint32_t x = column - image->first_mcu_column, y = row - image->first_mcu_row;
    if (x >= image->mcu_column_count || y >= image->mcu_row_count)
        return NULL;
    return coefficients +
           (size_t)(y * image->mcu_column_count + x) * image->mcu_block_count * BLOCK_LENGTH;
}

DEVICE_FUNCTION uint32_t load_word(const jpeg_image *image, const uint32_t *words, uint32_t index)
{
    ASSERT_IN_BOUNDS(4 * index + 4 <=
                     SCAN_PADDING +
                         GET_POINTER(uint32_t, image->interval_offsets)[image->interval_count] / 8);
    return swap_bytes(words[index]);
}

/* Decodes a chunk from its entry state. Unless `stores`, sets its exit state, sums and first error.
 * Otherwise writes to `coefficients` its blocks, from number `block` of the image to `end_block`.
 */
DEVICE_FUNCTION void decode_chunk(const huffman_decoder *decoder, const jpeg_image *image, chunk *c,
                                  chunk_range range, bool stores, int16_t *coefficients,
                                  uint32_t block, uint32_t end_block)
{
    const uint32_t *words = GET_POINTER(uint32_t, image->scan);
    const uint32_t mcu_block_count = image->mcu_block_count, mcus_per_row = image->mcus_per_row;
    const uint32_t dc_tables = image->block_dc_tables, ac_tables = image->block_ac_tables;
    const uint32_t components = image->block_components;
    uint32_t offset = c->entry.bit_offset, k = c->entry.coefficient_index;
    uint32_t block_index = c->entry.block_index, blocks_before_error = UINT32_MAX;
    uint32_t dc[MAX_COMPONENT_COUNT];
    UNROLL
    for (uint32_t i = 0; i < MAX_COMPONENT_COUNT; i++)
        dc[i] = stores ? c->sums_before[i] : 0;
    uint32_t column = block / mcu_block_count % mcus_per_row;
    uint32_t row = block / mcu_block_count / mcus_per_row;
    int16_t *mcu = stores ? get_mcu(image, coefficients, column, row) : NULL;

    /* The third word is loaded ahead of its use, to hide the latency. */
    uint32_t high = load_word(image, words, offset / 32);
    uint32_t low = load_word(image, words, offset / 32 + 1);
    uint32_t next = load_word(image, words, offset / 32 + 2);
    while (offset < range.end && (!stores || block < end_block)) {
        const uint32_t bits = extract_bits(high, low, offset);
        const uint32_t table = (k ? ac_tables : dc_tables) >> 2 * block_index & 3;
        const uint32_t entry = look_up_code(decoder, table, bits >> 16);
        /* A wrong guess can meet an invalid code, and must go on. */
        const uint32_t code_length = entry ? entry % (1 << VALUE_LENGTH_SHIFT) : 1;
        const uint32_t value_length = entry >> VALUE_LENGTH_SHIFT & 15;

        uint32_t value = 0; /* modulo 2^32, and stored modulo 2^16, as in libjpeg */
        if (stores || k == 0) {
            const uint32_t value_bits = bits << code_length;
            value = extract_bits(0, value_bits, value_length);
            value -= value_bits >> 31 ? 0 : (1u << value_length) - 1;
        }
        if (k == 0) {
            const uint32_t component = components >> 2 * block_index & 3, difference = value;
            UNROLL
            for (uint32_t i = 0; i < MAX_COMPONENT_COUNT; i++) {
                dc[i] += i == component ? difference : 0;
                value = i == component ? dc[i] : value;
            }
        }
        k += entry >> SPAN_SHIFT;
        if (stores && mcu && value && k - 1 < BLOCK_LENGTH) {
            ASSERT_IN_BOUNDS(block_index < mcu_block_count);
            mcu[block_index * BLOCK_LENGTH + decoder->natural_order[k - 1]] = (int16_t)value;
        }

        const uint32_t end = offset + code_length + value_length;
        if (!stores && (!entry || (k > BLOCK_LENGTH && value_length) || end > range.interval_end))
            blocks_before_error = HR_MIN(blocks_before_error, block);
        if (end / 32 != offset / 32) {
            high = low;
            low = next;
            next = load_word(image, words, end / 32 + 2);
        }
        offset = end;
        if (k < BLOCK_LENGTH)
            continue;

        k = 0;
        block++;
        block_index = block_index + 1 < mcu_block_count ? block_index + 1 : 0;
        if (stores && block_index == 0) {
            column = column + 1 < mcus_per_row ? column + 1 : 0;
            row += column == 0;
            mcu = get_mcu(image, coefficients, column, row);
        }
    }
    if (stores)
        return;
    c->exit.bit_offset = offset;
    c->exit.coefficient_index = (uint16_t)k;
    c->exit.block_index = (uint16_t)block_index;
    UNROLL
    for (uint32_t i = 0; i < MAX_COMPONENT_COUNT; i++)
        c->sums[i] = dc[i];
    c->sums[BLOCK_COUNT_SUM] = block;
    c->blocks_before_error = blocks_before_error;
}

/* Decodes each chunk of the intervals from `first_interval` on, until its entry state is right. */
DEVICE_FUNCTION void synchronize_chunks(huffman_decoder *decoder, const jpeg_image *image,
                                        uint32_t first_interval)
{
    SHARED bool is_stale[HUFFMAN_THREAD_COUNT];
    FOR_EACH_THREAD (thread) {
        const decoder_state guess = {get_chunk_range(image, first_interval, thread).start, 0, 0};
        decoder->chunks[thread].entry = guess;
        is_stale[thread] = true;
    }
    for (bool has_changed = true; IS_SET_IN_ANY_THREAD(has_changed);) {
        FOR_EACH_THREAD (thread)
            if (is_stale[thread])
                decode_chunk(decoder, image, &decoder->chunks[thread],
                             get_chunk_range(image, first_interval, thread), false, NULL, 0, 0);
        has_changed = false;
        FOR_EACH_THREAD (thread) {
            const chunk_range range = get_chunk_range(image, first_interval, thread);
            is_stale[thread] = false;
            if (range.is_first || range.start == range.end)
                continue;
            decoder_state *entry = &decoder->chunks[thread].entry;
            const decoder_state previous = decoder->chunks[thread - 1].exit;
            is_stale[thread] = entry->bit_offset != previous.bit_offset ||
                               entry->coefficient_index != previous.coefficient_index ||
                               entry->block_index != previous.block_index;
            *entry = previous;
            has_changed |= is_stale[thread];
        }
    }
}

/* A serial prefix sum, with a thread for each sum of each interval: it is short beside a chunk. */
DEVICE_FUNCTION void accumulate_sums(huffman_decoder *decoder, const jpeg_image *image)
{
    const uint32_t chunk_count = get_chunks_per_interval(image);
    FOR_EACH_THREAD (thread)
        for (uint32_t item = thread; item < HUFFMAN_THREAD_COUNT / chunk_count * SUM_COUNT;
             item += HUFFMAN_THREAD_COUNT) {
            chunk *chunks = decoder->chunks + (size_t)(item / SUM_COUNT * chunk_count);
            for (uint32_t i = 0, total = 0; i < chunk_count; i++) {
                chunks[i].sums_before[item % SUM_COUNT] = total;
                total += chunks[i].sums[item % SUM_COUNT];
            }
        }
}

/* Stores the chunk's coefficients. Returns false if it holds an error, or its interval is short. */
DEVICE_FUNCTION bool store_chunk(const huffman_decoder *decoder, const jpeg_image *image, chunk *c,
                                 chunk_range range, int16_t *coefficients)
{
    const uint32_t first_mcu = range.interval * image->mcus_per_interval;
    const uint32_t end_mcu = HR_MIN(first_mcu + image->mcus_per_interval, image->mcu_count);
    const uint32_t first = first_mcu * image->mcu_block_count + c->sums_before[BLOCK_COUNT_SUM];
    const uint32_t last = first + c->sums[BLOCK_COUNT_SUM], end = end_mcu * image->mcu_block_count;
    if (first >= end)
        return true; /* padding, or stray bytes, which libjpeg ignores too */
    if (c->blocks_before_error < end - first || (range.is_last && last < end))
        return false;
    const uint32_t row_block_count = image->mcus_per_row * image->mcu_block_count;
    if (last >= image->first_mcu_row * row_block_count &&
        first < (image->first_mcu_row + image->mcu_row_count) * row_block_count)
        decode_chunk(decoder, image, c, range, true, coefficients, first, end);
    return true;
}

KERNEL(decode_huffman, HUFFMAN_THREAD_COUNT)
{
    SHARED huffman_decoder decoder;
    const task *t = tasks[blockIdx.x];
    const jpeg_image *image = GET_POINTER(const jpeg_image, t->jpeg);
    coefficient_row *rows = GET_POINTER(coefficient_row, t->op.inputs[COEFFICIENT_INPUT].address);
    const uint32_t row_count = get_region_block_count(image) * BLOCK_SIDE;
    const coefficient_row zeros = {{0}};
    FOR_EACH_THREAD (thread)
        for (uint32_t i = thread; i < row_count; i += HUFFMAN_THREAD_COUNT)
            rows[i] = zeros;
    init_decoder(&decoder, image);

    /* If there are more intervals than threads, each is one chunk. */
    for (uint32_t first = 0; first < image->interval_count; first += HUFFMAN_THREAD_COUNT) {
        synchronize_chunks(&decoder, image, first);
        accumulate_sums(&decoder, image);
        FOR_EACH_THREAD (thread) {
            const chunk_range range = get_chunk_range(image, first, thread);
            if (range.exists &&
                !store_chunk(&decoder, image, &decoder.chunks[thread], range, (int16_t *)rows))
                *error_flag = 1;
        }
    }
}
