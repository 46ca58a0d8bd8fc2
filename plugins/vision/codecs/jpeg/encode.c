/* Encodes baseline JPEG with the library's defaults, which halve the chroma both ways. */
#include "library.h"

constexpr int INITIAL_CAPACITY = 64 << 10;

typedef struct compressor {
    struct jpeg_compress_struct info;
    error_handler handler;
    struct jpeg_destination_mgr destination;
    hr_worker *worker;
    uint8_t *output;
    size_t capacity;
} compressor;

/* Called at the start, and whenever the output is full. */
static boolean grow_output(j_compress_ptr info)
{
    compressor *jpeg = (compressor *)info;
    size_t used = jpeg->capacity;
    jpeg->capacity = HR_MAX(2 * used, INITIAL_CAPACITY);
    uint8_t *larger = jpeg->worker->alloc(jpeg->worker, jpeg->capacity);
    if (!larger)
        raise_jpeg_error(&jpeg->handler,
                         hr_fail(jpeg->handler.err, HR_ERR_MEMORY, "out of memory"));
    if (used)
        memcpy(larger, jpeg->output, used);
    jpeg->output = larger;
    jpeg->destination.next_output_byte = larger + used;
    jpeg->destination.free_in_buffer = jpeg->capacity - used;
    return TRUE;
}

static void start_output(j_compress_ptr info)
{
    grow_output(info);
}

static void finish_output(j_compress_ptr info)
{
}

static hr_status try_encode(compressor *jpeg, const hr_codec_picture *image, int32_t quality)
{
    if (setjmp(jpeg->handler.jump))
        return jpeg->handler.status;
    struct jpeg_compress_struct *info = &jpeg->info;
    jpeg_create_compress(info);
    info->dest = &jpeg->destination;
    info->image_width = (JDIMENSION)image->width;
    info->image_height = (JDIMENSION)image->height;
    info->input_components = image->channels;
    info->in_color_space = image->channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(info);
    jpeg_set_quality(info, quality, TRUE);
    jpeg_start_compress(info, TRUE);
    while (info->next_scanline < info->image_height) {
        JSAMPROW row = (JSAMPROW)get_image_row(image, info->next_scanline);
        jpeg_write_scanlines(info, &row, 1);
    }
    jpeg_finish_compress(info);
    return HR_OK;
}

hr_status encode_jpeg(const hr_codec_picture *image, int32_t quality, hr_bytes *encoded,
                      hr_worker *worker, hr_error *err)
{
    if (image->channels != 1 && image->channels != 3)
        return hr_fail(err, HR_ERR_USAGE, "a JPEG has 1 or 3 channels, not %d", image->channels);
    compressor jpeg = {.destination = {.init_destination = start_output,
                                       .empty_output_buffer = grow_output,
                                       .term_destination = finish_output},
                       .worker = worker};
    jpeg.info.err = init_error_handler(&jpeg.handler, err);
    hr_status status = try_encode(&jpeg, image, quality);
    jpeg_destroy_compress(&jpeg.info);
    *encoded = (hr_bytes){jpeg.output, jpeg.capacity - jpeg.destination.free_in_buffer};
    return status;
}
