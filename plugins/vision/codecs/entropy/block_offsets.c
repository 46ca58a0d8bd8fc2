/* Finds the bit offset of each block of a scan, without decoding its values.
 *
 * The decoders start at restart markers if there are any. Otherwise they start speculatively: a
 * Huffman decoder that starts at an arbitrary bit soon synchronises with the true symbol
 * boundaries, and is right from there on. So speculative decoders start at even distances ahead of
 * the primary one. When the primary decoder reaches a block offset that a speculative one has also
 * found, it adopts that decoder's offsets and position. */
#include "scan.h"

constexpr int OVERRUN = MAX_STEPS + 1;
constexpr int SPECULATIVE_BLOCK_LIMIT = 4096;
constexpr int MIN_SPACING_BITS = 2048; /* bits between speculative decoders */

/* A bitstream, and the block offsets that it has found. */
typedef struct offset_decoder {
    bitstream_decoder stream;
    uint32_t *block_offsets;
    uint32_t limit; /* it stops at this many offsets; the array has capacity for OVERRUN more */
    bool is_retired;
} offset_decoder;

static uint32_t count_offsets(const offset_decoder *decoder)
{
    return (uint32_t)((uint32_t *)decoder->stream.out - decoder->block_offsets);
}

static void start_decoder(offset_decoder *decoder, uint32_t position)
{
    decoder->block_offsets[0] = position;
    decoder->stream =
        (bitstream_decoder){.position = position, .out = (uint8_t *)(decoder->block_offsets + 1)};
    decoder->is_retired = false;
}

static offset_decoder create_decoder(const scan *s, uint32_t limit)
{
    uint32_t *block_offsets =
        allocate_scratch(s->jpeg, ((size_t)limit + OVERRUN) * sizeof *block_offsets);
    return (offset_decoder){.stream.out = (uint8_t *)block_offsets,
                            .block_offsets = block_offsets,
                            .limit = limit,
                            .is_retired = true};
}

static bool is_active(const offset_decoder *decoder, uint32_t end)
{
    return !decoder->is_retired && !decoder->stream.failed &&
           count_offsets(decoder) < decoder->limit && decoder->stream.position <= end;
}

/* Runs the active decoders, of which there must be at least one. The other bitstreams duplicate an
 * active one. */
static void run_decoders(const scan *s, offset_decoder *decoders, uint32_t iteration_count)
{
    uint32_t end = s->bounds[s->interval_count];
    bool active[STREAM_COUNT];
    bitstream_decoder streams[STREAM_COUNT], duplicate = {0};
    for (int i = 0; i < STREAM_COUNT; i++)
        if ((active[i] = is_active(&decoders[i], end)))
            duplicate = decoders[i].stream;
    for (int i = 0; i < STREAM_COUNT; i++)
        streams[i] = active[i] ? decoders[i].stream : duplicate;
    s->run_streams(s->machine, s->data, streams, iteration_count, SKIP);
    for (int i = 0; i < STREAM_COUNT; i++)
        if (active[i])
            decoders[i].stream = streams[i];
}

/* Returns the index of the first block offset at or after `position`, or else of the last. */
static uint32_t find_first_offset(const offset_decoder *decoder, uint32_t position)
{
    uint32_t low = 0;
    for (uint32_t count = count_offsets(decoder); count > 1; count -= count / 2)
        low += decoder->block_offsets[low + count / 2 - 1] < position ? count / 2 : 0;
    return low;
}

/* Retires `speculative_decoder` if `primary_decoder` has synchronised with it or passed it. */
static void try_merge(const scan *s, offset_decoder *primary_decoder,
                      offset_decoder *speculative_decoder)
{
    uint32_t last = count_offsets(primary_decoder) - 1,
             position = primary_decoder->block_offsets[last];
    if (position < speculative_decoder->block_offsets[0])
        return;
    uint32_t match_index = find_first_offset(speculative_decoder, position);
    if (speculative_decoder->block_offsets[match_index] < position) {
        speculative_decoder->is_retired = true;
    } else if (speculative_decoder->block_offsets[match_index] == position &&
               match_index % s->machine->period == last % s->machine->period) {
        uint32_t adopted_count = count_offsets(speculative_decoder) - 1 - match_index;
        adopted_count =
            HR_MIN(adopted_count, primary_decoder->limit - count_offsets(primary_decoder));
        memcpy(primary_decoder->stream.out, speculative_decoder->block_offsets + match_index + 1,
               adopted_count * sizeof *speculative_decoder->block_offsets);
        primary_decoder->stream = speculative_decoder->stream;
        primary_decoder->stream.out =
            (uint8_t *)(primary_decoder->block_offsets + last + 1 + adopted_count);
        speculative_decoder->is_retired = true;
    }
}

/* Spaces the speculative decoders evenly over most of the bits that the remaining requested blocks
 * are estimated to take. */
