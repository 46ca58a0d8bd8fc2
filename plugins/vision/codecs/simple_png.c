#include "simple_png.h"

#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>

/* Rows are inflated a band at a time, since each call costs ISA-L a copy of its history. */
constexpr int BAND_BYTES = 256 << 10;

/* ---- Inflating ---- */

typedef struct inflater {
    struct inflate_state state;
    hr_bytes chunks; /* those that the inflater has not consumed */
} inflater;

static bool feed_chunk(inflater *self)
{
    const uint8_t *chunk = self->chunks.data;
    if (self->chunks.size < CHUNK_OVERHEAD)
        return false;
    size_t size = read_big_endian32(chunk);
    if (size > self->chunks.size - CHUNK_OVERHEAD || memcmp(chunk + 4, "IDAT", 4) != 0 ||
        crc32_gzip_refl(0, chunk + 4, 4 + size) != read_big_endian32(chunk + 8 + size))
        return false;
    self->state.next_in = (uint8_t *)chunk + 8;
    self->state.avail_in = (uint32_t)size;
    size += CHUNK_OVERHEAD;
    self->chunks = (hr_bytes){chunk + size, self->chunks.size - size};
    return true;
}

/* With `to_end`, the stream must end after `size` bytes, and `out` has capacity for one more. */
static bool inflate_band(inflater *self, uint8_t *out, size_t size, bool to_end)
{
    struct inflate_state *state = &self->state;
    state->next_out = out;
    state->avail_out = (uint32_t)size + to_end;
    while (isal_inflate(state) == ISAL_DECOMP_OK) {
        if (state->block_state == ISAL_BLOCK_FINISH)
            return to_end && state->avail_out == 1;
        if (state->avail_out == 0)
            return !to_end;
        if (state->avail_in > 0 || !feed_chunk(self))
            break;
    }
    return false;
}

/* ---- Unfiltering ---- */

enum { FILTER_NONE, FILTER_SUB, FILTER_UP, FILTER_AVERAGE, FILTER_PAETH, FILTER_COUNT };

/* Each pixel depends on the previous one, so a vector holds one pixel, and its other lanes are
 * unspecified. Loads and stores reach into the slack after a row. */
typedef int16_t pixel __attribute__((vector_size(16)));
typedef uint8_t pixel_bytes __attribute__((vector_size(8), aligned(1), may_alias));

static inline pixel load_pixel(const uint8_t *address)
{
    return __builtin_convertvector(*(const pixel_bytes *)address, pixel);
}

static inline pixel select_lanes(pixel condition, pixel then, pixel otherwise)
{
    return (condition & then) | (~condition & otherwise);
}

/* Returns the argument nearest to left + up - corner, with the shortest dependency chain from
 * `left`. */
static inline pixel predict_paeth(pixel left, pixel up, pixel corner)
{
    pixel low, high, pivot = (corner * 3 - up) - left;
    for (int i = 0; i < 8; i++) {
        low[i] = HR_MIN(left[i], up[i]);
        high[i] = HR_MAX(left[i], up[i]);
    }
    return select_lanes(pivot > low, select_lanes(high > pivot, corner, low), high);
}

static inline __attribute__((always_inline)) void unfilter_pixels(int filter, uint8_t *out,
                                                                  const uint8_t *in,
                                                                  const uint8_t *above, size_t size,
                                                                  size_t channels)
{
    pixel left = {0}, corner = {0};
    for (size_t i = 0; i < size; i += channels) {
        pixel up = load_pixel(above + i);
        pixel prediction = filter == FILTER_SUB       ? left
                           : filter == FILTER_AVERAGE ? (left + up) >> 1
                                                      : predict_paeth(left, up, corner);
        left = (load_pixel(in + i) + prediction) & 0xff;
        *(pixel_bytes *)(out + i) = __builtin_convertvector(left, pixel_bytes);
        corner = up;
    }
}

static void unfilter_row(int filter, uint8_t *restrict out, const uint8_t *in, const uint8_t *above,
                         size_t size, size_t channels)
{
    switch (filter) {
    case FILTER_NONE: memcpy(out, in, size); break;
    case FILTER_UP:
        for (size_t i = 0; i < size; i++)
            out[i] = (uint8_t)(in[i] + above[i]);
        break;
    case FILTER_SUB: unfilter_pixels(FILTER_SUB, out, in, above, size, channels); break;
    case FILTER_AVERAGE: unfilter_pixels(FILTER_AVERAGE, out, in, above, size, channels); break;
    default: unfilter_pixels(FILTER_PAETH, out, in, above, size, channels); break;
    }
}

bool read_simple_png(const simple_png *image, const hr_codec_request *request, hr_codec_rows *rows,
                     hr_worker *worker)
{
    const size_t top = (size_t)request->y, bottom = top + (size_t)request->height;
    const size_t stored_row_size =
        1 + image->width * image->channels; /* a row with its filter byte */
    const size_t used_row_size = (size_t)(request->x + request->width) * image->channels;
    const size_t stride = used_row_size + sizeof(pixel_bytes);
    const size_t band_rows = HR_MIN(BAND_BYTES / stored_row_size + 1, bottom);
    inflater *source = worker->alloc(worker, sizeof *source);
    uint8_t *band = worker->alloc(worker, band_rows * stored_row_size + sizeof(pixel_bytes));
    uint8_t *skipped_rows =
        worker->alloc(worker, 2 * stride); /* the last two rows above the region */
    hr_error ignored;
    if (!source || !band || !skipped_rows ||
        allocate_codec_rows(rows, stride, request->height, worker, &ignored) != HR_OK)
        return false;
    /* Otherwise an incomplete Huffman code could read an earlier sample's bytes from the tables. */
    memset(&source->state, 0, offsetof(struct inflate_state, tmp_out_buffer));
    isal_inflate_init(&source->state);
    source->state.crc_flag = ISAL_ZLIB;
    source->chunks = image->chunks;

    const uint8_t *above = memset(skipped_rows + stride, 0, stride);
    for (size_t y = 0; y < bottom;) {
        const size_t end = HR_MIN(y + band_rows, bottom);
        if (!inflate_band(source, band, (end - y) * stored_row_size, end == image->height))
            return false;
        for (const uint8_t *in = band; y < end; y++, in += stored_row_size) {
            if (in[0] >= FILTER_COUNT)
                return false;
            uint8_t *out =
                y < top ? skipped_rows + y % 2 * stride : rows->data + (y - top) * stride;
            unfilter_row(in[0], out, in + 1, above, used_row_size, image->channels);
            above = out;
        }
    }
    return true;
}
