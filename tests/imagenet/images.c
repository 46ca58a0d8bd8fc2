#include "tests.h"

#include <jpeglib.h>
#include <png.h>
#include <stdlib.h>

static uint8_t *make_noise(int seed, int height, int width)
{
    size_t size = (size_t)height * (size_t)width * 3;
    uint8_t *pixels = malloc(size);
    unsigned state = (unsigned)seed;
    for (size_t i = 0; i < size; i++)
        pixels[i] = (uint8_t)rand_r(&state);
    return pixels;
}

static hr_bytes read_and_remove_file(const char *path)
{
    size_t size;
    const uint8_t *data = read_test_file(path, &size);
    remove(path);
    return (hr_bytes){data, size};
}

hr_bytes make_jpeg(int seed, int height, int width)
{
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    FILE *file = fopen("made", "wb");
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = (JDIMENSION)width;
    jpeg.image_height = (JDIMENSION)height;
    jpeg.input_components = 3;
    jpeg.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    uint8_t *pixels = make_noise(seed, height, width);
    for (size_t y = 0; y < (size_t)height; y++)
        jpeg_write_scanlines(&jpeg, &(JSAMPROW){pixels + y * (size_t)width * 3}, 1);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    free(pixels);
    fclose(file);
    return read_and_remove_file("made");
}

hr_bytes make_png(int seed, int height, int width)
{
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)width,
                     .height = (png_uint_32)height,
                     .format = PNG_FORMAT_RGB};
    uint8_t *pixels = make_noise(seed, height, width);
    ck_assert(png_image_write_to_file(&png, "made", 0, pixels, 0, nullptr));
    free(pixels);
    return read_and_remove_file("made");
}

void write_dataset(const char *path, int classes, int per_class)
{
    hr_writer *writer = start_records(path, HR_PLAIN);
    for (int label = 0; label < classes; label++) {
        hr_bytes image = make_jpeg(label, 16, 24);
        for (int i = 0; i < per_class; i++)
            ADD_EXAMPLE(writer, BYTES("image", image.data, image.size), INTS("label", label));
    }
    finish_records(writer);
}
