/* Recognizes, reads and decodes image files. */
#include "service.h"

hr_status open_image_reader(hr_call *call, hr_image_reader *reader, hr_error *err)
{
    const void *jpeg, *png;
    HR_PASS(call->service(call, HR_CODEC_JPEG, &jpeg, err));
    HR_PASS(call->service(call, HR_CODEC_PNG, &png, err));
    *reader = (hr_image_reader){call, jpeg, png, .service = &pack_service};
    return HR_OK;
}

static const hr_codec *find_codec(const hr_image_reader *reader, hr_bytes start)
{
    if (reader->jpeg->recognise(start))
        return reader->jpeg;
    return reader->png->recognise(start) ? reader->png : nullptr;
}

bool is_image_file(const hr_image_reader *reader, const char *path)
{
    /* Formats that cannot be packed are here too, so that none is skipped silently. */
    static const char *const extensions[] = {".jpg", ".jpeg", ".png",  ".bmp",  ".gif",  ".ppm",
                                             ".pgm", ".tif",  ".tiff", ".webp", ".avif", ".heic"};
    const char *extension = strrchr(path, '.');
    for (size_t i = 0; extension && i < HR_COUNT(extensions); i++)
        if (strcasecmp(extension, extensions[i]) == 0)
            return true;
    FILE *file = fopen(path, "rbe");
    if (!file)
        return true; /* read_image will report the error */
    uint8_t start[16];
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return find_codec(reader, (hr_bytes){start, size}) != nullptr;
}

hr_status read_image(const hr_image_reader *reader, const char *path, hr_image_file *image,
                     hr_worker *worker, hr_error *err)
{
    HR_PASS(reader->call->read_file(worker, path, &image->encoded, err));
    image->codec = find_codec(reader, image->encoded);
    if (!image->codec)
        return hr_fail(err, HR_ERR_DATA, "%s: is %s", path,
                       image->encoded.size ? "neither JPEG nor PNG" : "empty");
    HR_TRY(image->codec->read_header(image->encoded, &image->header, worker, err), err, "%s", path);
    return HR_OK;
}

hr_status decode_image(const hr_image_reader *reader, const char *path, hr_image_file *image,
                       hr_codec_rows *rgb, hr_worker *worker, hr_error *err)
{
    HR_PASS(read_image(reader, path, image, worker, err));
    const hr_codec_header *header = &image->header;
    int64_t pixels = (int64_t)header->width * header->height;
    int64_t limit = reader->limits.max_pixels ? reader->limits.max_pixels : HR_MAX_PIXELS;
    if (pixels > limit)
        return hr_fail(err, HR_ERR_DATA,
                       "%s: is %d wide and %d high, more than the %" PRId64 " pixels of max_pixels",
                       path, header->width, header->height, limit);
    hr_codec_request request = {.struct_size = sizeof request,
                                .width = header->width,
                                .height = header->height,
                                .channels = 3,
                                .dtype = HR_UINT8,
                                .max_memory = hr_codec_memory(pixels),
                                .max_scans = reader->limits.max_scans};
    HR_TRY(image->codec->decode(image->encoded, &request, rgb, worker, err), err, "%s", path);
    return HR_OK;
}
