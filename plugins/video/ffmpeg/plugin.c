/* The plugin `ffmpeg`: the service "video/1", on libavformat and libavcodec. */
#include "cursor.h"
#include "demuxer.h"

#include <headrace/plugin.h>

#include <libavutil/avutil.h>

static double get_frame_time(const hr_video_stream *stream, int64_t frame)
{
    const packet_table *table = get_stream_table(stream);
    const int64_t pts = frame < table->frame_count
                            ? table->packets[get_frame_packet(table, frame)].pts
                            : table->end_pts;
    return (double)av_sat_sub64(pts, table->packets[get_frame_packet(table, 0)].pts) *
           table->seconds_per_tick;
}

static hr_status open_video(const hr_blob *file, hr_bytes stored, const hr_video_options *options,
                            const hr_video_stream **out, hr_worker *worker, hr_error *err)
{
    const hr_video_options limits = {sizeof limits,
                                     options->max_pixels ? options->max_pixels : HR_MAX_PIXELS,
                                     options->max_frames ? options->max_frames : HR_MAX_FRAMES};
    const packet_table *table = (const packet_table *)stored.data;
    if (!validate_table(stored))
        HR_PASS(build_packet_table(file, &limits, &table, worker, err));
    HR_PASS(check_limits(table, &limits, err));
    video_stream *stream = worker->alloc(worker, sizeof *stream);
    HR_NEED(stream, err);
    const hr_frame_source source = {.struct_size = sizeof source,
                                    .extent = {table->frame_count, table->height, table->width},
                                    .orientation = table->orientation,
                                    .open_cursor = open_cursor,
                                    .read_frame = read_frame,
                                    .close_cursor = close_cursor};
    *stream = (video_stream){
        {source, get_frame_time, {(const uint8_t *)table, get_table_size(table)}}, file};
    *out = &stream->api;
    return HR_OK;
}

static const hr_service video_service = {
    .struct_size = sizeof(hr_service),
    .id = HR_VIDEO_SERVICE,
    .help = "Decodes H.264, HEVC, AV1, VP9 and MPEG-4 Part 2 from MP4, Matroska and AVI files.",
    .table = &(const hr_video_service){sizeof(hr_video_service), open_video},
};

HR_PLUGIN(.name = "ffmpeg", .version = HR_VERSION, .services = HR_LIST(hr_service, &video_service),
          .details = av_version_info);