static void start_speculative_decoders(const scan *s, offset_decoder *decoders)
{
    const offset_decoder *primary_decoder = &decoders[0];
    uint32_t end = s->bounds[1], position = primary_decoder->stream.position;
    uint64_t remaining_count =
        (uint64_t)s->mcu_count * s->blocks_per_mcu + 1 - count_offsets(primary_decoder);
    uint64_t requested_count = primary_decoder->limit - count_offsets(primary_decoder);
    requested_count =
        HR_MIN(requested_count < remaining_count ? requested_count * 7 / 8 : requested_count,
               STREAM_COUNT * SPECULATIVE_BLOCK_LIMIT / 2);
    uint32_t spacing = (uint32_t)HR_MAX(
        (end - position) * requested_count / remaining_count / STREAM_COUNT, MIN_SPACING_BITS);
    for (uint32_t i = 1; i < STREAM_COUNT; i++)
        start_decoder(&decoders[i], position + i * spacing);
}

static bool find_offsets_speculatively(const scan *s, offset_decoder *decoders)
{
    offset_decoder *primary_decoder = &decoders[0];
    uint32_t end = s->bounds[1];
    start_decoder(primary_decoder, 0);
    for (int next = STREAM_COUNT; is_active(primary_decoder, end);) {
        if (next == STREAM_COUNT) {
            start_speculative_decoders(s, decoders);
            next = 1;
        }
        run_decoders(s, decoders, MAX_ITERATIONS);
        for (; next < STREAM_COUNT && is_active(primary_decoder, end); next++) {
            try_merge(s, primary_decoder, &decoders[next]);
            if (!decoders[next].is_retired)
                break;
        }
        /* An unsynchronised decoder may read an invalid code, so it restarts one bit later. The
         * last byte may be padding. */
        for (offset_decoder *speculative_decoder = decoders + next;
             speculative_decoder < decoders + STREAM_COUNT; speculative_decoder++)
            if (speculative_decoder->stream.failed &&
                speculative_decoder->stream.position + 8 < end)
                start_decoder(speculative_decoder, speculative_decoder->stream.position + 1);
    }
    return count_offsets(primary_decoder) >= primary_decoder->limit &&
           primary_decoder->block_offsets[primary_decoder->limit - 1] <= end;
}

static bool find_offsets_by_interval(const scan *s, offset_decoder *decoders,
                                     uint32_t *block_offsets, uint32_t blocks)
{
    uint32_t per_interval = s->mcus_per_interval * s->blocks_per_mcu;
    uint32_t count = (blocks - 1) / per_interval + 1, end = s->bounds[s->interval_count];
    if (count > s->interval_count)
        return false;
    uint32_t interval_of[STREAM_COUNT] = {0};
    for (uint32_t started_count = 0, finished_count = 0; finished_count < count;) {
        uint32_t iteration_count = MAX_ITERATIONS;
        for (int i = 0; i < STREAM_COUNT; i++) {
            offset_decoder *decoder = &decoders[i];
            if (decoder->is_retired && started_count < count) {
                start_decoder(decoder, s->bounds[started_count]);
                decoder->limit = HR_MIN(per_interval, blocks - started_count * per_interval) + 1;
                interval_of[i] = started_count++;
            }
            if (!decoder->is_retired)
                iteration_count = HR_MIN(iteration_count, decoder->limit - count_offsets(decoder));
        }
        run_decoders(s, decoders, iteration_count);
        for (int i = 0; i < STREAM_COUNT; i++) {
            offset_decoder *decoder = &decoders[i];
            if (decoder->is_retired || is_active(decoder, end))
                continue;
            if (count_offsets(decoder) < decoder->limit ||
                decoder->block_offsets[decoder->limit - 1] > s->bounds[interval_of[i] + 1])
                return false;
            memcpy(block_offsets + (size_t)interval_of[i] * per_interval, decoder->block_offsets,
                   (decoder->limit - 1) * sizeof *block_offsets);
            decoder->is_retired = true;
            finished_count++;
        }
    }
    return true;
}

const uint32_t *find_block_offsets(const scan *s, uint32_t mcu_count)
{
    build_skipping_tables(s->machine);
    uint32_t blocks = mcu_count * s->blocks_per_mcu;
    offset_decoder decoders[STREAM_COUNT], result = create_decoder(s, blocks + 1);
    bool is_speculative = s->mcus_per_interval >= s->mcu_count;
    uint32_t per_interval = HR_MIN(s->mcus_per_interval, mcu_count) * s->blocks_per_mcu;
    for (int i = 0; i < STREAM_COUNT; i++)
        decoders[i] = !is_speculative ? create_decoder(s, per_interval + 1)
                      : i             ? create_decoder(s, SPECULATIVE_BLOCK_LIMIT)
                                      : result;
    bool is_intact = is_speculative
                         ? find_offsets_speculatively(s, decoders)
                         : find_offsets_by_interval(s, decoders, result.block_offsets, blocks);
    return is_intact ? result.block_offsets : nullptr;
}
