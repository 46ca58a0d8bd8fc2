#include "inflate.h"

#include <isa-l/igzip_lib.h>
#include <zlib.h>

constexpr size_t INPUT_BUFFER_SIZE = 128 << 10;
constexpr size_t OUTPUT_BUFFER_SIZE = 128 << 10;

/* ---- Buffering, for both libraries ---- */

typedef struct inflater inflater;
struct inflater {
    stream stream;
    /* Produces up to `capacity` bytes, and none only at the end of the file. */
    hr_status (*inflate)(inflater *self, uint8_t *out, size_t capacity, size_t *size,
                         hr_error *err);
    int32_t compression;
    uint64_t file_offset; /* of the next input */
    size_t output_start, output_end;
    uint8_t *input, *output;
};

static hr_status read_inflated(stream *input, void *out, uint64_t size, hr_error *err)
{
    inflater *self = (inflater *)input;
    for (size_t count; size > 0; size -= count, input->position += count) {
        bool is_empty = self->output_start == self->output_end;
        if (is_empty && out && size >= DEFLATE_WINDOW_SIZE) {
            HR_PASS(self->inflate(self, out, HR_MIN(size, 1 << 30), &count, err));
        } else {
            if (is_empty) {
                self->output_start = self->output_end = 0;
                HR_PASS(
                    self->inflate(self, self->output, OUTPUT_BUFFER_SIZE, &self->output_end, err));
            }
            count = HR_MIN(size, self->output_end - self->output_start);
            if (out)
                memcpy(out, self->output + self->output_start, count);
            self->output_start += count;
        }
        if (count == 0)
            break;
        out = out ? (uint8_t *)out + count : nullptr;
    }
    return HR_OK;
}

static bool init_inflater(inflater *self, hr_reader *reader, int32_t compression, hr_worker *worker)
{
    *self = (inflater){.stream = {read_inflated, reader},
                       .compression = compression,
                       .input = worker->alloc(worker, INPUT_BUFFER_SIZE),
                       .output = worker->alloc(worker, OUTPUT_BUFFER_SIZE)};
    return self->input && self->output;
}

static hr_status refill_input(inflater *self, uint8_t **next, uint32_t *size, hr_error *err)
{
    hr_reader *reader = self->stream.reader;
    *next = self->input;
    *size = (uint32_t)HR_MIN(INPUT_BUFFER_SIZE, reader->file_size - self->file_offset);
    HR_PASS(reader->read(reader, self->file_offset, self->input, *size, err));
    self->file_offset += *size;
    return HR_OK;
}

static hr_status fail_truncated(hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA, "the compressed stream is cut short");
}

/* ---- ISA-L ---- */

typedef struct fast_inflater {
    inflater base;
    bool reads_trailer; /* false inside a member that was entered at a checkpoint */
    bool is_corrupt;
    struct inflate_state state;
} fast_inflater;

static void begin_member(fast_inflater *self)
{
    isal_inflate_reset(&self->state);
    self->state.crc_flag = self->base.compression == HR_GZIP ? ISAL_GZIP : ISAL_ZLIB;
    self->reads_trailer = true;
}

/* Returns the input that was read past the member's end, and skips a trailer that was not read. */
static void advance_to_next_member(fast_inflater *self)
{
    constexpr int64_t max_header_size = 1024; /* ISA-L cannot parse every header in two parts */
    inflater *base = &self->base;
    int64_t trailer_size = self->reads_trailer ? 0 : base->compression == HR_GZIP ? 8 : 4;
    int64_t distance = trailer_size - self->state.read_in_length / 8;
    int64_t remaining = self->state.avail_in - distance;
    uint8_t *next_in = self->state.next_in;
    begin_member(self);
    bool is_buffered = remaining >= max_header_size && next_in - base->input >= -distance;
    self->state.next_in = is_buffered ? next_in + distance : next_in;
    self->state.avail_in = is_buffered ? (uint32_t)remaining : 0;
    if (!is_buffered)
        base->file_offset =
            HR_MIN(base->file_offset - (uint64_t)remaining, base->stream.reader->file_size);
}

static hr_status inflate_fast(inflater *base, uint8_t *out, size_t capacity, size_t *size,
                              hr_error *err)
{
    fast_inflater *self = (fast_inflater *)base;
    struct inflate_state *state = &self->state;
    for (*size = 0; *size == 0;) {
        if (self->is_corrupt)
            return hr_fail(err, HR_ERR_DATA, "the compressed stream is corrupt");
        if (state->block_state == ISAL_BLOCK_FINISH)
            advance_to_next_member(self);
        bool at_end = base->file_offset == base->stream.reader->file_size && state->avail_in == 0;
        if (at_end && self->reads_trailer && state->total_out == 0 &&
            state->block_state == ISAL_BLOCK_NEW_HDR)
            break;
        if (state->avail_in == 0)
            HR_PASS(refill_input(base, &state->next_in, &state->avail_in, err));
        state->next_out = out;
        state->avail_out = (uint32_t)capacity;
        int result = isal_inflate(state);
        *size = capacity - state->avail_out;
        /* Output before a corruption is delivered first: its records have their own checksums. */
        self->is_corrupt = result < 0 || result == ISAL_NEED_DICT;
        if (*size == 0 && !self->is_corrupt && at_end && state->block_state != ISAL_BLOCK_FINISH)
            return fail_truncated(err);
    }
    return HR_OK;
}

