#include "demuxer.h"

#include "decoder.h"
#include "input.h"
#include "messages.h"

constexpr size_t MAX_EXTRADATA_SIZE = 1 << 20;
constexpr size_t MAX_BLOCK_HEADER_SIZE = 16;

typedef struct table_builder {
    video_input input;
    const hr_video_options *options;
    AVStream *stream;
    AVPacket *packet;
    packet_table *table;
    size_t capacity;                 /* in packets */
    int64_t read_count;              /* of packets, with those before the first key frame */
    size_t header_size;              /* from a packet's position to its data */
    int64_t last_pts, last_duration; /* of the frame that is shown last */
    bool has_no_pts;
} table_builder;

/* ---- The stream ---- */

static hr_status select_stream(table_builder *self, hr_error *err)
{
    const AVFormatContext *format = self->input.format;
    for (unsigned i = 0; i < format->nb_streams; i++) {
        AVStream *stream = format->streams[i];
        if (!self->stream && stream->codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
            !(stream->disposition & AV_DISPOSITION_ATTACHED_PIC))
            self->stream = stream;
        else
            stream->discard = AVDISCARD_ALL;
    }
    if (!self->stream)
        return has_logged_error() ? fail_demuxing(&self->input, 0, err)
                                  : hr_fail(err, HR_ERR_DATA, "has no video stream");
    const AVCodecParameters *codec = self->stream->codecpar;
    HR_PASS(find_decoder(codec->codec_id, &(const AVCodec *){}, err));
    if ((size_t)codec->extradata_size > MAX_EXTRADATA_SIZE || self->stream->time_base.num <= 0 ||
        self->stream->time_base.den <= 0)
        return hr_fail(err, HR_ERR_DATA, "has a damaged stream header");
    return HR_OK;
}

