/* PNG, through libpng. */
#include "simple_png.h"

#include <png.h>

constexpr int SIGNATURE_SIZE = 8;
constexpr int IHDR_SIZE = 13;
constexpr int MAX_SIDE = 1000000;
constexpr int ROW_BUDGET_MARGIN = 64 << 10;

/* The state of libpng's callbacks. */
typedef struct png_job {
    hr_worker *worker;
    hr_error *err;
    hr_status status;
    hr_bytes input;         /* the unread bytes */
    size_t row_byte_budget; /* the most bytes that the current row may consume */
    uint8_t *output;
    size_t output_size, output_capacity;
} png_job;

static bool recognise(hr_bytes encoded)
{
    return encoded.size >= SIGNATURE_SIZE && png_sig_cmp(encoded.data, 0, SIGNATURE_SIZE) == 0;
}

static hr_status read_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    static const int32_t channels_of_type[] = {1, 0, 3, 3, 2, 0, 4};
    size_t offset = SIGNATURE_SIZE + CHUNK_OVERHEAD + IHDR_SIZE;
    if (encoded.size < offset)
        return hr_fail(err, HR_ERR_DATA, "the PNG is cut short in its header");
    const uint8_t *ihdr = encoded.data + SIGNATURE_SIZE + 8;
    uint32_t width = read_big_endian32(ihdr), height = read_big_endian32(ihdr + 4), type = ihdr[9];
    if (memcmp(ihdr - 4, "IHDR", 4) != 0 || type >= HR_COUNT(channels_of_type) ||
        !channels_of_type[type])
        return hr_fail(err, HR_ERR_DATA, "bad PNG: it starts with no valid IHDR chunk");
    if (width < 1 || height < 1 || width > MAX_SIDE || height > MAX_SIDE)
        return hr_fail(err, HR_ERR_DATA, "the PNG is %u x %u, but a side must be 1 to %d", width,
                       height, MAX_SIDE);
    *header = (hr_codec_header){.width = (int32_t)width,
                                .height = (int32_t)height,
                                .channels = channels_of_type[type],
                                .depth = ihdr[8],
                                .orientation = 1,
                                .indexed = type == PNG_COLOR_TYPE_PALETTE};

    while (encoded.size - offset >= CHUNK_OVERHEAD) {
        const uint8_t *name = encoded.data + offset + 4;
        size_t size = read_big_endian32(encoded.data + offset);
        if (memcmp(name, "IDAT", 4) == 0 || size > encoded.size - offset - CHUNK_OVERHEAD)
            break;
        if (memcmp(name, "tRNS", 4) == 0)
            header->channels += header->channels % 2;
        if (memcmp(name, "eXIf", 4) == 0)
            header->orientation = read_exif_orientation((hr_bytes){name + 4, size});
        offset += CHUNK_OVERHEAD + size;
    }
    return HR_OK;
}

static void on_error(png_structp png, const char *message)
{
    png_job *job = png_get_error_ptr(png);
    if (job->status == HR_OK)
        job->status = hr_fail(job->err, HR_ERR_DATA, "bad PNG: %s", message);
    png_longjmp(png, 1);
}

/* libpng treats errors after the last row, including a wrong checksum, only as warnings. */
static void on_warning(png_structp png, const char *message)
{
    if (strstr(message, "IDAT: incorrect") || strstr(message, "IDAT: invalid"))
        on_error(png, message);
}

/* All of libpng's and zlib's memory is the worker's, so there is nothing to destroy. */
static void *allocate(png_structp png, png_alloc_size_t size)
{
    png_job *job = png_get_mem_ptr(png);
    void *memory = job->worker->alloc(job->worker, size);
    if (!memory)
        job->status = hr_fail(job->err, HR_ERR_MEMORY, "out of memory");
    return memory;
}

static void release(png_structp png, void *memory)
{
}

