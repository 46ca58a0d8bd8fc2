/* The two inner loops: decoding and skipping.
 *
 * Each writes its results to a list, and then scatters them. That is faster than one loop, in which
 * every load would follow a store to an address that is not yet known. */
#include "bitstream.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")
/* A compiler barrier. Reordering loads and stores across it would increase register pressure. */
#define COMPILER_BARRIER() __asm__ volatile("" ::: "memory")

/* The result of one step in each bitstream. For decoding it is a value, with
 * state_machine.store_offset in the high bits. For skipping it is the bits consumed so far, with
 * the count of started blocks in the high bits. */
typedef union step_result {
    uint32_t by_stream[STREAM_COUNT];
    uint32_t all __attribute__((vector_size(STREAM_COUNT * sizeof(uint32_t))));
} step_result;

static bool is_between_blocks(const state_machine *m, const bitstream_decoder *stream)
{
    return m->base[stream->state] % BLOCK_STATES == 0;
}

/* A decoding step that handles any symbol. A bitstream that fails keeps its position. */
static uint32_t decode_symbol_checked(const state_machine *m, const uint8_t *data,
                                      bitstream_decoder *stream)
{
    uint32_t position = stream->position, base = m->base[stream->state];
    symbol decoded = look_up_symbol(m, m->decode_table[stream->state], peek_bits(data, position));
    if (decoded.length == NO_ENTRY) {
        const coder *c = &m->coders[m->coder_of_block[base / BLOCK_STATES]];
        bool is_dc = is_between_blocks(m, stream);
        position -= stream->state % BLOCK_STATES >= STATE_LONG ? c->long_prefix : 0;
        decoded = read_symbol(is_dc ? &c->dc : &c->ac, is_dc, peek_bits(data, position));
    }
    stream->failed = decoded.length == NO_ENTRY;
    if (stream->failed)
        return m->store_offset[STATE_LONG];
    stream->position = position + decoded.length;
    stream->state = base + decoded.advance;
    return m->store_offset[stream->state] + decoded.value;
}

/* An iteration assumes that its table entries exist and fit the loaded bits. If they do not, these
 * functions repeat it. */
__attribute__((cold, noinline)) static void redo_decoding_iteration(const state_machine *m,
                                                                    const uint8_t *data,
                                                                    bitstream_decoder *streams,
                                                                    int i, step_result *iteration)
{
    for (int step = 0; step < STEPS_PER_ITERATION; step++)
        iteration[step].by_stream[i] = decode_symbol_checked(m, data, &streams[i]);
}

__attribute__((cold, noinline)) static void redo_skipping_iteration(const state_machine *m,
                                                                    const uint8_t *data,
                                                                    bitstream_decoder *streams,
                                                                    int i, step_result *iteration)
{
    bitstream_decoder *stream = &streams[i];
    uint32_t origin = stream->position,
             started_block_count = iteration[-1].by_stream[i] / NEW_BLOCK;
    stream->position += iteration[-1].by_stream[i] % NEW_BLOCK;
    for (int step = 0; step < STEPS_PER_ITERATION; step++) {
        bool starts_block = is_between_blocks(m, stream);
        decode_symbol_checked(m, data, stream);
        started_block_count += starts_block && !stream->failed;
        iteration[step].by_stream[i] = started_block_count * NEW_BLOCK + stream->position - origin;
    }
    stream->position = origin;
}

INLINE void run_decoding_iteration(const state_machine *m, const uint8_t *data,
                                   bitstream_decoder *streams, step_result *iteration)
{
    uint64_t bits[STREAM_COUNT];
    uint32_t state[STREAM_COUNT];
    UNROLLED for (int i = 0; i < STREAM_COUNT; i++)
    {
        bits[i] =
            peek_bits(data, streams[i].position) | 1; /* a sentinel bit that counts the shifts */
        state[i] = streams[i].state;
    }
    UNROLLED for (int step = 0; step < STEPS_PER_ITERATION; step++)
    {
        UNROLLED for (int i = 0; i < STREAM_COUNT; i++)
        {
            uint32_t entry = get_entry_index(m->decode_table[state[i]], bits[i]);
            uint32_t length = m->length[entry];
            uint64_t before = bits[i];
            bits[i] <<= length;
            state[i] = m->base[state[i]] + m->advance[entry];
            iteration[step].by_stream[i] =
                (uint32_t)(before >> (-length & 63)) + m->bias[entry] + m->store_offset[state[i]];
            COMPILER_BARRIER();
        }
    }
    UNROLLED for (int i = 0; i < STREAM_COUNT; i++)
    {
        if (bits[i] << (63 - LOADED_BITS) == 0) {
            redo_decoding_iteration(m, data, streams, i, iteration);
        } else {
            streams[i].position += (uint32_t)__builtin_ctzll(bits[i]);
            streams[i].state = state[i];
        }
    }
}

/* All loads of an iteration precede its stores, so that none waits for a store's address. */
INLINE void load_iteration(uint32_t *results, const step_result *iteration, int i)
{
    UNROLLED for (int step = 0; step < STEPS_PER_ITERATION; step++)
    {
        results[step] = iteration[step].by_stream[i];
        COMPILER_BARRIER();
    }
}

