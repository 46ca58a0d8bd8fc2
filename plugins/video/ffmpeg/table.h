/* The packet table: all that decoding needs of a container, so that no demuxer runs for a clip. It
 * is one block of memory with no pointers, which the host may store. */
#pragma once

#include <headrace/video.h>

constexpr uint32_t TABLE_VERSION = 1;

enum : int32_t {
    NO_FRAME = -1,    /* the packet is decoded, but an edit list hides its frame */
    UNDECODABLE = -2, /* it refers to packets before the start of the file */
};

typedef struct video_packet {
    uint64_t offset;
    int64_t pts;
    uint32_t size;
    int32_t frame; /* its number in presentation order, or one of the constants above */
    /* Not about this packet: the packet of the frame whose number is this entry's index. */
    uint32_t packet_of_frame;
    uint32_t is_key;
} video_packet;

/* The packets are in decoding order. The codec's extradata follows them. */
typedef struct packet_table {
    uint32_t version;
    uint32_t packet_count, frame_count, extradata_size;
    int32_t codec_id, color_space, color_range; /* FFmpeg's enumerations */
    uint32_t codec_tag;
    int32_t width, height, orientation;
    int32_t reorder_depth; /* the most frames by which presentation lags decoding */
    double seconds_per_tick;
    int64_t end_pts;
    video_packet packets[];
} packet_table;

static inline size_t get_table_size(const packet_table *table)
{
    return sizeof *table + table->packet_count * sizeof(video_packet) + table->extradata_size;
}

static inline hr_bytes get_extradata(const packet_table *table)
{
    return (hr_bytes){(const uint8_t *)(table->packets + table->packet_count),
                      table->extradata_size};
}

static inline uint32_t get_frame_packet(const packet_table *table, int64_t frame)
{
    return table->packets[frame].packet_of_frame;
}

/* Returns whether a stored table is safe to use. */
bool validate_table(hr_bytes stored);
/* Numbers the packets whose `frame` is not negative by their pts, and sets what follows from it. */
hr_status number_frames(packet_table *table, hr_worker *worker, hr_error *err);
/* Returns the packet at which decoding must start to give `frame`. */
uint32_t find_start_packet(const packet_table *table, int64_t frame);
hr_status check_limits(const packet_table *table, const hr_video_options *options, hr_error *err);
