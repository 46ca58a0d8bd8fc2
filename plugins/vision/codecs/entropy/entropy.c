/* Decodes a region's rows of MCUs, one row for each bitstream, and passes them to libjpeg in order.
 */
#include "entropy.h"
#include "idct.h"
#include "library_modules.h"
#include "scan.h"

constexpr int RING_ROWS = STREAM_COUNT + 2;
constexpr int ITERATIONS_PER_BLOCK = 4;

/* A row of MCUs, from a checkpoint to the region's right edge. */
typedef struct mcu_row {
    checkpoint start;
    uint32_t next_mcu, end_mcu; /* the range that is not yet assigned to a bitstream */
    JBLOCK *blocks;
    uint8_t *range_end; /* the end of the output of its bitstream's current range */
    bool is_complete;
} mcu_row;

typedef struct region_decoder {
    scan scan;
    entropy_decoder decoder;
    uint32_t first_column, end_column, end_row; /* in MCUs */

    /* Rows start from the checkpoints in `metadata` or, without it, from `block_offsets`. */
    hr_bytes metadata;
    const uint32_t *block_offsets;
    checkpoint last_checkpoint;

    uint32_t next_row, oldest_row; /* the ring holds those between them */
    mcu_row ring[RING_ROWS];
    bitstream_decoder streams[STREAM_COUNT];
    mcu_row *row_of_stream[STREAM_COUNT]; /* nullptr if it is idle */
} region_decoder;

[[noreturn]] static void fall_back(const region_decoder *region)
{
    raise_jpeg_error(&region->scan.jpeg->handler, ENTROPY_FALLBACK);
}

/* Assigns `stream` the row's next MCUs, up to the row's end or a restart marker. */
static void start_mcu_range(region_decoder *region, bitstream_decoder *stream, mcu_row *row)
{
    const scan *s = &region->scan;
    uint32_t interval = row->next_mcu / s->mcus_per_interval;
    uint32_t end_mcu = HR_MIN(row->end_mcu, (interval + 1) * s->mcus_per_interval);
    if (interval >= s->interval_count)
        fall_back(region);
    uint32_t position = row->next_mcu == row->start.mcu ? row->start.position : s->bounds[interval];
    if (position > s->bounds[interval + 1])
        fall_back(region);
    JBLOCK *first = row->blocks + (size_t)(row->next_mcu - row->start.mcu) * s->blocks_per_mcu;
    size_t count = (size_t)(end_mcu - row->next_mcu) * s->blocks_per_mcu;
    memset(first, 0, count * sizeof *first);
    *stream = (bitstream_decoder){.position = position, .out = (uint8_t *)first};
    row->range_end = (uint8_t *)(first + count);
    row->next_mcu = end_mcu;
}

static mcu_row *start_row(region_decoder *region)
{
    const scan *s = &region->scan;
    mcu_row *row = &region->ring[region->next_row % RING_ROWS];
    uint32_t left = region->next_row++ * s->mcus_per_row, first = left + region->first_column;
    if (region->block_offsets)
        advance_checkpoint(&region->last_checkpoint, first, s, region->block_offsets);
    row->start = region->block_offsets ? region->last_checkpoint
                                       : read_checkpoint(s, region->metadata, first);
    row->next_mcu = row->start.mcu;
    row->end_mcu = left + region->end_column;
    row->is_complete = false;
    return row;
}

/* Assigns a row to each idle bitstream. One that gets none duplicates another, with identical
 * stores. Returns how many iterations to run before the next check: fewer as a bitstream nears the
 * end of its range. */