static void read_bytes(png_structp png, png_bytep out, size_t size)
{
    png_job *job = png_get_io_ptr(png);
    if (size > job->input.size) {
        job->status = hr_fail(job->err, HR_ERR_DATA, "the PNG is cut short");
        png_longjmp(png, 1);
    }
    if (size > job->row_byte_budget)
        png_error(png, "it holds far more data than its pixels need");
    job->row_byte_budget -= size;
    memcpy(out, job->input.data, size);
    job->input = (hr_bytes){job->input.data + size, job->input.size - size};
}

/* Whether the request is for the stored values, with no palette or transparent colour applied. */
static bool requests_stored_values(png_structp png, png_infop info, const hr_codec_request *request)
{
    bool indexed = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE;
    return request->flags & HR_DECODE_VALUES && !(indexed && request->channels >= 3);
}

/* Enables the conversions that libpng can do. It applies no gamma and no background. */
static void choose_transforms(png_structp png, png_infop info, const hr_codec_request *request)
{
    bool values = request->flags & HR_DECODE_VALUES, colour = request->channels >= 3;
    if (requests_stored_values(png, info, request)) {
        png_set_packing(png);
    } else {
        png_set_expand(png);
        if (colour)
            png_set_gray_to_rgb(png);
    }
    if (request->channels % 2)
        png_set_strip_alpha(png);
    if (request->dtype == HR_UINT8 && !values)
        png_set_strip_16(png);
    if (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__)
        png_set_swap(png);
}

static bool try_fast_path(png_structp png, png_infop info, const hr_codec_request *request,
                          hr_codec_rows *rows, const png_job *job)
{
    bool needs_lookup = png_get_color_type(png, info) == PNG_COLOR_TYPE_PALETTE ||
                        png_get_valid(png, info, PNG_INFO_tRNS);
    if (png_get_bit_depth(png, info) != 8 || png_get_interlace_type(png, info) ||
        (needs_lookup && !requests_stored_values(png, info, request)))
        return false;
    /* libpng has read the first IDAT's length and name. */
    simple_png image = {{job->input.data - 8, job->input.size + 8},
                        png_get_image_width(png, info),
                        png_get_image_height(png, info),
                        png_get_channels(png, info)};
    return read_simple_png(&image, request, rows, job->worker);
}

static hr_status read_rows(png_structp png, png_infop info, const hr_codec_request *request,
                           hr_codec_rows *rows, png_job *job)
{
    choose_transforms(png, info, request);
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    HR_PASS(allocate_codec_rows(rows, png_get_rowbytes(png, info), request->height, job->worker,
                                job->err));
    int32_t height = (int32_t)png_get_image_height(png, info);
    int32_t top = request->y, bottom = top + request->height;
    for (int pass = 1; pass <= passes; pass++)
        for (int32_t y = 0; y < (pass == passes ? bottom : height); y++) {
            bool is_requested = y >= top && y < bottom;
            /* With the last row, libpng inflates all that follows, however much that is. */
            job->row_byte_budget = 16 * (size_t)png_get_image_width(png, info) + ROW_BUDGET_MARGIN;
            png_read_row(png,
                         is_requested ? rows->data + (size_t)(y - top) * rows->stride : nullptr,
                         nullptr);
        }
    return HR_OK;
}

static hr_status decode_region(png_structp png, png_infop info, const hr_codec_request *request,
                               hr_codec_rows *rows, png_job *job)
{
    png_set_read_fn(png, job, read_bytes);
    png_set_user_limits(png, MAX_SIDE, MAX_SIDE);
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, nullptr, -1); /* text, profiles */
    png_read_info(png, info);
    HR_PASS(check_request(request, png_get_image_width(png, info), png_get_image_height(png, info),
                          job->err));
    if (!try_fast_path(png, info, request, rows, job))
        HR_PASS(read_rows(png, info, request, rows, job));

    int32_t channels = png_get_channels(png, info);
    hr_dtype dtype = png_get_bit_depth(png, info) == 16 ? HR_UINT16 : HR_UINT8;
    rows->data += (size_t)request->x * (size_t)channels * hr_dtype_size(dtype);
    return convert_rows(rows, channels, dtype, request, job->worker, job->err);
}