INLINE void store_values(bitstream_decoder *streams, step_result *steps, const step_result *end)
{
    step_result consumed = {0};
    for (step_result *iteration = steps; iteration < end; iteration += STEPS_PER_ITERATION) {
        UNROLLED for (int step = 0; step < STEPS_PER_ITERATION; step++)
        {
            step_result ended = {.all = iteration[step].all & END_OF_BLOCK_FLAG};
            iteration[step].all += consumed.all - ended.all;
            consumed.all += ended.all;
        }
    }
    for (int i = 0; i < STREAM_COUNT; i++) {
        uint8_t *out = streams[i].out;
        for (const step_result *iteration = steps; iteration < end;
             iteration += STEPS_PER_ITERATION) {
            uint32_t results[STEPS_PER_ITERATION];
            load_iteration(results, iteration, i);
            UNROLLED for (int step = 0; step < STEPS_PER_ITERATION; step++) *
                (uint16_t *)(out + (results[step] >> 16)) = (uint16_t)results[step];
        }
        streams[i].out += consumed.by_stream[i] >> 16;
    }
}

/* The bitstreams' positions stay as they were before the first iteration. */
INLINE void run_skipping_iteration(const state_machine *m, const uint8_t *data,
                                   bitstream_decoder *streams, step_result *iteration)
{
    uint64_t bits[STREAM_COUNT];
    uint32_t state[STREAM_COUNT], consumed[STREAM_COUNT];
    UNROLLED for (int i = 0; i < STREAM_COUNT; i++)
    {
        consumed[i] = iteration[-1].by_stream[i];
        bits[i] = peek_bits(data, streams[i].position + consumed[i] % NEW_BLOCK);
        state[i] = streams[i].state;
    }
    UNROLLED for (int step = 0; step < STEPS_PER_ITERATION; step++)
    {
        UNROLLED for (int i = 0; i < STREAM_COUNT; i++)
        {
            uint32_t entry = get_entry_index(m->skip_table[state[i]], bits[i]);
            uint32_t length = m->length[entry];
            bits[i] <<= length & 63;
            state[i] = m->base[state[i]] + m->advance[entry];
            iteration[step].by_stream[i] = consumed[i] += length;
            COMPILER_BARRIER();
        }
    }
    UNROLLED for (int i = 0; i < STREAM_COUNT; i++)
    {
        if ((consumed[i] - iteration[-1].by_stream[i]) % NEW_BLOCK > LOADED_BITS)
            redo_skipping_iteration(m, data, streams, i, iteration);
        else
            streams[i].state = state[i];
    }
}

/* Every step stores its position as the end of its current block, so the last store is the true
 * end. */
INLINE void store_ends(const state_machine *m, bitstream_decoder *streams,
                       const bitstream_decoder *before, const step_result *steps,
                       const step_result *end)
{
    for (int i = 0; i < STREAM_COUNT; i++) {
        uint32_t *ends = (uint32_t *)streams[i].out - is_between_blocks(m, &before[i]);
        uint32_t origin = streams[i].position, last = end[-1].by_stream[i];
        for (const step_result *iteration = steps; iteration < end;
             iteration += STEPS_PER_ITERATION) {
            uint32_t consumed[STEPS_PER_ITERATION];
            load_iteration(consumed, iteration, i);
            UNROLLED for (int step = 0; step < STEPS_PER_ITERATION; step++)
                ends[consumed[step] / NEW_BLOCK] = origin + consumed[step] % NEW_BLOCK;
        }
        streams[i].position += last % NEW_BLOCK;
        streams[i].out = (uint8_t *)(ends + last / NEW_BLOCK + is_between_blocks(m, &streams[i]));
    }
}

INLINE void run_iterations(const state_machine *m, const uint8_t *data, bitstream_decoder *streams,
                           uint32_t iteration_count, bitstream_task task)
{
    step_result results[1 + MAX_STEPS],
        *steps = results + 1, *end = steps + (size_t)iteration_count * STEPS_PER_ITERATION;
    bitstream_decoder local_streams[STREAM_COUNT]; /* on the stack, they need no register */
    memcpy(local_streams, streams, sizeof local_streams);
    if (task == DECODE) {
        for (step_result *iteration = steps; iteration < end; iteration += STEPS_PER_ITERATION)
            run_decoding_iteration(m, data, local_streams, iteration);
        store_values(local_streams, steps, end);
    } else {
        steps[-1] = (step_result){0};
        for (step_result *iteration = steps; iteration < end; iteration += STEPS_PER_ITERATION)
            run_skipping_iteration(m, data, local_streams, iteration);
        store_ends(m, local_streams, streams, steps, end);
    }
    memcpy(streams, local_streams, sizeof local_streams);
}

void run_streams_portable(const state_machine *m, const uint8_t *data,
                          bitstream_decoder streams[STREAM_COUNT], uint32_t iteration_count,
                          bitstream_task task)
{
    run_iterations(m, data, streams, iteration_count, task);
}

#ifdef __x86_64__
__attribute__((target("bmi,bmi2")))
#endif
void run_streams_bmi2(const state_machine *m, const uint8_t *data,
                      bitstream_decoder streams[STREAM_COUNT], uint32_t iteration_count,
                      bitstream_task task)
{
    run_iterations(m, data, streams, iteration_count, task);
}