static uint32_t assign_rows(region_decoder *region)
{
    size_t iteration_count = MAX_ITERATIONS;
    int active_index = 0;
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (!region->row_of_stream[i] &&
            region->next_row < HR_MIN(region->end_row, region->oldest_row + RING_ROWS)) {
            region->row_of_stream[i] = start_row(region);
            start_mcu_range(region, &region->streams[i], region->row_of_stream[i]);
        }
        if (region->row_of_stream[i]) {
            size_t blocks_left =
                (size_t)(region->row_of_stream[i]->range_end - region->streams[i].out) /
                sizeof(JBLOCK);
            iteration_count = HR_MIN(iteration_count, ITERATIONS_PER_BLOCK * blocks_left);
            active_index = i;
        }
    }
    for (int i = 0; i < STREAM_COUNT; i++)
        if (!region->row_of_stream[i])
            region->streams[i] = region->streams[active_index];
    return (uint32_t)iteration_count;
}

static void check_stream(region_decoder *region, int i)
{
    bitstream_decoder *stream = &region->streams[i];
    mcu_row *row = region->row_of_stream[i];
    if (!row)
        return;
    if (stream->out < row->range_end) {
        if (stream->failed || stream->position > region->scan.bounds[region->scan.interval_count])
            fall_back(region); /* the checkpoints are invalid */
    } else if (row->next_mcu < row->end_mcu) {
        start_mcu_range(region, stream, row);
    } else {
        row->is_complete = true;
        region->row_of_stream[i] = nullptr;
    }
}

static const mcu_row *decode_row(region_decoder *region, uint32_t y)
{
    if (region->next_row == 0)
        region->next_row = y; /* libjpeg has skipped the rows above */
    if (y < region->oldest_row || y >= region->end_row || y > region->next_row)
        fall_back(region);
    region->oldest_row = y;
    const mcu_row *requested_row = &region->ring[y % RING_ROWS];
    while (y == region->next_row || !requested_row->is_complete) {
        uint32_t iteration_count = assign_rows(region);
        region->scan.run_streams(region->scan.machine, region->scan.data, region->streams,
                                 iteration_count, DECODE);
        for (int i = 0; i < STREAM_COUNT; i++)
            check_stream(region, i);
    }
    return requested_row;
}

/* Turns a row's DC differences into values. */
static void accumulate_dc(const scan *s, const mcu_row *row)
{
    const struct jpeg_decompress_struct *info = &s->jpeg->info;
    JBLOCK *first = row->blocks;
    for (int c = 0; c < info->comps_in_scan; c++) {
        const int block_count = info->cur_comp_info[c]->MCU_blocks;
        uint16_t dc = row->start.dc[c];
        JBLOCK *blocks = first;
        for (uint32_t mcu = row->start.mcu; mcu < row->end_mcu; dc = 0) {
            uint32_t restart = (mcu / s->mcus_per_interval + 1) * s->mcus_per_interval;
            for (uint32_t end = HR_MIN(restart, row->end_mcu); mcu < end; mcu++) {
                for (int i = 0; i < block_count; i++)
                    blocks[i][0] = (JCOEF)(dc += (uint16_t)blocks[i][0]);
                blocks += s->blocks_per_mcu;
            }
        }
        first += block_count;
    }
}

/* Replaces libjpeg's decompress_data: fills `planes` with one row of MCUs. */
static int deliver_row(j_decompress_ptr info, JSAMPIMAGE planes)
{
    region_decoder *region = info->client_data;
    const scan *s = &region->scan;
    const mcu_row *row = decode_row(region, info->input_iMCU_row);
    accumulate_dc(s, row);

    uint32_t columns = region->end_column - region->first_column;
    JBLOCK *first =
        row->blocks + (size_t)(row->end_mcu - columns - row->start.mcu) * s->blocks_per_mcu;
    bool is_last = info->input_iMCU_row + 1 == info->total_iMCU_rows;
    for (int c = 0; c < info->comps_in_scan; c++) {
        jpeg_component_info *component = info->cur_comp_info[c];
        uint32_t width = (uint32_t)component->MCU_width;
        uint32_t count =
            HR_MIN(columns * width, component->width_in_blocks - region->first_column * width);
        for (int y = 0; y < (is_last ? component->last_row_height : component->MCU_height); y++) {
            block_row blocks = {component, first + (size_t)y * width, count};
            transform_block_row(info, region->decoder, blocks,
                                planes[component->component_index] + (size_t)y * DCTSIZE);
        }
        first += component->MCU_blocks;
    }
    info->output_iMCU_row++;
    info->input_iMCU_row++;
    return is_last ? JPEG_SCAN_COMPLETED : JPEG_ROW_COMPLETED;
}

