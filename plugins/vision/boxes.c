#include "boxes.h"

#include "tags.h"

typedef struct {
    double x0, y0, x1, y1;
} box;

hr_status read_box_style(const hr_field *boxes, box_style *style, hr_error *err)
{
    const hr_shape *shape = &boxes->shape;
    if (boxes->dtype != HR_FLOAT32 || shape->rank < 1 || shape->dims[shape->rank - 1] != 4)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is %s %s, but boxes are float32 [..., 4]",
                       boxes->name, hr_dtype_name(boxes->dtype), hr_shape_format(shape).text);
    style->padding = (float)boxes->padding;
    HR_PASS(read_choice_tag(boxes, HR_TAG_BOX_FORMAT, HR_BOX_FORMATS, &style->format, err));
    return read_choice_tag(boxes, HR_TAG_BOX_UNIT, HR_BOX_UNITS, &style->unit, err);
}

hr_status write_box_style(hr_binder *binder, hr_slot slot, box_style style, hr_error *err)
{
    HR_PASS(write_choice_tag(binder, slot, HR_TAG_BOX_FORMAT, HR_BOX_FORMATS, style.format, err));
    return write_choice_tag(binder, slot, HR_TAG_BOX_UNIT, HR_BOX_UNITS, style.unit, err);
}

static box unpack_box(const float *numbers, hr_choice format)
{
    double a = numbers[0], b = numbers[1], c = numbers[2], d = numbers[3];
    switch (format) {
    case BOX_YXYX: return (box){b, a, d, c};
    case BOX_XYXY: return (box){a, b, c, d};
    case BOX_XYWH: return (box){a, b, a + c, b + d};
    default: return (box){a - c / 2, b - d / 2, a + c / 2, b + d / 2};
    }
}

static void store_coordinates(float *numbers, double a, double b, double c, double d)
{
    memcpy(numbers, (float[]){(float)a, (float)b, (float)c, (float)d}, 4 * sizeof(float));
}

static void pack_box(float *numbers, hr_choice format, box b)
{
    double width = b.x1 - b.x0, height = b.y1 - b.y0;
    switch (format) {
    case BOX_YXYX: store_coordinates(numbers, b.y0, b.x0, b.y1, b.x1); break;
    case BOX_XYXY: store_coordinates(numbers, b.x0, b.y0, b.x1, b.y1); break;
    case BOX_XYWH: store_coordinates(numbers, b.x0, b.y0, width, height); break;
    default: store_coordinates(numbers, b.x0 + width / 2, b.y0 + height / 2, width, height); break;
    }
}

/* Adds the minimum and the maximum of `factor` times `start` and `end` to `low` and `high`. An
 * inverted interval stays inverted. */
static void add_scaled_interval(double factor, double start, double end, double *low, double *high)
{
    if (factor == 0)
        return;
    *low += factor * (factor > 0 ? start : end);
    *high += factor * (factor > 0 ? end : start);
}

static box get_transformed_bounds(box b, const affine *map)
{
    box bounds = {map->x0, map->y0, map->x0, map->y0};
    add_scaled_interval(map->xx, b.x0, b.x1, &bounds.x0, &bounds.x1);
    add_scaled_interval(map->xy, b.y0, b.y1, &bounds.x0, &bounds.x1);
    add_scaled_interval(map->yx, b.x0, b.x1, &bounds.y0, &bounds.y1);
    add_scaled_interval(map->yy, b.y0, b.y1, &bounds.y0, &bounds.y1);
    return bounds;
}

/* `map` is in pixels, and `in` and `out` are the sizes of a unit before and after it. */
static box get_projected_bounds(box b, const projective *map, const double in[2],
                                const double out[2])
{
    box bounds = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    /* The bounds of a line's image would have an area. */
    if (!(b.x1 > b.x0 && b.y1 > b.y0))
        b = (box){b.x0, b.y0, b.x0, b.y0};
    for (int corner = 0; corner < 4; corner++) {
        double x = (corner & 1 ? b.x1 : b.x0) * in[0], y = (corner & 2 ? b.y1 : b.y0) * in[1];
        project_point(map, &x, &y);
        bounds = (box){fmin(bounds.x0, x / out[0]), fmin(bounds.y0, y / out[1]),
                       fmax(bounds.x1, x / out[0]), fmax(bounds.y1, y / out[1])};
    }
    return bounds;
}

static double get_area(box b)
{
    return fmax(b.x1 - b.x0, 0) * fmax(b.y1 - b.y0, 0);
}

/* A non-finite coordinate is unchanged, so that later stages can detect it. */
static double clip_coordinate(double value, double limit)
{
    return isfinite(value) ? HR_MIN(HR_MAX(value, 0), limit) : value;
}

/* Returns the number of pixels in one unit. */
static double get_unit_size(box_style style, int64_t side)
{
    return style.unit == BOX_FRACTION ? (double)side : 1;
}

hr_status transform_boxes(hr_value *boxes, box_style from, box_style to,
                          const box_transform *transform, hr_worker *worker, hr_error *err)
{
    const float *in = boxes->data;
    float *out = hr_value_new(boxes, HR_FLOAT32, boxes->shape, worker);
    HR_NEED(out, err);

    double in_x = get_unit_size(from, transform->before.width),
           in_y = get_unit_size(from, transform->before.height);
    double out_x = get_unit_size(to, transform->after.width),
           out_y = get_unit_size(to, transform->after.height);
    double right = (double)transform->after.width / out_x,
           bottom = (double)transform->after.height / out_y;
    const affine *f = &transform->forward;
    affine map = {f->xx * in_x / out_x, f->xy * in_y / out_x, f->x0 / out_x,
                  f->yx * in_x / out_y, f->yy * in_y / out_y, f->y0 / out_y};

    for (int64_t i = 0, count = hr_shape_count(&boxes->shape) / 4; i < count;
         i++, in += 4, out += 4) {
        if (in[0] == from.padding && in[1] == in[0] && in[2] == in[0] && in[3] == in[0]) {
            store_coordinates(out, to.padding, to.padding, to.padding, to.padding);
            continue;
        }
        box b = unpack_box(in, from.format);
        b = transform->perspective
                ? get_projected_bounds(b, transform->perspective, (double[]){in_x, in_y},
                                       (double[]){out_x, out_y})
                : get_transformed_bounds(b, &map);
        const double area = get_area(b);
        if (transform->clip)
            b = (box){clip_coordinate(b.x0, right), clip_coordinate(b.y0, bottom),
                      clip_coordinate(b.x1, right), clip_coordinate(b.y1, bottom)};
        if (transform->visible_fractions)
            transform->visible_fractions[i] *= area > 0 ? (float)(get_area(b) / area) : 0;
        pack_box(out, to.format, b);
    }
    return HR_OK;
}
