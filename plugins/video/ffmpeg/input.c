#include "input.h"

#include "messages.h"

constexpr size_t MIN_READ_SIZE = 16 << 10;
constexpr size_t MAX_READ_SIZE = 1 << 20;

static int read_bytes(void *state, uint8_t *out, int capacity)
{
    video_input *self = state;
    if (self->position >= self->file->size)
        return AVERROR_EOF;
    size_t size = HR_MIN((uint64_t)capacity, self->file->size - self->position);
    const uint64_t skipped_size = self->position - self->skipped.offset;
    if (skipped_size < self->skipped.size) {
        size = HR_MIN(size, self->skipped.size - skipped_size);
    } else {
        self->read_size = self->position == self->previous_end
                              ? HR_MIN(2 * self->read_size, MAX_READ_SIZE)
                              : MIN_READ_SIZE;
        size = HR_MIN(size, self->read_size);
        if (self->read_status == HR_OK)
            self->read_status = hr_read_blob(self->file, self->position, out, size, self->worker,
                                             &self->read_error);
        if (self->read_status != HR_OK)
            return AVERROR_EXIT;
    }
    self->previous_end = self->position += size;
    return (int)size;
}

static int64_t seek_to(void *state, int64_t offset, int whence)
{
    video_input *self = state;
    if (whence == AVSEEK_SIZE)
        return (int64_t)self->file->size;
    if ((whence & ~AVSEEK_FORCE) != SEEK_SET || offset < 0)
        return AVERROR(EINVAL);
    self->position = (uint64_t)offset;
    return offset;
}

static int refuse_other_file(AVFormatContext *, AVIOContext **, const char *, int, AVDictionary **)
{
    return AVERROR(EPERM);
}

static bool has_text_at(hr_bytes start, size_t offset, const char *text)
{
    return start.size >= offset + strlen(text) &&
           memcmp(start.data + offset, text, strlen(text)) == 0;
}

static hr_status fail_unknown_container(hr_bytes start, hr_error *err)
{
    if (start.size == 0)
        return hr_fail(err, HR_ERR_DATA, "is empty, and so no video");
    if (memmem(start.data, start.size, "#EXTM3U", 7) || has_text_at(start, 0, "ffconcat") ||
        memmem(start.data, start.size, "<MPD", 4))
        return hr_fail(err, HR_ERR_DATA,
                       "is a playlist, which is refused because it refers to other files or URLs");
    hr_error_set(err,
                 "is in no known video format (MP4, MOV, Matroska, WebM, AVI): it starts with \"");
    for (size_t i = 0; i < HR_MIN(start.size, 12); i++) {
        uint8_t byte = start.data[i];
        hr_error_append(err, byte >= ' ' && byte <= '~' ? "%c" : "\\x%02x", byte);
    }
    hr_error_append(err, "\"");
    return HR_ERR_DATA;
}

/* FFmpeg's own probing is not used, so none of its other demuxers ever sees the bytes. */
static hr_status identify_container(video_input *self, hr_error *err)
{
    static const char *const first_boxes[] = {"ftyp", "moov", "mdat", "free", "wide", "skip"};
    uint8_t buffer[128];
    const hr_bytes start = {buffer, HR_MIN(sizeof buffer, self->file->size)};
    HR_PASS(hr_read_blob(self->file, 0, buffer, start.size, self->worker, err));
    self->kind = CONTAINER_MP4;
    for (size_t i = 0; i < HR_COUNT(first_boxes); i++)
        if (has_text_at(start, 4, first_boxes[i]))
            return HR_OK;
    self->kind = CONTAINER_MATROSKA;
    if (has_text_at(start, 0, "\x1a\x45\xdf\xa3"))
        return HR_OK;
    self->kind = CONTAINER_AVI;
    if (!has_text_at(start, 0, "RIFF") || !has_text_at(start, 8, "AVI "))
        return fail_unknown_container(start, err);
    /* The demuxer takes the end of a cut file for the end of the video. */
    const uint32_t size = buffer[4] | buffer[5] << 8 | buffer[6] << 16 | (uint32_t)buffer[7] << 24;
    return size == UINT32_MAX
               ? HR_OK
               : hr_read_blob(self->file, size + UINT64_C(8), buffer, 0, self->worker, err);
}

hr_status fail_demuxing(const video_input *self, int code, hr_error *err)
{
    if (self->read_status == HR_OK)
        return fail_ffmpeg(code, "is truncated or damaged", err);
    *err = self->read_error;
    return self->read_status;
}

hr_status open_video_input(video_input *self, const hr_blob *file, hr_worker *worker, hr_error *err)
{
    static const char *const demuxers[] = {
        [CONTAINER_MP4] = "mov", [CONTAINER_MATROSKA] = "matroska", [CONTAINER_AVI] = "avi"};
    *self = (video_input){file, worker, .read_size = MIN_READ_SIZE / 2};
    HR_PASS(identify_container(self, err));
    const AVInputFormat *demuxer = av_find_input_format(demuxers[self->kind]);
    if (!demuxer)
        return hr_fail(err, HR_ERR_PLUGIN, "this FFmpeg has no demuxer %s", demuxers[self->kind]);

    const size_t buffer_size = file->data ? MIN_READ_SIZE : MAX_READ_SIZE;
    uint8_t *buffer = av_malloc(buffer_size);
    HR_NEED(buffer, err);
    self->io = avio_alloc_context(buffer, (int)buffer_size, 0, self, read_bytes, nullptr, seek_to);
    if (!self->io)
        av_free(buffer);
    HR_NEED(self->io && (self->format = avformat_alloc_context()), err);
    self->format->pb = self->io;
    self->format->io_open = refuse_other_file;
    /* Packets must be exactly the stored bytes, with the stored timestamps. */
    self->format->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
    int code = avformat_open_input(&self->format, nullptr, demuxer, nullptr);
    return code < 0 || self->read_status != HR_OK ? fail_demuxing(self, code, err) : HR_OK;
}

void close_video_input(video_input *self)
{
    avformat_close_input(&self->format);
    if (self->io)
        av_freep((void *)&self->io->buffer);
    avio_context_free(&self->io);
}