static hr_status try_decode(const hr_codec_request *request, hr_codec_rows *rows, png_job *job)
{
    png_structp png = png_create_read_struct_2(PNG_LIBPNG_VER_STRING, job, on_error, on_warning,
                                               job, allocate, release);
    png_infop info = png_create_info_struct(png);
    HR_NEED(info, job->err);
    if (setjmp(png_jmpbuf(png)))
        return job->status;
    return decode_region(png, info, request, rows, job);
}

static bool has_end_chunk(hr_bytes encoded)
{
    for (size_t offset = SIGNATURE_SIZE; offset + CHUNK_OVERHEAD <= encoded.size;
         offset += CHUNK_OVERHEAD + (size_t)read_big_endian32(encoded.data + offset))
        if (memcmp(encoded.data + offset + 4, "IEND", 4) == 0)
            return true;
    return false;
}

static hr_status decode(hr_bytes encoded, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    const png_job initial_job = {
        .worker = worker, .err = err, .input = encoded, .row_byte_budget = SIZE_MAX};
    png_job job = initial_job;
    HR_PASS(try_decode(request, rows, &job));
    if (has_end_chunk(encoded))
        return HR_OK;

    /* Decodes the last row too, so that a truncated file fails whichever region is requested. */
    hr_codec_header header;
    HR_PASS(read_header(encoded, &header, worker, err));
    hr_codec_request last_row = {sizeof last_row, 0, header.height - 1, 1, 1, 1, HR_UINT8};
    job = initial_job;
    return try_decode(&last_row, &(hr_codec_rows){}, &job);
}

static void write_bytes(png_structp png, png_bytep bytes, size_t size)
{
    png_job *job = png_get_io_ptr(png);
    if (size > job->output_capacity - job->output_size) {
        job->output_capacity = 2 * (job->output_size + size);
        uint8_t *larger = png_malloc(png, job->output_capacity);
        if (job->output)
            memcpy(larger, job->output, job->output_size);
        job->output = larger;
    }
    if (size)
        memcpy(job->output + job->output_size, bytes, size);
    job->output_size += size;
}

static void flush_nothing(png_structp png)
{
}

static hr_status try_encode(const hr_codec_picture *image, png_job *job)
{
    static const int type_of_channels[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                           PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    png_structp png = png_create_write_struct_2(PNG_LIBPNG_VER_STRING, job, on_error, on_warning,
                                                job, allocate, release);
    png_infop info = png_create_info_struct(png);
    HR_NEED(info, job->err);
    if (setjmp(png_jmpbuf(png)))
        return job->status;
    png_set_write_fn(png, job, write_bytes, flush_nothing);
    png_set_IHDR(png, info, (uint32_t)image->width, (uint32_t)image->height, 8,
                 type_of_channels[image->channels - 1], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    for (size_t y = 0; y < (size_t)image->height; y++)
        png_write_row(png, get_image_row(image, y));
    png_write_end(png, info);
    return HR_OK;
}

static hr_status encode(const hr_codec_picture *image, int32_t quality, hr_bytes *encoded,
                        hr_worker *worker, hr_error *err)
{
    if (image->channels < 1 || image->channels > 4)
        return hr_fail(err, HR_ERR_USAGE, "a PNG has 1 to 4 channels, not %d", image->channels);
    png_job job = {.worker = worker, .err = err};
    HR_PASS(try_encode(image, &job));
    *encoded = (hr_bytes){job.output, job.output_size};
    return HR_OK;
}

const hr_codec png_codec = {
    .struct_size = sizeof(hr_codec),
    .name = "PNG",
    .recognise = recognise,
    .read_header = read_header,
    .decode = decode,
    .encode = encode,
};

const hr_service png_service = {sizeof(hr_service), HR_CODEC_PNG, "Decodes and encodes PNG.",
                                &png_codec};
