#include "decoder.h"

#include "messages.h"

/* Decoders compare max_pixels with a frame's size after padding it by less than this. */
constexpr int64_t MAX_PADDING = 256;
constexpr uint32_t MAX_LEADING_PACKETS = 48;

hr_status find_decoder(int32_t codec_id, const AVCodec **codec, hr_error *err)
{
    static const struct {
        enum AVCodecID id;
        const char *decoder;
    } supported[] = {{AV_CODEC_ID_H264, "h264"},
                     {AV_CODEC_ID_HEVC, "hevc"},
                     {AV_CODEC_ID_AV1, "libdav1d"},
                     {AV_CODEC_ID_VP9, "vp9"},
                     {AV_CODEC_ID_MPEG4, "mpeg4"}};
    for (size_t i = 0; i < HR_COUNT(supported); i++)
        if ((int32_t)supported[i].id == codec_id)
            return (*codec = avcodec_find_decoder_by_name(supported[i].decoder))
                       ? HR_OK
                       : hr_fail(err, HR_ERR_PLUGIN, "this FFmpeg has no decoder %s",
                                 supported[i].decoder);
    return hr_fail(err, HR_ERR_DATA,
                   "has the codec %s, but only H.264, HEVC, AV1, VP9 and MPEG-4 Part 2 are decoded",
                   avcodec_get_name((enum AVCodecID)codec_id));
}

static hr_status open_decoder(const packet_table *table, int64_t max_pixels,
                              AVCodecContext **decoder, hr_error *err)
{
    const AVCodec *codec;
    HR_PASS(find_decoder(table->codec_id, &codec, err));
    AVCodecContext *context = avcodec_alloc_context3(codec);
    HR_NEED(context, err);
    const hr_bytes extradata = get_extradata(table);
    int code = AVERROR(ENOMEM);
    if ((context->extradata = av_mallocz(extradata.size + AV_INPUT_BUFFER_PADDING_SIZE))) {
        memcpy(context->extradata, extradata.data, extradata.size);
        context->extradata_size = (int)extradata.size;
        context->codec_tag = table->codec_tag;
        context->colorspace = (enum AVColorSpace)table->color_space;
        context->color_range = (enum AVColorRange)table->color_range;
        /* Otherwise H.264 guesses the depth, and drops a frame each time it guessed too low. */
        context->has_b_frames = table->reorder_depth;
        context->max_pixels = HR_MIN(max_pixels, INT_MAX);
        context->thread_count = 1;
        context->flags |= AV_CODEC_FLAG_UNALIGNED; /* crop exactly */
        code = avcodec_open2(context, codec, nullptr);
    }
    if (code < 0)
        avcodec_free_context(&context);
    *decoder = context;
    return code < 0 ? fail_ffmpeg(code, "has a damaged stream header", err) : HR_OK;
}

/* ---- Reuse ---- */

typedef struct spare_decoder {
    AVCodecContext *context;
} spare_decoder;

static void free_spare_decoder(void *state)
{
    avcodec_free_context(&((spare_decoder *)state)->context);
}

static const hr_local spare_decoder_local = {sizeof(spare_decoder), free_spare_decoder};

static bool has_extradata(const AVCodecContext *context, hr_bytes extradata)
{
    return (size_t)context->extradata_size == extradata.size &&
           memcmp(context->extradata, extradata.data, extradata.size) == 0;
}

hr_status acquire_decoder(const packet_table *table, AVCodecContext **decoder, hr_worker *worker,
                          hr_error *err)
{
    spare_decoder *spare = worker->local(worker, &spare_decoder_local);
    HR_NEED(spare, err);
    const int64_t max_pixels =
        HR_MIN((table->width + MAX_PADDING) * (table->height + MAX_PADDING), INT_MAX);
    if (spare->context && (int32_t)spare->context->codec_id == table->codec_id &&
        spare->context->max_pixels == max_pixels &&
        has_extradata(spare->context, get_extradata(table))) {
        *decoder = spare->context;
        spare->context = nullptr;
        return HR_OK;
    }
    avcodec_free_context(&spare->context);
    HR_PASS(open_decoder(table, max_pixels, decoder, err));
    /* After H.264 starts in an open GOP, it would fail with AV_EF_EXPLODE, and drop good frames
     * when it is drained. Its log and its frames' flags report damage instead. */
    if (table->codec_id == AV_CODEC_ID_H264)
        (*decoder)->flags2 |= AV_CODEC_FLAG2_SHOW_ALL;
    else
        (*decoder)->err_recognition = AV_EF_EXPLODE;
    return HR_OK;
}

