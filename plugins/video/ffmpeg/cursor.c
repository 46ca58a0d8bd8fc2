/* The chosen frames fall into runs. A run is decoded in one pass, from a key frame to the last
 * packet that one of its frames needs, and then the decoder is drained. */
#include "cursor.h"

#include "color.h"
#include "decoder.h"
#include "messages.h"

#include <stdlib.h>

constexpr uint64_t MAX_READ_SIZE = 4 << 20;

typedef struct frame_run {
    uint32_t first_packet, next_packet, last_packet;
    int64_t last_frame;
    int64_t received_frame; /* the latest that the decoder gave, chosen or not */
    bool has_output, is_draining;
} frame_run;

typedef struct frame_cursor {
    const packet_table *table;
    const hr_blob *file;
    hr_worker *worker;
    hr_ints frames;
    bool can_skip_frames;

    AVCodecContext *decoder;
    AVFrame *current, *received;
    int64_t current_frame;
    frame_run run;

    /* Bytes of a file that is not in memory. The arena cannot hold them, since it is rewound after
     * each frame. */
    uint8_t *buffer;
    unsigned buffer_capacity;
    uint64_t buffer_offset, buffer_size;
} frame_cursor;

static int compare_frames(const void *a, const void *b)
{
    const int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
}

static const int64_t *find_chosen_frame(const frame_cursor *self, int64_t frame)
{
    return bsearch(&frame, self->frames.items, self->frames.count, sizeof frame, compare_frames);
}

/* ---- Sending packets ---- */

/* Reads the next packet together with those of the run that follow it. */
static hr_status fill_buffer(frame_cursor *self, hr_error *err)
{
    const video_packet *first = &self->table->packets[self->run.next_packet];
    uint64_t size = first->size;
    for (const video_packet *next = first + 1; next <= self->table->packets + self->run.last_packet;
         next++) {
        if (next->offset < first->offset || next->offset - first->offset > MAX_READ_SIZE ||
            next->size > MAX_READ_SIZE)
            break;
        size = HR_MAX(size, next->offset - first->offset + next->size);
    }
    self->buffer_size = 0;
    av_fast_malloc((void *)&self->buffer, &self->buffer_capacity, size);
    HR_NEED(self->buffer, err);
    HR_PASS(hr_read_blob(self->file, first->offset, self->buffer, size, self->worker, err));
    self->buffer_offset = first->offset;
    self->buffer_size = size;
    return HR_OK;
}

static hr_status get_packet_data(frame_cursor *self, const uint8_t **data, hr_error *err)
{
    const video_packet *packet = &self->table->packets[self->run.next_packet];
    const hr_blob *file = self->file;
    if (packet->offset > file->size || packet->size > HR_MIN(file->size - packet->offset, INT_MAX))
        return hr_fail(err, HR_ERR_DATA, "is truncated: it ends after %" PRIu64 " bytes",
                       file->size);
    if (file->data) {
        *data = file->data + packet->offset;
        return HR_OK;
    }
    if (packet->offset < self->buffer_offset ||
        packet->offset + packet->size > self->buffer_offset + self->buffer_size)
        HR_PASS(fill_buffer(self, err));
    *data = self->buffer + (packet->offset - self->buffer_offset);
    return HR_OK;
}

/* The frames shown before the key frame at which a run starts refer to earlier packets. */
static bool is_decodable(const frame_cursor *self, const video_packet *packet)
{
    const uint32_t first = self->run.first_packet;
    return packet->frame != UNDECODABLE &&
           (first == 0 || packet->pts >= self->table->packets[first].pts);
}

static hr_status send_next_packet(frame_cursor *self, hr_error *err)
{
    frame_run *run = &self->run;
    const video_packet *packets = self->table->packets;
    while (run->next_packet < self->table->packet_count &&
           !is_decodable(self, &packets[run->next_packet]))
        run->next_packet++;
    /* A key frame of H.264 may only start a gradual refresh. The decoder flags it as corrupt then,
     * but not while it is drained. */
    if (self->table->codec_id == AV_CODEC_ID_H264 && !run->has_output &&
        run->next_packet < self->table->packet_count)
        run->last_packet = HR_MAX(run->last_packet, run->next_packet);
    int code;
    if (run->next_packet <= run->last_packet) {
        const uint8_t *data;
        HR_PASS(get_packet_data(self, &data, err));
        const bool may_skip =
            self->can_skip_frames && !find_chosen_frame(self, packets[run->next_packet].frame);
        self->decoder->skip_frame = may_skip ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
        code = send_packet(self->decoder, self->table, run->next_packet++, data);
    } else {
        code = run->is_draining ? AVERROR_BUG : avcodec_send_packet(self->decoder, nullptr);
        run->is_draining = true;
    }
    return code < 0 ? fail_ffmpeg(code, "is damaged", err) : HR_OK;
}

/* ---- Receiving frames ---- */

/* Sets `frame` to the number of the next frame that is shown, which is then in `received`, or to -1
 * at the end of the run. Frames that were not chosen are checked too, since others refer to them.
 */