/* The library calls this only for rows that it skips. */
static boolean skip_mcu(j_decompress_ptr info, JBLOCKROW *blocks)
{
    return TRUE;
}

/* Finds the MCUs that libjpeg may request. Vertical chroma interpolation reads one more row. */
static void select_mcus(region_decoder *region, const hr_codec_request *request,
                        uint32_t first_pixel_column)
{
    const struct jpeg_decompress_struct *info = &region->scan.jpeg->info;
    uint32_t width = DCTSIZE * (info->num_components > 1 ? (uint32_t)info->max_h_samp_factor : 1);
    region->first_column = first_pixel_column / width;
    region->end_column = (first_pixel_column + info->output_width - 1) / width + 1;
    uint32_t group = (uint32_t)info->max_v_samp_factor, margin = group > 1 ? group : 0;
    uint32_t last = (uint32_t)(request->y + request->height - 1) + margin;
    region->end_row = HR_MIN(last / (group * DCTSIZE) + 1, info->total_iMCU_rows);
}

entropy_decoder get_best_entropy_decoder(void)
{
    if (LIBJPEG_TURBO_VERSION_NUMBER >= FIRST_UNKNOWN_VERSION)
        return LIBRARY_DECODER;
#ifdef __x86_64__
    if (__builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
        __builtin_cpu_supports("avx2"))
        return AVX2_DECODER;
#endif
    return PORTABLE_DECODER;
}

bool install_entropy_decoder(decompressor *jpeg, entropy_decoder decoder,
                             const hr_codec_request *request, uint32_t first_pixel_column)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    region_decoder *region = allocate_scratch(jpeg, sizeof *region);
    *region = (region_decoder){.decoder = decoder, .metadata = request->note};
    scan *s = &region->scan;
    if (!open_scan(s, jpeg, decoder))
        return false;
    select_mcus(region, request, first_pixel_column);

    uint32_t mcu_count = region->end_row * s->mcus_per_row,
             spacing = get_checkpoint_spacing(s, region->metadata);
    unstuff_scan(s, spacing ? read_checkpoint(s, region->metadata, mcu_count + spacing - 1).position
                            : UINT32_MAX);
    if (!spacing) {
        bool has_new_note = request->struct_size > offsetof(hr_codec_request, new_note);
        hr_bytes *new_metadata = has_new_note ? request->new_note : nullptr;
        region->block_offsets = find_block_offsets(s, new_metadata ? s->mcu_count : mcu_count);
        if (!region->block_offsets)
            return false;
        if (new_metadata)
            region->metadata = *new_metadata = write_checkpoints(s, region->block_offsets);
        spacing = get_checkpoint_spacing(s, region->metadata);
    }
    if (spacing)
        region->block_offsets = nullptr;

    size_t row_blocks =
        (size_t)(region->end_column - region->first_column + spacing) * s->blocks_per_mcu;
    for (int i = 0; i < RING_ROWS; i++)
        region->ring[i].blocks = allocate_scratch(jpeg, (row_blocks + MAX_STEPS) * sizeof(JBLOCK));
    info->client_data = region;
    ((coefficient_module *)info->coef)->decompress_data = deliver_row;
    ((entropy_module *)info->entropy)->decode_mcu = skip_mcu;
    return true;
}

hr_bytes make_checkpoints(decompressor *jpeg, entropy_decoder decoder)
{
    scan s;
    if (!open_scan(&s, jpeg, decoder))
        return (hr_bytes){};
    unstuff_scan(&s, UINT32_MAX);
    const uint32_t *block_offsets = find_block_offsets(&s, s.mcu_count);
    return block_offsets ? write_checkpoints(&s, block_offsets) : (hr_bytes){};
}
