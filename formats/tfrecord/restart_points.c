#include "restart_points.h"

#include <zlib.h>

/* ---- Building ---- */

/* Points are as dense as the size budget allows, down to a spacing. Small records are read in long
 * runs, and need fewer. */
constexpr uint64_t DATA_BYTES_PER_INDEX_BYTE = 52;
constexpr uint64_t MIN_SPACING = 64 << 10;
constexpr uint64_t SMALL_RECORD_MIN_SPACING = 512 << 10;

struct restart_point_builder {
    hr_indexer *indexer;
    const stream *input;
    stream *probe;
    uint64_t point_count, data_size;
    uint64_t last_position; /* of the last checkpoint that was tried */
    uLongf deflated_size;   /* of that checkpoint's window */
    uint8_t *deflated_window;
    uint8_t window[DEFLATE_WINDOW_SIZE];
    uint8_t low_output[DEFLATE_WINDOW_SIZE], high_output[DEFLATE_WINDOW_SIZE];
};

restart_point_builder *create_restart_point_builder(hr_indexer *indexer, const stream *input)
{
    hr_worker *worker = indexer->worker;
    restart_point_builder *builder = worker->alloc(worker, sizeof *builder);
    if (!builder)
        return nullptr;
    memset(builder, 0, offsetof(restart_point_builder, window));
    builder->indexer = indexer;
    builder->input = input;
    builder->probe = create_fast_inflater(indexer->reader, indexer->compression, worker);
    builder->deflated_window = worker->alloc(worker, compressBound(DEFLATE_WINDOW_SIZE));
    return builder->probe && builder->deflated_window ? builder : nullptr;
}

/* The two labels of a window index always differ, and together they encode it. */
static uint8_t get_low_label(size_t index)
{
    return (uint8_t)index;
}

static uint8_t get_high_label(size_t index)
{
    return (uint8_t)(index >> 8 | (~index & 0x80));
}

/* Inflates one window's length from a checkpoint whose window is replaced by labels. */
static hr_status inflate_with_labels(stream *probe, inflate_checkpoint checkpoint,
                                     uint8_t (*get_label)(size_t), uint8_t *out, hr_error *err)
{
    for (size_t i = 0; i < checkpoint.window_size; i++)
        out[i] = get_label(i);
    checkpoint.window = out;
    seek_fast_inflater(probe, &checkpoint);
    return probe->read(probe, out, DEFLATE_WINDOW_SIZE, err);
}

/* Deflates a window, with the bytes that no match refers to set to zero. In incompressible data,
 * such as images, that is nearly all of them, so each record can have its own point. */
static hr_status deflate_window(restart_point_builder *builder,
                                const inflate_checkpoint *checkpoint, hr_error *err)
{
    uint8_t *low = builder->low_output, *high = builder->high_output;
    HR_PASS(inflate_with_labels(builder->probe, *checkpoint, get_low_label, low, err));
    HR_PASS(inflate_with_labels(builder->probe, *checkpoint, get_high_label, high, err));
    memset(builder->window, 0, sizeof builder->window);
    for (size_t i = 0; i < builder->probe->position; i++)
        if (low[i] != high[i]) {
            size_t index = (size_t)(high[i] & 0x7f) << 8 | low[i];
            builder->window[index] = checkpoint->window[index];
        }
    builder->deflated_size = compressBound(DEFLATE_WINDOW_SIZE);
    HR_NEED(compress2(builder->deflated_window, &builder->deflated_size, builder->window,
                      checkpoint->window_size, 1) == Z_OK,
            err);
    return HR_OK;
}

static bool is_within_budget(const restart_point_builder *builder)
{
    uint64_t table_size = (builder->point_count + 2) * sizeof(restart_point);
    return table_size + builder->data_size + builder->deflated_size <=
           builder->input->position / DATA_BYTES_PER_INDEX_BYTE;
}

