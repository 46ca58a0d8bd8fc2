/* The stage mosaic. */
#include "fill.h"
#include "stages.h"

constexpr size_t TILE_COUNT = 4;

typedef struct {
    const char *field;
    hr_ints size;
    hr_reals center, fill;
    double p;
    int64_t stop_epoch;
    const hr_scene *group;
    size_t slot_count;
} mosaic;

static const hr_param mosaic_params[] = {
    FIELD_PARAM(mosaic),
    SIZE_PARAM(mosaic, "Side, or [height, width], of the canvas: usually twice the images'.",
               HR_REQUIRED),
    RANGE_PARAM(mosaic, center, "[0.25, 0.75]",
                "Range of the point where the four images meet, as a fraction of each side.", 0, 1),
    FILL_PARAM(mosaic, "the grey of level 114"),
    PROBABILITY_PARAM(mosaic, "1",
                      "Probability of a mosaic. Otherwise the image is alone, in the centre."),
    HR_PARAM(mosaic, stop_epoch, nullptr,
             "In training, the first epoch, counted from 0, that has no mosaics.", .min = 0,
             .max = 0x1p62),
};

static hr_status mosaic_bind(void *state, hr_binder *binder, hr_error *err)
{
    mosaic *self = state;
    HR_PASS(require_range("center", self->center, err));
    const hr_extent canvas = get_size_extent(self->size, 0);
    if (canvas.height < 2 || canvas.width < 2)
        return hr_fail(err, HR_ERR_CONFIG, "size: each side must be at least 2");
    HR_PASS(binder->use_other_samples(binder, err));
    HR_PASS(bind_geometry_group(binder, self->field, canvas, &self->group, err));
    HR_PASS(bind_group_concatenation(binder, self->group, err));
    self->slot_count = (size_t)binder->slot_count(binder);
    if (self->stop_epoch == HR_UNSET || !binder->training)
        self->stop_epoch = INT64_MAX;
    return bind_fill(binder, self->group, YOLO_FILL_LEVEL, &self->fill, err);
}

/* Makes `tile` the part of the image in `values` that shows on the canvas, if the point of the
 * image at the fractions `anchor_x` and `anchor_y` of its sides lies at (`x`, `y`). */
static hr_status crop_tile(const mosaic *self, const hr_sample *sample, const hr_value *values,
                           int64_t x, int64_t y, double anchor_x, double anchor_y, group_tile *tile,
                           hr_error *err)
{
    hr_sample copy = *sample;
    copy.values = sample->worker->alloc(sample->worker, self->slot_count * sizeof *values);
    HR_NEED(copy.values, err);
    memcpy(copy.values, values, self->slot_count * sizeof *values);
    hr_extent size;
    HR_PASS(get_group_extent(self->group, &copy, &size, err));
    x -= (int64_t)ceil(anchor_x * (double)size.width);
    y -= (int64_t)ceil(anchor_y * (double)size.height);
    const hr_extent canvas = get_size_extent(self->size, 0);
    const hr_rect visible = intersect_regions((hr_rect){-x, -y, canvas.width, canvas.height},
                                              (hr_rect){0, 0, size.width, size.height});
    *tile = (group_tile){copy.values, x + visible.x, y + visible.y};
    return crop_group(self->group, &copy, visible, err);
}

/* Returns a coordinate that leaves at least one pixel on each side. */
static int64_t draw_center(const mosaic *self, hr_rng *rng, int64_t side)
{
    const int64_t center = (int64_t)(sample_range(rng, self->center) * (double)side);
    return HR_MIN(HR_MAX(center, 1), side - 1);
}

static hr_status mosaic_process(const void *state, hr_sample *sample, hr_error *err)
{
    const mosaic *self = state;
    const hr_extent canvas = get_size_extent(self->size, 0);
    hr_rng rng = sample->rng(sample);
    group_tile tiles[TILE_COUNT];
    if (sample->epoch >= self->stop_epoch || !hr_chance(&rng, self->p)) {
        HR_PASS(crop_tile(self, sample, sample->values, canvas.width / 2, canvas.height / 2, 0.5,
                          0.5, tiles, err));
        return concatenate_groups(self->group, sample, tiles, 1, canvas, self->fill, err);
    }
    const int64_t x = draw_center(self, &rng, canvas.width);
    const int64_t y = draw_center(self, &rng, canvas.height);
    for (size_t i = 0; i < TILE_COUNT; i++) {
        const hr_value *values = sample->values;
        if (i > 0)
            HR_PASS(sample->draw_sample(sample, &rng, &values, err));
        HR_PASS(crop_tile(self, sample, values, x, y, i % 2 == 0, i < 2, &tiles[i], err));
    }
    return concatenate_groups(self->group, sample, tiles, TILE_COUNT, canvas, self->fill, err);
}

HR_DEFINE_STAGE(mosaic, HR_STAGE_AUGMENT,
                "Joins an image and three others of the dataset at a random point, as YOLO does.");
