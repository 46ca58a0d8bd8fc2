/* The first page of a TIFF, through the system's libtiff. */
#include "common.h"
#include "system_library.h"

#include <pthread.h>
#include <tiffio.h>

#define LIBRARY_NAME "libtiff.so.6"
#define FUNCTIONS(X)                                                                               \
    X(TIFFOpenOptionsAlloc)                                                                        \
    X(TIFFOpenOptionsFree)                                                                         \
    X(TIFFOpenOptionsSetMaxSingleMemAlloc)                                                         \
    X(TIFFOpenOptionsSetErrorHandlerExtR)                                                          \
    X(TIFFOpenOptionsSetWarningHandlerExtR)                                                        \
    X(TIFFClientOpenExt)                                                                           \
    X(TIFFClose)                                                                                   \
    X(TIFFGetFieldDefaulted)                                                                       \
    X(TIFFIsTiled)                                                                                 \
    X(TIFFComputeTile)                                                                             \
    X(TIFFReadEncodedTile)                                                                         \
    X(TIFFReadEncodedStrip)                                                                        \
    X(TIFFReadRGBAImageOriented)

constexpr uint32_t MAX_SIDE = 1000000;
constexpr tmsize_t MAX_ALLOCATION_SIZE = 512 << 20;

static struct {
    FUNCTIONS(DECLARE_FUNCTION)
} library;
static bool is_library_loaded;

static void load_library(void)
{
    static const char *const names[] = {FUNCTIONS(NAME_FUNCTION) nullptr};
    is_library_loaded = load_functions(LIBRARY_NAME, names, &library);
}

typedef struct tiff_reader {
    hr_bytes encoded;
    uint64_t position;
    char error[200]; /* libtiff's first */
    TIFF *file;
    hr_codec_header header;
    uint16_t sample_count;
    bool is_direct; /* the samples are usable as they are stored */
} tiff_reader;

static bool recognise(hr_bytes encoded)
{
    return encoded.size >= 8 &&
           (memcmp(encoded.data, "II*", 4) == 0 || memcmp(encoded.data, "MM\0*", 4) == 0 ||
            memcmp(encoded.data, "II+", 4) == 0 || memcmp(encoded.data, "MM\0+", 4) == 0);
}

/* ---- libtiff's callbacks ---- */

static tmsize_t read_bytes(thandle_t handle, void *out, tmsize_t size)
{
    tiff_reader *reader = handle;
    size_t offset = HR_MIN(reader->position, reader->encoded.size);
    hr_bytes rest = {reader->encoded.data + offset, reader->encoded.size - offset};
    size_t count = take_input(&rest, out, (size_t)size);
    reader->position += count;
    return (tmsize_t)count;
}

static toff_t seek_input(thandle_t handle, toff_t offset, int origin)
{
    tiff_reader *reader = handle;
    return reader->position = offset + (origin == SEEK_CUR   ? reader->position
                                        : origin == SEEK_END ? reader->encoded.size
                                                             : 0);
}

static toff_t get_input_size(thandle_t handle)
{
    return ((tiff_reader *)handle)->encoded.size;
}

static int close_input(thandle_t handle)
{
    return 0;
}

/* `context` is nullptr for a warning. The result keeps libtiff from printing the message. */
HR_PRINTF(4, 0)
static int store_message(TIFF *file, void *context, const char *module, const char *format,
                         va_list arguments)
{
    tiff_reader *reader = context;
    if (reader && !*reader->error)
        vsnprintf(reader->error, sizeof reader->error, format, arguments);
    return 1;
}

/* ---- The header ---- */

static hr_status fail_reading(const tiff_reader *reader, hr_error *err)
{
    return hr_fail(err, HR_ERR_DATA, "bad TIFF: %s",
                   *reader->error ? reader->error : "its data is too short");
}

static uint16_t get_short_field(const tiff_reader *reader, uint32_t tag)
{
    uint16_t value = 0;
    library.TIFFGetFieldDefaulted(reader->file, tag, &value);
    return value;
}

static uint32_t get_long_field(const tiff_reader *reader, uint32_t tag)
{
    uint32_t value = 0;
    library.TIFFGetFieldDefaulted(reader->file, tag, &value);
    return value;
}