hr_status make_restart_point(restart_point_builder *builder, restart_point *point, hr_error *err)
{
    *point = (restart_point){};
    hr_indexer *indexer = builder->indexer;
    uint64_t position;
    const inflate_checkpoint *checkpoint = get_last_checkpoint(builder->input, &position);
    bool has_small_records =
        builder->input->position < (uint64_t)indexer->record_count * MIN_SPACING / 4;
    uint64_t spacing = has_small_records ? SMALL_RECORD_MIN_SPACING : MIN_SPACING;
    if (!checkpoint || position < builder->last_position + spacing || !is_within_budget(builder))
        return HR_OK;
    builder->last_position = position;
    hr_status status = deflate_window(builder, checkpoint, err);
    if (status != HR_OK)
        return status == HR_ERR_DATA ? HR_OK : status; /* the scan will reach the corruption */
    if (!is_within_budget(builder))
        return HR_OK;
    *point = (restart_point){.record = indexer->record_count,
                             .skip_size = builder->input->position - position,
                             .file_offset = checkpoint->file_offset,
                             .window_offset = builder->data_size,
                             .window_size = (uint32_t)builder->deflated_size,
                             .bit_count = checkpoint->bit_count,
                             .bits = checkpoint->bits};
    HR_PASS(indexer->append_data(indexer, builder->deflated_window, builder->deflated_size, err));
    builder->data_size += builder->deflated_size;
    builder->point_count++;
    return HR_OK;
}

hr_status maybe_add_restart_point(restart_point_builder *builder, hr_error *err)
{
    restart_point point;
    HR_PASS(make_restart_point(builder, &point, err));
    return point.file_offset
               ? builder->indexer->append_table(builder->indexer, &point, sizeof point, err)
               : HR_OK;
}

/* ---- Reading ---- */

static const restart_point *get_points(const hr_shard *shard)
{
    return (const restart_point *)shard->table.data;
}

static size_t get_point_count(const hr_shard *shard)
{
    return shard->table.size / sizeof(restart_point);
}

bool validate_restart_points(const hr_shard *shard)
{
    bool is_valid = shard->decoded_size / MAX_DEFLATE_RATIO <= shard->file_size &&
                    (uint64_t)shard->record_count <= shard->decoded_size / FRAME_OVERHEAD;
    for (size_t i = 0; i < get_point_count(shard); i++) {
        const restart_point *point = &get_points(shard)[i];
        is_valid &= point->record > (i ? point[-1].record : 0) &&
                    point->record <= shard->record_count &&
                    point->file_offset <= shard->file_size && point->bit_count < 8 &&
                    point->bits >> point->bit_count == 0;
    }
    return is_valid;
}

static size_t count_points_through(const hr_shard *shard, int64_t record)
{
    size_t low = 0, high = get_point_count(shard);
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (get_points(shard)[middle].record <= record)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

hr_byte_range locate_compressed_record(const hr_shard *shard, int64_t record)
{
    const restart_point *points = get_points(shard);
    size_t next = count_points_through(shard, record);
    uint64_t start = next > 0 ? points[next - 1].file_offset : 0, end = shard->file_size;
    if (next < get_point_count(shard))
        end = HR_MIN(end, points[next].file_offset + points[next].skip_size);
    return (hr_byte_range){start, end - start};
}

static bool load_window(const hr_shard *shard, const restart_point *point, uint8_t *deflated,
                        inflate_checkpoint *checkpoint)
{
    uLongf size = DEFLATE_WINDOW_SIZE;
    if (point->window_size > compressBound(DEFLATE_WINDOW_SIZE) ||
        !shard->read_index_data(shard, point->window_offset, deflated, point->window_size))
        return false;
    if (uncompress(checkpoint->window, &size, deflated, point->window_size) != Z_OK) {
        shard->discard_index(shard);
        return false;
    }
    *checkpoint = (inflate_checkpoint){point->file_offset, point->bit_count, point->bits,
                                       checkpoint->window, size};
    return true;
}

hr_status seek_to_restart_point(const hr_shard *shard, int64_t record, stream *input,
                                hr_worker *worker, int64_t *reached_record, hr_error *err)
{
    inflate_checkpoint checkpoint = {.window = worker->alloc(worker, DEFLATE_WINDOW_SIZE)};
    uint8_t *deflated = worker->alloc(worker, compressBound(DEFLATE_WINDOW_SIZE));
    HR_NEED(checkpoint.window && deflated, err);
    *reached_record = 0;
    /* If a window is unavailable, an earlier point serves, or the start of the file. */
    for (size_t i = count_points_through(shard, record); i-- > 0;) {
        const restart_point *point = &get_points(shard)[i];
        if (load_window(shard, point, deflated, &checkpoint)) {
            seek_fast_inflater(input, &checkpoint);
            *reached_record = point->record;
            return read_frame_body(input, nullptr, point->skip_size, err);
        }
    }
    return HR_OK;
}
