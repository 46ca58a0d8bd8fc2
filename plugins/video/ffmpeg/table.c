#include "table.h"

#include <stdlib.h>

constexpr int32_t MAX_REORDER_DEPTH = 16;

bool validate_table(hr_bytes stored)
{
    const packet_table *table = (const packet_table *)stored.data;
    if (stored.size < sizeof *table || (uintptr_t)table % alignof(packet_table) != 0 ||
        table->version != TABLE_VERSION || stored.size != get_table_size(table) ||
        table->frame_count < 1 || table->frame_count > table->packet_count || table->width < 1 ||
        table->height < 1 || table->orientation < 1 || table->orientation > 8 ||
        table->reorder_depth < 0 || table->reorder_depth > MAX_REORDER_DEPTH ||
        !(table->seconds_per_tick > 0 && table->seconds_per_tick <= INT32_MAX))
        return false;
    for (uint32_t frame = 0; frame < table->frame_count; frame++)
        if (get_frame_packet(table, frame) >= table->packet_count)
            return false;
    return true;
}

static int compare_presentation_order(const void *a, const void *b, void *table)
{
    const video_packet *packets = ((const packet_table *)table)->packets;
    const uint32_t left = *(const uint32_t *)a, right = *(const uint32_t *)b;
    if (packets[left].pts != packets[right].pts)
        return packets[left].pts < packets[right].pts ? -1 : 1;
    return (left > right) - (left < right);
}

hr_status number_frames(packet_table *table, hr_worker *worker, hr_error *err)
{
    uint32_t *order = worker->alloc(worker, table->packet_count * sizeof *order);
    HR_NEED(order, err);
    for (uint32_t i = 0; i < table->packet_count; i++)
        order[i] = i;
    qsort_r(order, table->packet_count, sizeof *order, compare_presentation_order, table);
    int64_t depth = 0;
    table->frame_count = 0;
    for (uint32_t rank = 0; rank < table->packet_count; rank++) {
        video_packet *packet = &table->packets[order[rank]];
        depth = HR_MAX(depth, (int64_t)order[rank] - rank);
        if (packet->frame < 0)
            continue;
        packet->frame = (int32_t)table->frame_count;
        table->packets[table->frame_count++].packet_of_frame = order[rank];
    }
    table->reorder_depth = (int32_t)HR_MIN(depth, MAX_REORDER_DEPTH);
    return table->frame_count > 0 ? HR_OK
                                  : hr_fail(err, HR_ERR_DATA, "has no frame that can be decoded");
}

/* In an open GOP, a frame that is shown before its key frame refers to the GOP before. */
uint32_t find_start_packet(const packet_table *table, int64_t frame)
{
    uint32_t index = get_frame_packet(table, frame);
    const int64_t pts = table->packets[index].pts;
    while (index > 0 && !(table->packets[index].is_key && table->packets[index].pts <= pts))
        index--;
    return index;
}

hr_status check_limits(const packet_table *table, const hr_video_options *options, hr_error *err)
{
    if ((int64_t)table->width * table->height > options->max_pixels)
        return hr_fail(err, HR_ERR_DATA,
                       "is %d wide and %d high, more than the %" PRId64 " pixels of max_pixels",
                       table->width, table->height, options->max_pixels);
    if (table->frame_count > options->max_frames)
        return hr_fail(err, HR_ERR_DATA, "has more frames than max_frames, which is %" PRId64,
                       options->max_frames);
    return HR_OK;
}
