#include "sampling.h"
#include "tests.h"

enum { UNIFORM = 1, GAUSSIAN, BERNOULLI, UNIFORM_BERNOULLI, GAUSSIAN_BERNOULLI };

static const dimensions source = {384, 512}, crop = {320, 448};
static const pair_distributions empty_distributions = {.image_a.schedule = {NAN, 1, 1},
                                                       .image_b.schedule = {NAN, 1, 1}};
static augmentation_params sampled[2];
static bool used_fallback[2];

static void sample_pair(const pair_distributions *distributions, int64_t step, hr_rng *rng)
{
    sample_augmentations(distributions, step, source, crop, rng, sampled, used_fallback);
}

static distribution make_constant(double value)
{
    return (distribution){UNIFORM, .mean = value};
}

/* A stub generator whose uniform values in [-1, 1) are those of `script`; the last one repeats. */
static hr_reals script;

static uint64_t get_scripted_bits(hr_rng *rng)
{
    size_t next = rng->drawn++;
    return (uint64_t)((script.items[HR_MIN(next, script.count - 1)] + 1) * 0x1p62) << 1;
}

static void *alloc_plans(hr_worker *worker, size_t size)
{
    static max_align_t memory[256];
    ck_assert(size <= sizeof memory);
    return memory;
}

START_TEST(test_known_coefficients_give_known_position_and_flow)
{
    pair_distributions distributions = empty_distributions;
    distributions.image_a.translate = distributions.image_b.translate =
        (distribution){UNIFORM, .spread = 1};
    distributions.image_a.rotate = make_constant(0.1);
    distributions.image_a.zoom = make_constant(sqrt(1.5 * 1.25));
    distributions.image_a.squeeze = make_constant(sqrt(1.5 / 1.25));
    distributions.image_b.rotate = make_constant(0.02);
    distributions.image_b.zoom = make_constant(1.02);
    script = HR_REALS(0.05, -0.02, 0, 0, 0, 0.01, -0.01, 0);
    sample_pair(&distributions, 0, &(hr_rng){get_scripted_bits});
    ck_assert(!used_fallback[0] && !used_fallback[1]);
    point position = transform_point(&sampled[0].to_source, (point){100, 50});
    ck_assert_double_eq_tol(position.x, 196.0008, 1e-4);
    ck_assert_double_eq_tol(position.y, 89.4162, 1e-4);

    static float stored[384][512][2], out[320][448][2];
    stored[89][196][0] = 3;
    stored[89][196][1] = -2;
    hr_error err;
    hr_value values[3];
    hr_sample sample = {.worker = &(hr_worker){.alloc = alloc_plans}, .values = values};
    stored_pair pair = {.flow = {(const uint8_t *)stored, HR_FLOAT32, 384, 512}};
    ASSERT_OK(defer_pair(&sample, &(pair_slots){{0, 1}, 2}, &pair, crop, sampled, &err), err);
    ASSERT_OK(values[2].deferred->write(&values[2], out, sample.worker, &err), err);
    ck_assert_float_eq_tol(out[50][100][0], -4.0821f, 1e-4f);
    ck_assert_float_eq_tol(out[50][100][1], 0.8033f, 1e-4f);
}
END_TEST

START_TEST(test_each_distribution_has_its_mean_variance_and_gate)
{
    enum { SAMPLE_COUNT = 20000 };
    static const struct {
        double mean, variance, neutral;
    } expected[] = {[UNIFORM] = {0.5, 0.12, 0},
                    [GAUSSIAN] = {0.5, 0.36, 0},
                    [BERNOULLI] = {0.25, 0.1875, 0.75},
                    [UNIFORM_BERNOULLI] = {0.125, 0.25 * 0.37 - 0.125 * 0.125, 0.75},
                    [GAUSSIAN_BERNOULLI] = {0.125, 0.25 * 0.61 - 0.125 * 0.125, 0.75}};
    hr_rng rng = make_rng(1);
    for (hr_choice type = UNIFORM; type <= GAUSSIAN_BERNOULLI; type++) {
        pair_distributions distributions = empty_distributions;
        distributions.image_a.brightness = (distribution){type, false, 0.5, 0.6, 0.25};
        distributions.image_a.gamma = (distribution){type, true, 0.5, 0.6, 0.25};
        double sums[2][3] = {0};
        for (int i = 0; i < SAMPLE_COUNT; i++) {
            sample_pair(&distributions, 0, &rng);
            /* A closed gate gives the factor 1, and `bernoulli` ignores `exp`. */
            double gamma = sampled[0].color_params.gamma;
            double values[] = {sampled[0].color_params.brightness,
                               type == BERNOULLI ? gamma : log(gamma)};
            for (int k = 0; k < 2; k++) {
                sums[k][0] += values[k] / SAMPLE_COUNT;
                sums[k][1] += pow(values[k] - expected[type].mean, 2) / SAMPLE_COUNT;
                sums[k][2] += (values[k] == 0) / (double)SAMPLE_COUNT;
            }
        }
        for (int k = 0; k < 2; k++) {
            ck_assert_double_eq_tol(sums[k][0], expected[type].mean, 0.015);
            ck_assert_double_eq_tol(sums[k][1], expected[type].variance, 0.012);
            ck_assert_double_eq_tol(sums[k][2], expected[type].neutral, 0.012);
        }
    }
}
END_TEST