static hr_status receive_frame(frame_cursor *self, int64_t *frame, hr_error *err)
{
    const AVFrame *received = self->received;
    for (*frame = -1; *frame < 0;) {
        int code;
        while ((code = avcodec_receive_frame(self->decoder, self->received)) == AVERROR(EAGAIN))
            HR_PASS(send_next_packet(self, err));
        if (has_logged_error())
            return fail_ffmpeg(code, "is damaged", err);
        if (code == AVERROR_EOF) {
            *frame = -1;
            return HR_OK;
        }
        self->run.has_output = true;
        if (code < 0 || received->decode_error_flags || received->flags & AV_FRAME_FLAG_CORRUPT ||
            received->pts < 0 || received->pts >= self->table->packet_count)
            return fail_ffmpeg(code < 0 ? code : AVERROR_INVALIDDATA, "is damaged", err);
        *frame = self->table->packets[received->pts].frame;
    }
    if (*frame <= self->run.received_frame)
        return hr_fail(err, HR_ERR_DATA, "its timestamps are not in the order of its frames");
    self->run.received_frame = *frame;
    return HR_OK;
}

/* A run takes the chosen frames from `chosen` on, until a key frame lets the decoder jump ahead. */
static void begin_run(frame_cursor *self, const int64_t *chosen)
{
    const packet_table *table = self->table;
    const uint32_t first = find_start_packet(table, *chosen);
    frame_run run = {first, first, first, .received_frame = -1};
    for (; chosen < self->frames.items + self->frames.count; chosen++) {
        const uint32_t start = find_start_packet(table, *chosen);
        if (start < first || start > run.last_packet + 1)
            break;
        run.last_packet = HR_MAX(run.last_packet, get_frame_packet(table, *chosen));
        run.last_frame = *chosen;
    }
    self->run = run;
    avcodec_flush_buffers(self->decoder);
}

static hr_status decode_frame(frame_cursor *self, int64_t frame, hr_error *err)
{
    const int64_t *chosen = find_chosen_frame(self, frame);
    if (!chosen || frame < self->current_frame)
        return hr_fail(err, HR_ERR_PLUGIN, "frames were not read in the declared order");
    if (frame > self->run.last_frame)
        begin_run(self, chosen);
    int64_t received;
    do
        HR_PASS(receive_frame(self, &received, err));
    while (received >= 0 && received < frame);
    if (received != frame)
        return fail_ffmpeg(AVERROR_INVALIDDATA, "is damaged, and the decoder gave no such frame",
                           err);
    av_frame_unref(self->current);
    av_frame_move_ref(self->current, self->received);
    self->current_frame = frame;
    while (frame == self->run.last_frame && received >= 0)
        HR_PASS(receive_frame(self, &received, err));

    const packet_table *table = self->table;
    if (self->current->width != table->width || self->current->height != table->height)
        return hr_fail(err, HR_ERR_DATA,
                       "is %d wide and %d high, but the video is %d wide and %d high: a clip's "
                       "frames must have one size",
                       self->current->width, self->current->height, table->width, table->height);
    return HR_OK;
}

/* ---- hr_frame_source ---- */

/* In HEVC, a non-reference frame of one temporal sub-layer may be a reference of a higher one. */
static bool can_skip_frames(const packet_table *table)
{
    constexpr size_t layer_count_offset = 21; /* in the box hvcC */
    const hr_bytes config = get_extradata(table);
    if (table->codec_id != AV_CODEC_ID_HEVC)
        return table->codec_id == AV_CODEC_ID_H264;
    return config.size > layer_count_offset && config.data[0] == 1 &&
           (config.data[layer_count_offset] >> 3 & 7) == 1;
}

hr_status open_cursor(const hr_frame_source *source, hr_ints frames, void **cursor,
                      hr_worker *worker, hr_error *err)
{
    const video_stream *stream = (const video_stream *)source;
    const packet_table *table = get_stream_table(&stream->api);
    frame_cursor *self = *cursor = worker->alloc(worker, sizeof *self);
    HR_NEED(self, err);
    *self = (frame_cursor){table,
                           stream->file,
                           worker,
                           frames,
                           can_skip_frames(table),
                           .current = av_frame_alloc(),
                           .received = av_frame_alloc(),
                           .current_frame = -1,
                           .run.last_frame = -1};
    begin_log_capture();
    hr_status status = self->current && self->received
                           ? acquire_decoder(table, &self->decoder, worker, err)
                           : hr_fail(err, HR_ERR_MEMORY, "out of memory");
    end_log_capture();
    if (status != HR_OK)
        close_cursor(self);
    return status;
}

hr_status read_frame(void *cursor, int64_t frame, hr_rect region, hr_codec_rows *rows,
                     hr_worker *worker, hr_error *err)
{
    frame_cursor *self = cursor;
    if (frame != self->current_frame) {
        begin_log_capture();
        hr_status status = decode_frame(self, frame, err);
        end_log_capture();
        HR_PASS(status);
    }
    return convert_region(self->current, region, rows, worker, err);
}

void close_cursor(void *cursor)
{
    frame_cursor *self = cursor;
    av_frame_free(&self->current);
    av_frame_free(&self->received);
    av_freep((void *)&self->buffer);
    release_decoder(self->decoder, self->worker);
}