void rewind_fast_inflater(stream *input)
{
    fast_inflater *self = (fast_inflater *)input;
    isal_inflate_init(&self->state);
    self->is_corrupt = false;
    begin_member(self);
    self->base.file_offset = self->base.output_start = self->base.output_end = 0;
    input->position = 0;
}

stream *create_fast_inflater(hr_reader *reader, int32_t compression, hr_worker *worker)
{
    fast_inflater *self = worker->alloc(worker, sizeof *self);
    if (!self || !init_inflater(&self->base, reader, compression, worker))
        return nullptr;
    self->base.inflate = inflate_fast;
    rewind_fast_inflater(&self->base.stream);
    return &self->base.stream;
}

void seek_fast_inflater(stream *input, const inflate_checkpoint *checkpoint)
{
    fast_inflater *self = (fast_inflater *)input;
    isal_inflate_init(&self->state);
    self->is_corrupt = false;
    self->reads_trailer = false;
    self->state.crc_flag = ISAL_DEFLATE;
    isal_inflate_set_dict(&self->state, checkpoint->window, (uint32_t)checkpoint->window_size);
    self->state.read_in = checkpoint->bits;
    self->state.read_in_length = checkpoint->bit_count;
    self->base.file_offset = checkpoint->file_offset;
    self->base.output_start = self->base.output_end = 0;
    input->position = 0;
}

/* ---- zlib ---- */

typedef struct indexing_inflater {
    inflater base;
    z_stream zlib;
    int last_result;
    uint8_t last_input_byte;
    uint64_t output_size;
    inflate_checkpoint checkpoint;
    uint64_t checkpoint_position;
    uint8_t window[DEFLATE_WINDOW_SIZE];
} indexing_inflater;

/* The fields of z_stream.data_type. */
constexpr int AT_BLOCK_END = 128;
constexpr int IN_LAST_BLOCK = 64;
constexpr int UNUSED_BIT_COUNT_MASK = 7;

static void save_checkpoint(indexing_inflater *self)
{
    uInt window_size = 0;
    uint8_t bit_count = self->zlib.data_type & UNUSED_BIT_COUNT_MASK;
    inflateGetDictionary(&self->zlib, self->window, &window_size);
    self->checkpoint = (inflate_checkpoint){self->base.file_offset - self->zlib.avail_in, bit_count,
                                            (uint8_t)(self->last_input_byte >> (8 - bit_count)),
                                            self->window, window_size};
    self->checkpoint_position = self->output_size;
}

static hr_status inflate_block(inflater *base, uint8_t *out, size_t capacity, size_t *size,
                               hr_error *err)
{
    indexing_inflater *self = (indexing_inflater *)base;
    z_stream *zlib = &self->zlib;
    for (*size = 0; *size == 0;) {
        HR_NEED(self->last_result != Z_MEM_ERROR, err);
        if (self->last_result == Z_BUF_ERROR)
            return fail_truncated(err);
        if (self->last_result != Z_OK && self->last_result != Z_STREAM_END)
            return hr_fail(err, HR_ERR_DATA, "the compressed stream is corrupt: %s",
                           zlib->msg ? zlib->msg : "it needs a dictionary");
        /* All earlier output has been consumed, so this checkpoint is not ahead of `position`. */
        if (self->last_result == Z_OK &&
            (zlib->data_type & (AT_BLOCK_END | IN_LAST_BLOCK)) == AT_BLOCK_END)
            save_checkpoint(self);
        if (zlib->avail_in == 0)
            HR_PASS(refill_input(base, &zlib->next_in, &zlib->avail_in, err));
        if (self->last_result == Z_STREAM_END) {
            if (zlib->avail_in == 0)
                break;
            inflateReset(zlib);
        }
        zlib->next_out = out;
        zlib->avail_out = (uInt)capacity;
        self->last_result = inflate(zlib, Z_BLOCK);
        if (zlib->next_in > base->input)
            self->last_input_byte = zlib->next_in[-1];
        *size = capacity - zlib->avail_out;
        self->output_size += *size;
    }
    return HR_OK;
}

static void *allocate_for_zlib(void *context, uInt count, uInt size)
{
    hr_worker *worker = context;
    return worker->alloc(worker, (size_t)count * size);
}

static void free_nothing(void *context, void *data)
{
}

stream *create_indexing_inflater(hr_reader *reader, int32_t compression, hr_worker *worker)
{
    indexing_inflater *self = worker->alloc(worker, sizeof *self);
    if (!self)
        return nullptr;
    memset(self, 0, offsetof(indexing_inflater, window));
    if (!init_inflater(&self->base, reader, compression, worker))
        return nullptr;
    self->base.inflate = inflate_block;
    self->zlib = (z_stream){.zalloc = allocate_for_zlib, .zfree = free_nothing, .opaque = worker};
    self->last_result = inflateInit2(&self->zlib, MAX_WBITS + (compression == HR_GZIP ? 16 : 0));
    self->zlib.data_type = 0;
    return &self->base.stream;
}

const inflate_checkpoint *get_last_checkpoint(const stream *input, uint64_t *checkpoint_position)
{
    const indexing_inflater *self = (const indexing_inflater *)input;
    *checkpoint_position = self->checkpoint_position;
    return self->checkpoint.window ? &self->checkpoint : nullptr;
}