static const int32_t *find_display_matrix(const AVStream *stream)
{
#if LIBAVFORMAT_VERSION_MAJOR >= 61
    const AVPacketSideData *found =
        av_packet_side_data_get(stream->codecpar->coded_side_data,
                                stream->codecpar->nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
    return found ? (const int32_t *)found->data : nullptr;
#else
    return (const int32_t *)av_stream_get_side_data(stream, AV_PKT_DATA_DISPLAYMATRIX, nullptr);
#endif
}

/* Returns the EXIF orientation that is nearest to the stream's display matrix. */
static int32_t get_orientation(const AVStream *stream)
{
    const int32_t *matrix = find_display_matrix(stream);
    if (!matrix)
        return 1;
    const bool transposes = llabs(matrix[1]) > llabs(matrix[0]);
    const bool flips_x = matrix[transposes ? 3 : 0] < 0, flips_y = matrix[transposes ? 1 : 4] < 0;
    return 4 * transposes + (flips_y ? 4 - flips_x : 1 + flips_x);
}

/* ---- Packets ---- */

static hr_status reserve_packets(table_builder *self, const packet_table *old, size_t capacity,
                                 hr_error *err)
{
    hr_worker *worker = self->input.worker;
    packet_table *grown = worker->alloc(worker, sizeof *grown + capacity * sizeof(video_packet) +
                                                    old->extradata_size);
    HR_NEED(grown, err);
    memcpy(grown, old, sizeof *old + old->packet_count * sizeof(video_packet));
    self->table = grown;
    self->capacity = capacity;
    return HR_OK;
}

/* The position of a Matroska packet is that of its block's header, whose size is the same for the
 * whole track. */
static hr_status measure_block_header(table_builder *self, hr_error *err)
{
    const AVPacket *packet = self->packet;
    const hr_blob *file = self->input.file;
    hr_worker *worker = self->input.worker;
    const uint64_t position = HR_MIN((uint64_t)packet->pos, file->size);
    const size_t size = HR_MIN((size_t)packet->size + MAX_BLOCK_HEADER_SIZE, file->size - position);
    uint8_t *stored = worker->alloc(worker, size);
    HR_NEED(stored, err);
    HR_PASS(hr_read_blob(file, position, stored, size, worker, err));
    const uint8_t *found = memmem(stored, size, packet->data, (size_t)packet->size);
    if (!found)
        return hr_fail(err, HR_ERR_DATA,
                       "its container compresses or encrypts the packets; copy it with: ffmpeg -i "
                       "VIDEO -c copy NEW.mp4");
    self->header_size = (size_t)(found - stored);
    return HR_OK;
}

static hr_status get_packet_pts(table_builder *self, int64_t *pts, hr_error *err)
{
    const packet_table *table = self->table;
    *pts = self->packet->pts;
    if (*pts == AV_NOPTS_VALUE && self->input.kind == CONTAINER_AVI) {
        self->has_no_pts = true;
        *pts = self->packet->dts;
    } else if (*pts == AV_NOPTS_VALUE && table->packet_count > 0 && table->packets[0].pts >= 0 &&
               table->packets[table->packet_count - 1].pts <= table->packets[0].pts) {
        /* Matroska gives no negative pts, which the leading frames of a cut video have. */
        *pts = -1;
    }
    return *pts != AV_NOPTS_VALUE
               ? HR_OK
               : hr_fail(err, HR_ERR_DATA, "packet %" PRId64 " has no timestamp", self->read_count);
}

static hr_status add_packet(table_builder *self, hr_error *err)
{
    const AVPacket *packet = self->packet;
    if (packet->flags & AV_PKT_FLAG_CORRUPT || packet->pos < 0)
        return fail_demuxing(&self->input, AVERROR_INVALIDDATA, err);
    if (av_packet_get_side_data(packet, AV_PKT_DATA_NEW_EXTRADATA, nullptr))
        return hr_fail(err, HR_ERR_DATA,
                       "its codec parameters change within the stream; encode it again");
    const bool is_key = packet->flags & AV_PKT_FLAG_KEY;
    if (packet->size == 0 || (self->table->packet_count == 0 && !is_key))
        return HR_OK;
    if (self->table->packet_count == 0 && self->input.kind != CONTAINER_MP4)
        HR_PASS(measure_block_header(self, err));
    if (self->table->packet_count == self->capacity)
        HR_PASS(reserve_packets(self, self->table, 2 * self->capacity, err));

    packet_table *table = self->table;
    const bool is_shown = !(packet->flags & AV_PKT_FLAG_DISCARD);
    int64_t pts;
    HR_PASS(get_packet_pts(self, &pts, err));
    if (is_shown && (table->frame_count == 0 || pts >= self->last_pts)) {
        self->last_pts = pts;
        self->last_duration = packet->duration;
    }
    table->frame_count += is_shown;
    table->packets[table->packet_count++] =
        (video_packet){(uint64_t)packet->pos + self->header_size, pts, (uint32_t)packet->size,
                       is_shown ? 0 : NO_FRAME, .is_key = is_key};
    return check_limits(table, self->options, err);
}

/* MP4 lists its packets in the header, so their bytes need not be read. */
static hr_status skip_next_payload(table_builder *self, hr_error *err)
{
    video_input *input = &self->input;
    const AVIndexEntry *entry = avformat_index_get_entry(self->stream, (int)self->read_count);
    input->io->direct = entry != nullptr;
    input->skipped =
        entry ? (hr_byte_range){(uint64_t)entry->pos, (uint64_t)entry->size} : (hr_byte_range){};
    /* Fails if the packet ends after the file does. */
    return hr_read_blob(input->file, input->skipped.offset + input->skipped.size, nullptr, 0,
                        input->worker, err);
}

static hr_status read_packets(table_builder *self, hr_error *err)
{
    video_input *input = &self->input;
    int code;
    for (;; av_packet_unref(self->packet)) {
        if (input->kind == CONTAINER_MP4)
            HR_PASS(skip_next_payload(self, err));
        if ((code = av_read_frame(input->format, self->packet)) < 0)
            break;
        if (self->packet->stream_index != self->stream->index)
            continue;
        HR_PASS(add_packet(self, err));
        self->read_count++;
    }
    /* The demuxer of Matroska only logs damage, and goes on after it. */
    if (code != AVERROR_EOF || input->read_status != HR_OK ||
        (input->kind == CONTAINER_MATROSKA && has_logged_error()))
        return fail_demuxing(input, code, err);
    if (input->kind == CONTAINER_MP4 && input->skipped.size > 0)
        return hr_fail(err, HR_ERR_DATA,
                       "lists packets that it does not hold; a video that refers to other files or "
                       "URLs is refused");
    return self->table->packet_count > 0
               ? HR_OK
               : hr_fail(err, HR_ERR_DATA, self->read_count ? "has no key frame" : "has no frames");
}

/* ---- The table ---- */

/* Without a stored duration, the last frame lasts as long as the one before it. */
static void set_end_pts(table_builder *self)
{
    packet_table *table = self->table;
    const int64_t last = (int64_t)table->frame_count - 1;
    const int64_t pts = table->packets[get_frame_packet(table, last)].pts;
    int64_t duration = self->last_duration;
    if (duration <= 0 && last > 0)
        duration = av_sat_sub64(pts, table->packets[get_frame_packet(table, last - 1)].pts);
    table->end_pts = av_sat_add64(pts, HR_MAX(duration, 1));
}

static hr_status fill_table(table_builder *self, hr_error *err)
{
    hr_worker *worker = self->input.worker;
    HR_PASS(select_stream(self, err));
    const AVCodecParameters *codec = self->stream->codecpar;
    packet_table header = {.version = TABLE_VERSION,
                           .extradata_size = (uint32_t)codec->extradata_size,
                           .codec_id = (int32_t)codec->codec_id,
                           .color_space = (int32_t)codec->color_space,
                           .color_range = (int32_t)codec->color_range,
                           .codec_tag = codec->codec_tag,
                           .width = codec->width,
                           .height = codec->height,
                           .orientation = get_orientation(self->stream),
                           .seconds_per_tick = av_q2d(self->stream->time_base)};
    const int64_t listed_count = avformat_index_get_entries_count(self->stream);
    const size_t capacity = (size_t)HR_MIN(listed_count, self->options->max_frames) + 16;
    HR_PASS(reserve_packets(self, &header, capacity, err));
    HR_NEED(self->packet = av_packet_alloc(), err);
    HR_PASS(read_packets(self, err));

    packet_table *table = self->table;
    if (table->extradata_size > 0)
        memcpy(table->packets + table->packet_count, codec->extradata, table->extradata_size);
    HR_PASS(probe_first_frames(table, self->input.file, self->has_no_pts, self->options->max_pixels,
                               worker, err));
    HR_PASS(number_frames(table, worker, err));
    set_end_pts(self);
    return HR_OK;
}

hr_status build_packet_table(const hr_blob *file, const hr_video_options *options,
                             const packet_table **table, hr_worker *worker, hr_error *err)
{
    table_builder self = {.options = options};
    begin_log_capture();
    hr_status status = open_video_input(&self.input, file, worker, err);
    if (status == HR_OK)
        status = fill_table(&self, err);
    av_packet_free(&self.packet);
    close_video_input(&self.input);
    end_log_capture();
    *table = self.table;
    return status;
}
