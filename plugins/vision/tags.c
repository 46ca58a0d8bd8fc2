#include "tags.h"

#include <headrace/numbers.h>
#include <headrace/text.h>

#include <float.h>

hr_status bind_any_layout(hr_binder *binder, const char *name, hr_slot *slot, bool *planar,
                          hr_error *err)
{
    HR_PASS(binder->lazy_input(binder, name, HR_ANY, HR_ANY, slot, err));
    const hr_field *field = binder->field(binder, *slot);
    *planar = hr_field_has_tag(field, HR_TAG_LAYOUT, "CHW");
    if (field->dtype == HR_BYTES)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is still bytes: put decode_image first", name);
    if (field->shape.rank < 3 || field->shape.rank > 4 ||
        (!*planar && get_channel_count(field) < 1))
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' has shape %s, but an image is [height, width, channels] and a clip "
                       "[frames, height, width, channels], with a fixed number of channels",
                       name, hr_shape_format(&field->shape).text);
    return HR_OK;
}

hr_status bind_image(hr_binder *binder, const char *name, hr_slot *slot, hr_error *err)
{
    bool planar;
    HR_PASS(bind_any_layout(binder, name, slot, &planar, err));
    if (planar)
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' already has its channels first: ask for layout CHW after this stage",
                       name);
    return HR_OK;
}

hr_extent get_layout_extent(const hr_shape *shape, bool planar)
{
    hr_extent extent = hr_image_extent(shape);
    return planar ? (hr_extent){extent.frames, extent.width, shape->dims[shape->rank - 1]} : extent;
}

hr_status require_computable(const hr_field *image, hr_error *err)
{
    if (image->dtype == HR_UINT8 || image->dtype == HR_FLOAT32)
        return HR_OK;
    return hr_fail(
        err, HR_ERR_CONFIG,
        "'%s' is %s, but this stage takes uint8 or float32: `normalize` changes the type",
        image->name, hr_dtype_name(image->dtype));
}

hr_status require_per_channel(const hr_field *image, const char *parameter, hr_reals list,
                              hr_error *err)
{
    if (list.count <= 1 || (int64_t)list.count == get_channel_count(image))
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG,
                   "%s has %zu numbers, but '%s' needs one, or one for each channel (%" PRId64 ")",
                   parameter, list.count, image->name, get_channel_count(image));
}

hr_status require_fill(const hr_field *image, hr_reals fill, hr_error *err)
{
    for (size_t i = 0; i < fill.count; i++) {
        double number = fill.items[i];
        if (!hr_number_fits(image->dtype, number) ||
            (image->dtype <= HR_INT64 && number != trunc(number)))
            return hr_fail(err, HR_ERR_CONFIG, "fill is %g, which '%s' cannot hold, being %s",
                           number, image->name, hr_dtype_name(image->dtype));
    }
    return require_per_channel(image, "fill", fill, err);
}

typedef struct {
    char text[16];
} choice_name;

/* The result is empty if `choice` is out of range. */
static choice_name get_choice_name(const char *choices, hr_choice choice)
{
    for (; choice > 0 && *choices; choices++)
        choice -= *choices == '|';
    choice_name name;
    snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(choices, "|"), choices);
    return name;
}

hr_choice find_choice(const char *choices, const char *text)
{
    for (hr_choice choice = 0; get_choice_name(choices, choice).text[0]; choice++)
        if (strcmp(text, get_choice_name(choices, choice).text) == 0)
            return choice;
    return -1;
}

hr_status read_choice_tag(const hr_field *field, const char *key, const char *choices,
                          hr_choice *choice, hr_error *err)
{
    const char *value = hr_field_tag(field, key);
    *choice = value ? find_choice(choices, value) : 0;
    if (*choice >= 0)
        return HR_OK;
    return hr_fail(err, HR_ERR_CONFIG, "the tag %s of '%s' is '%s', not one of %s", key,
                   field->name, value, choices);
}

hr_status write_choice_tag(hr_binder *binder, hr_slot slot, const char *key, const char *choices,
                           hr_choice choice, hr_error *err)
{
    return binder->tag(binder, slot, key, get_choice_name(choices, choice).text, err);
}

static double get_default_gain(hr_dtype dtype)
{
    if (dtype >= HR_FLOAT16 && dtype <= HR_FLOAT64)
        return 1.0 / 255;
    return dtype == HR_UINT16 ? 257 : 1;
}

/* Tags hold decimal points, whatever locale the program has chosen. */

static void read_numbers(const hr_field *image, const char *key, double default_value,
                         double numbers[MAX_CHANNEL_COUNT])
{
    const char *text = hr_field_tag(image, key);
    for (int c = 0; c < MAX_CHANNEL_COUNT; c++) {
        if (text) {
            default_value = hr_strtod(text, nullptr);
            text = strchr(text, ',');
            text = text ? text + 1 : nullptr;
        }
        numbers[c] = default_value;
    }
}

hr_status write_number_tag(hr_binder *binder, hr_slot slot, const char *key, hr_reals numbers,
                           int digit_count, hr_error *err)
{
    locale_t c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    HR_NEED(c_locale, err);
    locale_t previous_locale = uselocale(c_locale);
    char text[MAX_CHANNEL_COUNT * 32];
    size_t length = 0;
    for (size_t i = 0; i < numbers.count; i++)
        length += (size_t)snprintf(text + length, sizeof text - length, "%s%.*g", i ? "," : "",
                                   digit_count, numbers.items[i]);
    uselocale(previous_locale);
    freelocale(c_locale);
    return binder->tag(binder, slot, key, text, err);
}

static hr_status write_numbers(hr_binder *binder, hr_slot slot, const char *key,
                               double default_value, const double *numbers, int64_t count,
                               hr_error *err)
{
    bool are_equal = true;
    for (int64_t c = 1; c < count; c++)
        are_equal = are_equal && numbers[c] == numbers[0];
    if (are_equal && fabs(numbers[0] - default_value) <= 1e-6 * default_value)
        return binder->tag(binder, slot, key, nullptr, err);

    return write_number_tag(binder, slot, key, (hr_reals){numbers, are_equal ? 1 : (size_t)count},
                            FLT_DECIMAL_DIG, err);
}

level_scale read_level_scale(const hr_field *image)
{
    level_scale scale;
    read_numbers(image, HR_TAG_GAIN, get_default_gain(image->dtype), scale.gain);
    read_numbers(image, HR_TAG_BIAS, 0, scale.bias);
    return scale;
}

hr_status write_level_scale(hr_binder *binder, hr_slot slot, const level_scale *scale,
                            int64_t channels, hr_error *err)
{
    double gain = get_default_gain(binder->field(binder, slot)->dtype);
    channels = HR_MIN(channels, MAX_CHANNEL_COUNT);
    HR_PASS(write_numbers(binder, slot, HR_TAG_GAIN, gain, scale->gain, channels, err));
    return write_numbers(binder, slot, HR_TAG_BIAS, 0, scale->bias, channels, err);
}