static hr_status read_layout(tiff_reader *reader, hr_error *err)
{
    uint32_t width = get_long_field(reader, TIFFTAG_IMAGEWIDTH);
    uint32_t height = get_long_field(reader, TIFFTAG_IMAGELENGTH);
    if (width < 1 || height < 1 || width > MAX_SIDE || height > MAX_SIDE)
        return hr_fail(err, HR_ERR_DATA, "the TIFF is %u x %u, but a side must be 1 to %u", width,
                       height, MAX_SIDE);
    uint16_t space = get_short_field(reader, TIFFTAG_PHOTOMETRIC), extra_count = 0, *extra_types;
    uint16_t depth = get_short_field(reader, TIFFTAG_BITSPERSAMPLE);
    uint16_t count = reader->sample_count = get_short_field(reader, TIFFTAG_SAMPLESPERPIXEL);
    library.TIFFGetFieldDefaulted(reader->file, TIFFTAG_EXTRASAMPLES, &extra_count, &extra_types);
    bool is_indexed = space == PHOTOMETRIC_PALETTE;
    bool is_grey = space == PHOTOMETRIC_MINISBLACK || space == PHOTOMETRIC_MINISWHITE;
    bool is_rgb = space == PHOTOMETRIC_RGB || space == PHOTOMETRIC_YCBCR;
    int32_t color_count = is_rgb ? 3 : 1;
    bool has_alpha = count == color_count + 1 && !is_indexed &&
                     (extra_count == 0 || extra_types[0] == EXTRASAMPLE_UNASSALPHA);
    reader->is_direct =
        (count == 1 || get_short_field(reader, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG) &&
        (depth == 8 || (depth == 16 && !is_indexed)) && space != PHOTOMETRIC_MINISWHITE &&
        space != PHOTOMETRIC_YCBCR;
    /* libtiff's conversion to RGBA would premultiply alpha, and round CMYK unlike Pillow. */
    if (get_short_field(reader, TIFFTAG_SAMPLEFORMAT) != SAMPLEFORMAT_UINT ||
        !(is_grey || is_rgb || is_indexed) || count != color_count + has_alpha ||
        (!reader->is_direct && (has_alpha || depth > 8)))
        return hr_fail(err, HR_ERR_DATA,
                       "a TIFF with %u samples of %u bits, SampleFormat %u and "
                       "PhotometricInterpretation %u%s is not supported",
                       count, depth, get_short_field(reader, TIFFTAG_SAMPLEFORMAT), space,
                       space == PHOTOMETRIC_SEPARATED ? " (CMYK)" : "");
    reader->header = (hr_codec_header){(int32_t)width,
                                       (int32_t)height,
                                       is_indexed ? 3 : count,
                                       depth,
                                       get_short_field(reader, TIFFTAG_ORIENTATION),
                                       is_indexed};
    return HR_OK;
}

/* Close `reader->file` if it is set, after a failure too. */
static hr_status open_tiff(tiff_reader *reader, hr_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load_library);
    if (!is_library_loaded)
        return hr_fail(err, HR_ERR_PLUGIN, "is TIFF, which needs the library " LIBRARY_NAME);
    TIFFOpenOptions *options = library.TIFFOpenOptionsAlloc();
    HR_NEED(options, err);
    library.TIFFOpenOptionsSetMaxSingleMemAlloc(options, MAX_ALLOCATION_SIZE);
    library.TIFFOpenOptionsSetErrorHandlerExtR(options, store_message, reader);
    library.TIFFOpenOptionsSetWarningHandlerExtR(options, store_message, nullptr);
    reader->file =
        library.TIFFClientOpenExt("image", "rm", reader, read_bytes, read_bytes, seek_input,
                                  close_input, get_input_size, nullptr, nullptr, options);
    library.TIFFOpenOptionsFree(options);
    return reader->file ? read_layout(reader, err) : fail_reading(reader, err);
}

static hr_status read_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    tiff_reader reader = {encoded};
    hr_status status = open_tiff(&reader, err);
    *header = reader.header;
    if (reader.file)
        library.TIFFClose(reader.file);
    return status;
}

/* ---- The pixels ---- */

