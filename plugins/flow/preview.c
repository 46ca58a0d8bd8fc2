/* Adds two images to a preview: the flow in Middlebury's colour wheel, and B warped back by the
 * flow, which should resemble A. */
#include "fast_math.h"
#include "flow.h"

#include <headrace/preview.h>

static constexpr int WHEEL_SIZE = 55;

/* The wheel has six segments from red to red; in each, one channel rises or falls. */
static void make_wheel(uint8_t wheel[WHEEL_SIZE][3])
{
    static const struct {
        int length, channel;
    } segments[] = {{15, 1}, {6, 0}, {4, 2}, {11, 1}, {13, 0}, {6, 2}};
    uint8_t color[3] = {255, 0, 0};
    for (size_t r = 0; r < HR_COUNT(segments); r++)
        for (int i = 0; i <= segments[r].length; i++) {
            int level = 255 * i / segments[r].length;
            color[segments[r].channel] = (uint8_t)(r % 2 ? 255 - level : level);
            if (i < segments[r].length)
                memcpy(*wheel++, color, sizeof color);
        }
}

static double find_max_length(const float *flow, int64_t pixels)
{
    double max_length = 0;
    for (int64_t i = 0; i < pixels; i++)
        if (is_flow_known(flow[2 * i], flow[2 * i + 1]))
            max_length = fmax(max_length, hypot((double)flow[2 * i], (double)flow[2 * i + 1]));
    return max_length;
}

/* The direction is the hue, and the length the saturation. Unknown flow stays black. */
static void paint_flow(hr_picture *out, const float *flow, double max_length)
{
    uint8_t wheel[WHEEL_SIZE][3];
    make_wheel(wheel);
    for (int64_t i = 0; i < out->height * out->width; i++) {
        if (!is_flow_known(flow[2 * i], flow[2 * i + 1]))
            continue;
        /* Adding 0 makes a negative zero positive, so that all rightward motion is one red. */
        double u = flow[2 * i], v = flow[2 * i + 1] + 0.0;
        double strength = max_length > 0 ? hypot(u, v) / max_length : 0;
        double wheel_position = (WHEEL_SIZE - 1) * (1 + atan2(-v, -u) / M_PI) / 2;
        int entry = (int)wheel_position;
        for (int c = 0; c < 3; c++) {
            double hue = lerp(wheel[entry][c], wheel[(entry + 1) % WHEEL_SIZE][c],
                              (float)(wheel_position - entry));
            out->rgb[3 * i + c] = (uint8_t)(255 - strength * (255 - hue));
        }
    }
}

/* A pixel whose flow is unknown or points outside the image stays black. */
static void warp_back(hr_picture *out, const hr_picture *b, const float *flow)
{
    int64_t width = b->width, height = b->height;
    for (int64_t i = 0; i < height * width; i++) {
        int64_t row = i / width;
        float x = (float)(i % width) + flow[2 * i], y = (float)row + flow[2 * i + 1];
        if (!(x >= 0 && x <= (float)(width - 1) && y >= 0 && y <= (float)(height - 1)))
            continue;
        int64_t left = (int64_t)x, top = (int64_t)y;
        int64_t right = left + 1 < width ? 3 : 0, below = top + 1 < height ? 3 * width : 0;
        const uint8_t *pixel = b->rgb + 3 * (top * width + left);
        for (int c = 0; c < 3; c++, pixel++) {
            float upper = lerp(pixel[0], pixel[right], x - (float)left);
            float lower = lerp(pixel[below], pixel[below + right], x - (float)left);
            out->rgb[3 * i + c] = (uint8_t)lrintf(lerp(upper, lower, y - (float)top));
        }
    }
}

static hr_status draw_preview(hr_card *preview, const hr_field *field, const hr_value *flow,
                              hr_error *err)
{
    const int64_t *dims = flow->shape.dims;
    if (flow->dtype != HR_FLOAT32 || flow->shape.rank != 3 || dims[2] != 2)
        return HR_OK; /* a later stage has changed its type or shape */
    double max_length = find_max_length(flow->data, dims[0] * dims[1]);
    preview->caption(preview, "%s up to %.1f pixels", field->name, max_length);
    hr_picture *colors = preview->add_picture(preview, field->name, dims[0], dims[1]);
    HR_NEED(colors, err);
    paint_flow(colors, flow->data, max_length);

    const hr_picture *b = preview->picture(preview, "image_b", 0);
    if (!b || b->height != dims[0] || b->width != dims[1])
        return HR_OK;
    hr_picture *back = preview->add_picture(preview, "image_b warped back", dims[0], dims[1]);
    HR_NEED(back, err);
    warp_back(back, b, flow->data);
    return HR_OK;
}

const hr_service flow_preview_service = {
    .struct_size = sizeof(hr_service),
    .id = FLOW_PREVIEW,
    .help = "Draws optical flow in the colour wheel, and the second image warped back.",
    .table = &(const hr_previewer){sizeof(hr_previewer), draw_preview},
};
