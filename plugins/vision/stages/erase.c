/* The stage random_erasing. It comes after `normalize`, so it accepts any type and layout: it
 * writes the image to the output, and then overwrites a region. */
#include "../tags.h"
#include "stages.h"

#include <headrace/numbers.h>

constexpr int MAX_ATTEMPTS = 10;
constexpr int NOISE_BITS = 12;
constexpr int NOISE_VALUES = 1 << NOISE_BITS;

typedef struct {
    const char *field;
    double p;
    hr_reals area, ratio;
    double mean, std;

    hr_slot image;
    bool planar;
    void *noise; /* the normal distribution's quantiles, in the image's type */
} random_erasing;

static const hr_param random_erasing_params[] = {
    FIELD_PARAM(random_erasing),
    PROBABILITY_PARAM(random_erasing, "0.25", "Probability of erasing."),
    RANGE_PARAM(random_erasing, area, "[0.02, 0.3333333333333333]",
                "Range of the fraction of the area that is erased.", 0, 1),
    RANGE_PARAM(random_erasing, ratio, "[0.3, 3.3333333333333335]",
                "Range of its height over its width, sampled log-uniformly.", 1e-3, 1e3),
    HR_PARAM(random_erasing, mean, "0", "Mean of the noise, in the image's own units.", .min = -1e6,
             .max = 1e6),
    HR_PARAM(random_erasing, std, "1", "Its standard deviation. With 0, the region has one value.",
             .min = 0, .max = 1e6),
};

typedef struct {
    const random_erasing *stage;
    hr_value image;
    hr_rect region;
    uint64_t seed;
} erasure;

/* Each quantile is found by Newton's method from the one before it. */
static void compute_noise_quantiles(const random_erasing *self, hr_dtype dtype)
{
    double x = 0;
    for (size_t i = 0; i < NOISE_VALUES / 2; i++) {
        double above_median = ((double)i + 0.5) / NOISE_VALUES;
        for (int pass = 0; pass < 4; pass++)
            x += (above_median - erf(x * M_SQRT1_2) / 2) * sqrt(2 * M_PI) * exp(x * x / 2);
        for (size_t side = 0; side < 2; side++) {
            double value = self->mean + self->std * (side ? x : -x);
            hr_number_put(dtype, self->noise, 2 * i + side,
                          dtype == HR_UINT8 ? rint(fmin(fmax(value, 0), 255)) : value);
        }
    }
}

static hr_status random_erasing_bind(void *state, hr_binder *binder, hr_error *err)
{
    random_erasing *self = state;
    HR_PASS(bind_any_layout(binder, self->field, &self->image, &self->planar, err));
    const hr_field *image = binder->field(binder, self->image);
    hr_dtype dtype = image->dtype;
    if (dtype != HR_UINT8 && (dtype < HR_FLOAT16 || dtype > HR_FLOAT32))
        return hr_fail(err, HR_ERR_CONFIG, "'%s' is %s, not uint8, float16, bfloat16 or float32",
                       self->field, hr_dtype_name(dtype));
    HR_PASS(require_range("area", self->area, err));
    HR_PASS(require_range("ratio", self->ratio, err));
    self->noise = binder->alloc(binder, NOISE_VALUES * hr_dtype_size(dtype));
    HR_NEED(self->noise, err);
    compute_noise_quantiles(self, dtype);
    return binder->output(binder, image, &self->image, err);
}

/* SplitMix64, because hr_rng would take more time than the rest of the sample. */
static inline uint64_t generate_bits(uint64_t *state)
{
    uint64_t bits = *state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

static inline void write_noise(uint8_t *out, size_t count, const uint8_t *noise, size_t size,
                               uint64_t *state)
{
    for (size_t i = 0; i < count;) {
        uint64_t bits = generate_bits(state);
        for (int k = 0; k < 64 / NOISE_BITS && i < count; k++, i++, bits >>= NOISE_BITS)
            memcpy(out + i * size, noise + bits % NOISE_VALUES * size, size);
    }
}

static hr_status write_erased(const hr_value *value, void *out, hr_worker *worker, hr_error *err)
{
    const erasure *job = value->data;
    HR_PASS(worker->write(worker, &job->image, out, err));
    const hr_shape *shape = &job->image.shape;
    const hr_extent extent = get_layout_extent(shape, job->stage->planar);
    const int64_t channels = job->stage->planar ? 1 : shape->dims[shape->rank - 1];
    const int64_t planes =
        hr_shape_count(shape) / HR_MAX(extent.height * extent.width * channels, 1);
    const hr_rect region = job->region;
    const size_t size = hr_dtype_size(job->image.dtype), count = (size_t)(region.width * channels);
    uint64_t state = job->seed;
    for (int64_t plane = 0; plane < planes; plane++)
        for (int64_t y = region.y; y < region.y + region.height; y++) {
            int64_t pixel = (plane * extent.height + y) * extent.width + region.x;
            uint8_t *row = (uint8_t *)out + (size_t)(pixel * channels) * size;
            switch (size) { /* so that each copy is one move */
            case 1: write_noise(row, count, job->stage->noise, 1, &state); break;
            case 2: write_noise(row, count, job->stage->noise, 2, &state); break;
            default: write_noise(row, count, job->stage->noise, 4, &state); break;
            }
        }
    return HR_OK;
}

static bool sample_region(const random_erasing *self, hr_rng *rng, hr_extent image, hr_rect *region)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        double area = sample_range(rng, self->area) * (double)(image.height * image.width);
        double ratio = exp(hr_uniform(rng, log(self->ratio.items[0]), log(self->ratio.items[1])));
        region->height = lrint(sqrt(area * ratio));
        region->width = lrint(sqrt(area / ratio));
        if (region->height < image.height && region->width < image.width) {
            region->y = hr_integer(rng, 0, image.height - region->height);
            region->x = hr_integer(rng, 0, image.width - region->width);
            return true;
        }
    }
    return false;
}

static hr_status random_erasing_process(const void *state, hr_sample *sample, hr_error *err)
{
    static const hr_deferred erased = {sizeof(hr_deferred), write_erased};
    const random_erasing *self = state;
    hr_value *image = &sample->values[self->image];
    hr_rng rng = sample->rng(sample);
    hr_rect region;
    if (!hr_chance(&rng, self->p) ||
        !sample_region(self, &rng, get_layout_extent(&image->shape, self->planar), &region))
        return HR_OK;
    erasure *job = sample->worker->alloc(sample->worker, sizeof *job);
    HR_NEED(job, err);
    *job = (erasure){self, *image, region, rng.bits(&rng)};
    image->data = job;
    image->deferred = &erased;
    return HR_OK;
}

HR_DEFINE_STAGE(random_erasing, HR_STAGE_AUGMENT,
                "Fills a random rectangle with noise, as timm does.");