/* Decodes the tiles that the request overlaps. A strip is a tile as wide as the image. */
static hr_status read_tiles(tiff_reader *reader, const hr_codec_request *request,
                            hr_codec_rows *rows, hr_worker *worker, hr_error *err)
{
    size_t width = (size_t)reader->header.width, height = (size_t)reader->header.height;
    size_t pixel_size = reader->sample_count * (size_t)reader->header.depth / 8;
    bool is_tiled = library.TIFFIsTiled(reader->file);
    size_t tile_width = is_tiled ? get_long_field(reader, TIFFTAG_TILEWIDTH) : width;
    size_t tile_height = is_tiled ? get_long_field(reader, TIFFTAG_TILELENGTH)
                                  : HR_MIN(height, get_long_field(reader, TIFFTAG_ROWSPERSTRIP));
    size_t tile_stride = tile_width * pixel_size;
    if (tile_stride == 0 || tile_height == 0 || tile_height > MAX_ALLOCATION_SIZE / tile_stride)
        return hr_fail(err, HR_ERR_DATA, "bad TIFF: its tiles are %zu x %zu", tile_width,
                       tile_height);
    HR_PASS(allocate_image(rows, &reader->header, pixel_size, request, worker, err));
    uint8_t *tile = worker->alloc(worker, tile_stride * tile_height);
    HR_NEED(tile, err);

    size_t left = (size_t)request->x, top = (size_t)request->y;
    for (size_t y = top - top % tile_height; y < top + (size_t)request->height; y += tile_height)
        for (size_t x = left - left % tile_width; x < left + (size_t)request->width;
             x += tile_width) {
            size_t row_count = HR_MIN(tile_height, height - y);
            tmsize_t size = (tmsize_t)(tile_stride * (is_tiled ? tile_height : row_count));
            uint32_t index =
                is_tiled ? library.TIFFComputeTile(reader->file, (uint32_t)x, (uint32_t)y, 0, 0)
                         : (uint32_t)(y / tile_height);
            memset(tile, 0, (size_t)size); /* some codecs accept data that ends early */
            if ((is_tiled ? library.TIFFReadEncodedTile
                          : library.TIFFReadEncodedStrip)(reader->file, index, tile, size) != size)
                return fail_reading(reader, err);
            for (size_t i = 0; i < row_count; i++)
                memcpy(rows->data + (y + i) * rows->stride + x * pixel_size, tile + i * tile_stride,
                       HR_MIN(tile_width, width - x) * pixel_size);
        }
    return HR_OK;
}

static hr_status decode_converted(tiff_reader *reader, const hr_codec_request *request,
                                  hr_codec_rows *rows, hr_worker *worker, hr_error *err)
{
    const hr_codec_header *header = &reader->header;
    if (request->flags & HR_DECODE_VALUES && (header->indexed || header->channels == 1))
        return hr_fail(err, HR_ERR_DATA,
                       "only a TIFF of 8 or 16 bits, with 0 as black, gives `values`");
    HR_PASS(allocate_image(rows, header, 4, request, worker, err));
    memset(rows->data, 0, rows->stride * (size_t)header->height);
    /* Asking for the file's own orientation leaves the rows as they are stored. */
    if (!library.TIFFReadRGBAImageOriented(reader->file, (uint32_t)header->width,
                                           (uint32_t)header->height, (uint32_t *)rows->data,
                                           header->orientation, true))
        return fail_reading(reader, err);
    return extract_region(rows, 4, HR_UINT8, request, worker, err);
}

static hr_status decode_page(tiff_reader *reader, const hr_codec_request *request,
                             hr_codec_rows *rows, hr_worker *worker, hr_error *err)
{
    const hr_codec_header *header = &reader->header;
    HR_PASS(open_tiff(reader, err));
    HR_PASS(check_request(request, (uint32_t)header->width, (uint32_t)header->height, err));
    if (!reader->is_direct)
        return decode_converted(reader, request, rows, worker, err);
    HR_PASS(read_tiles(reader, request, rows, worker, err));
    if (!header->indexed)
        return extract_region(rows, header->channels, header->depth == 8 ? HR_UINT8 : HR_UINT16,
                              request, worker, err);
    uint16_t *red, *green, *blue;
    if (!library.TIFFGetFieldDefaulted(reader->file, TIFFTAG_COLORMAP, &red, &green, &blue))
        return hr_fail(err, HR_ERR_DATA, "bad TIFF: it has no palette");
    rgba_palette palette;
    for (size_t i = 0; i < HR_COUNT(palette.colors); i++)
        memcpy(palette.colors[i], (uint8_t[]){red[i] >> 8, green[i] >> 8, blue[i] >> 8, 0xff}, 4);
    return extract_indexed_region(rows, &palette, request, worker, err);
}

static hr_status decode(hr_bytes encoded, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    tiff_reader reader = {encoded};
    hr_status status = decode_page(&reader, request, rows, worker, err);
    if (reader.file)
        library.TIFFClose(reader.file);
    return status;
}

DEFINE_DECODER(tiff, "TIFF", "Decodes the first page of TIFF images, with the system's libtiff.");