/* Only dav1d forgets everything when it is flushed. The others keep parameter sets, colour
 * properties or the encoder's version, which would carry over to the next file. */
void release_decoder(AVCodecContext *decoder, hr_worker *worker)
{
    spare_decoder *spare = worker->local(worker, &spare_decoder_local);
    if (decoder && decoder->codec_id == AV_CODEC_ID_AV1 && spare && !spare->context) {
        avcodec_flush_buffers(decoder);
        spare->context = decoder;
    } else {
        avcodec_free_context(&decoder);
    }
}

int send_packet(AVCodecContext *decoder, const packet_table *table, uint32_t index,
                const uint8_t *data)
{
    AVPacket *packet = av_packet_alloc();
    if (!packet)
        return AVERROR(ENOMEM);
    packet->data = (uint8_t *)data; /* not reference-counted, so it is copied and padded */
    packet->size = (int)table->packets[index].size;
    packet->pts = index;
    packet->flags = table->packets[index].is_key ? AV_PKT_FLAG_KEY : 0;
    int code = avcodec_send_packet(decoder, packet);
    av_packet_free(&packet);
    return code;
}

/* ---- Probing ---- */

static bool is_leading_packet(const packet_table *table, uint32_t index)
{
    return table->packets[index].pts < table->packets[0].pts;
}

/* Decodes the first `count` packets as FFmpeg's own program would, ignoring errors. Sets the bit of
 * each packet that gives a frame. */
static hr_status decode_first_packets(packet_table *table, const hr_blob *file, uint32_t count,
                                      AVCodecContext *decoder, AVFrame *frame,
                                      uint64_t *decoded_mask, hr_worker *worker, hr_error *err)
{
    for (uint32_t i = 0; i <= count; i++) {
        if (i < count) {
            const video_packet *packet = &table->packets[i];
            uint8_t *data = worker->alloc(worker, packet->size);
            HR_NEED(data, err);
            HR_PASS(hr_read_blob(file, packet->offset, data, packet->size, worker, err));
            send_packet(decoder, table, i, data);
        } else {
            avcodec_send_packet(decoder, nullptr);
        }
        while (avcodec_receive_frame(decoder, frame) >= 0) {
            if (frame->pts >= 0 && frame->pts < count)
                *decoded_mask |= UINT64_C(1) << frame->pts;
            table->width = frame->width;
            table->height = frame->height;
        }
    }
    return *decoded_mask & 1 ? HR_OK
                             : fail_ffmpeg(AVERROR_INVALIDDATA, "its first frame is damaged", err);
}

hr_status probe_first_frames(packet_table *table, const hr_blob *file, bool has_no_pts,
                             int64_t max_pixels, hr_worker *worker, hr_error *err)
{
    uint32_t count = 1;
    for (uint32_t i = 1;
         i < HR_MIN(table->packet_count, MAX_LEADING_PACKETS) && !table->packets[i].is_key; i++)
        count = is_leading_packet(table, i) ? i + 1 : count;
    if (count == 1 && table->width > 0 && table->height > 0 && !has_no_pts)
        return HR_OK;

    AVCodecContext *decoder;
    HR_PASS(open_decoder(table, 2 * max_pixels + MAX_PADDING * MAX_PADDING, &decoder, err));
    /* The packets after the leading ones let the decoder deliver the key frame in order. */
    const uint32_t sent_count = count == 1 ? 1 : HR_MIN(table->packet_count, count + 16);
    AVFrame *frame = av_frame_alloc();
    uint64_t decoded_mask = 0;
    hr_status status = frame ? decode_first_packets(table, file, sent_count, decoder, frame,
                                                    &decoded_mask, worker, err)
                             : hr_fail(err, HR_ERR_MEMORY, "out of memory");
    const bool reorders_frames = decoder->has_b_frames > 0;
    av_frame_free(&frame);
    avcodec_free_context(&decoder);
    HR_PASS(status);
    if (has_no_pts && reorders_frames)
        return hr_fail(err, HR_ERR_DATA,
                       "has B-frames but no presentation timestamps, so its frames cannot be "
                       "numbered; convert it with: ffmpeg -i VIDEO NEW.mp4");
    for (uint32_t i = 1; i < count; i++)
        if (is_leading_packet(table, i) && !(decoded_mask >> i & 1))
            table->packets[i].frame = UNDECODABLE;
    return HR_OK;
}
