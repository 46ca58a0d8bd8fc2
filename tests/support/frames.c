#include "frames.h"

#include <headrace/numbers.h>
#include <png.h>

hr_bytes make_flat_frame(int level, int height, int width)
{
    static uint8_t pixels[1 << 12], files[1 << 20];
    static size_t used;
    ck_assert_int_le(height * width, sizeof pixels);
    memset(pixels, level, sizeof pixels);
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = (png_uint_32)width,
                     .height = (png_uint_32)height,
                     .format = PNG_FORMAT_GRAY};
    png_alloc_size_t size = sizeof files - used;
    ck_assert(png_image_write_to_memory(&png, files + used, &size, 0, pixels, 0, nullptr));
    used += size;
    return (hr_bytes){files + used - size, size};
}

void write_flat_frame(const char *path, int level, int height, int width)
{
    hr_error err;
    hr_bytes frame = make_flat_frame(level, height, width);
    ASSERT_OK(hr_write_file(path, &frame, 1, &err), err);
}

hr_entry make_counting_frames(const char *key, size_t count)
{
    static hr_bytes frames[256];
    ck_assert_uint_le(count, HR_COUNT(frames));
    for (size_t i = 0; i < count; i++)
        if (!frames[i].data)
            frames[i] = make_flat_frame((int)i, 6, 8);
    return (hr_entry){key, HR_BYTES, true, frames, count, count};
}

const char *format_batch_array(const hr_batch *batch, const char *name)
{
    const hr_array *array = hr_batch_array(batch, name);
    ck_assert_msg(array, "the batch has no %s", name);
    const char *all = "";
    for (int64_t i = 0; i < hr_shape_count(&array->shape); i++)
        all = format_string("%s%s%g", all, i ? " " : "",
                            hr_number_at(array->field->dtype, array->data, (size_t)i));
    return all;
}

const char *get_command_error(const char *command, const char *arguments)
{
    hr_error err = {""};
    ck_assert_ptr_null(run_command(command, "{}", arguments, &err));
    return format_string("%s", err.message);
}