START_TEST(test_schedule_is_per_image_and_scales_only_spread)
{
    static const double factors[][2] = {{0, 0.5}, {25000, 0.634}, {50000, 0.75}, {100000, 0.9}};
    pair_distributions distributions = empty_distributions;
    distributions.image_a.contrast = distributions.image_b.brightness =
        (distribution){UNIFORM, false, 3, 2};
    distributions.image_b.schedule = (schedule){50000, 0.5, 1};
    script = HR_REALS(0.5);
    for (size_t i = 0; i < 2 * HR_COUNT(factors); i++) {
        int64_t step = (int64_t)factors[i / 2][0];
        distributions.start_step = i % 2 ? step : 0;
        sample_pair(&distributions, step - distributions.start_step, &(hr_rng){get_scripted_bits});
        ck_assert_double_eq_tol(sampled[1].color_params.brightness, 3 + factors[i / 2][1], 1e-3);
        ck_assert_float_eq(sampled[0].color_params.contrast, 4);
    }
}
END_TEST

START_TEST(test_b_adds_to_terms_of_a_and_multiplies_its_factors)
{
    pair_distributions distributions = empty_distributions;
    hr_rng rng = make_rng(2);
    sample_pair(&distributions, 0, &rng);
    ck_assert(!sampled[0].has_color_change && !sampled[1].has_color_change);
    distributions.image_a.gamma = distributions.image_b.gamma = distributions.image_a.color =
        make_constant(1.5);
    distributions.image_a.noise = distributions.image_b.noise = distributions.image_a.brightness =
        make_constant(0.25);
    sample_pair(&distributions, 0, &rng);
    ck_assert(sampled[0].has_color_change && sampled[0].color_params.gamma == 1.5 &&
              sampled[0].sigma == 0.25);
    ck_assert(sampled[1].has_color_change && sampled[1].color_params.gamma == 2.25 &&
              sampled[1].sigma == 0.5);
    ck_assert(sampled[1].color_params.color[2] == 1.5 &&
              sampled[1].color_params.brightness == 0.25);
}
END_TEST

START_TEST(test_fiftieth_attempt_counts_and_is_last)
{
    pair_distributions distributions = empty_distributions;
    distributions.image_a.zoom = (distribution){UNIFORM, false, 1, 1};
    for (int failures = 49; failures <= 50; failures++) {
        double values[51] = {0};
        for (int i = 0; i <= failures; i++)
            values[i] = i < failures ? -0.5 : 0.5;
        script = (hr_reals){values, 51};
        sample_pair(&distributions, 0, &(hr_rng){get_scripted_bits});
        ck_assert(used_fallback[0] == (failures == 50) && !used_fallback[1]);
        ck_assert_double_eq(sampled[0].to_source.x_axis.x, failures == 50 ? 1 : 1 / 1.5);
    }
}
END_TEST

START_TEST(test_b_falls_back_to_a_when_its_zoom_is_not_positive_and_finite)
{
    const distribution zooms[] = {make_constant(0), make_constant(-1), {UNIFORM, true, 1000}};
    pair_distributions distributions = empty_distributions;
    distributions.image_a.zoom = make_constant(2);
    hr_rng rng = make_rng(3);
    for (size_t i = 0; i < HR_COUNT(zooms); i++) {
        distributions.image_b.zoom = zooms[i];
        sample_pair(&distributions, 0, &rng);
        ck_assert(!used_fallback[0] && used_fallback[1]);
        ck_assert_mem_eq(&sampled[0].to_source, &sampled[1].to_source, sizeof(affine));
    }
}
END_TEST

/* Uses the preset's ranges, with distributions that consume a known number of random values for
 * each attempt. The expected rates come from a million attempts in NumPy. */
START_TEST(test_acceptance_rates_match_simulation)
{
    enum { PAIRS = 8000 };
    pair_distributions distributions = empty_distributions;
    distributions.image_a.translate = distributions.image_a.rotate =
        (distribution){UNIFORM, .spread = 0.4};
    distributions.image_a.zoom = (distribution){UNIFORM, true, 0.2, 0.4};
    distributions.image_a.squeeze = (distribution){UNIFORM, true, 0, 0.3};
    pair_distributions both = distributions;
    both.image_b.translate = both.image_b.rotate = (distribution){GAUSSIAN, .spread = 0.03};
    both.image_b.zoom = (distribution){GAUSSIAN, true, 0, 0.03};
    both.image_b.schedule = (schedule){50000, 0.5, 1};
    double attempts_a = 0, attempts_b[2] = {0};
    for (uint64_t i = 0; i < PAIRS; i++) {
        hr_rng a = make_rng(i);
        sample_pair(&distributions, 0, &a);
        attempts_a += (double)a.drawn / 5 / PAIRS;
        for (int late = 0; late < 2; late++) {
            hr_rng b = make_rng(i);
            sample_pair(&both, late ? 10000000 : 0, &b);
            attempts_b[late] += (double)(b.drawn - a.drawn) / 8 / PAIRS;
        }
    }
    ck_assert_double_eq_tol(1 / attempts_a, 0.2, 0.01);
    ck_assert_double_eq_tol(attempts_b[0], 1.08, 0.02);
    ck_assert_double_eq_tol(attempts_b[1], 1.159, 0.02);
}
END_TEST

TCase *sampling_tests(void)
{
    return CASE("sampling", test_known_coefficients_give_known_position_and_flow,
                test_each_distribution_has_its_mean_variance_and_gate,
                test_schedule_is_per_image_and_scales_only_spread,
                test_b_adds_to_terms_of_a_and_multiplies_its_factors,
                test_fiftieth_attempt_counts_and_is_last,
                test_b_falls_back_to_a_when_its_zoom_is_not_positive_and_finite,
                test_acceptance_rates_match_simulation);
}
