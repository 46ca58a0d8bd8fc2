/* run and bench: consume batches from a loader, and report statistics. */
#include "commands.h"
#include "npy.h"
#include "results.h"
#include "terminal.h"
#include "yaml.h"

typedef struct run_options {
    int64_t batches; /* HR_UNSET for one epoch */
    const char *out;
    double seconds; /* if above 0, the time to run for instead */
    bool one_epoch; /* then also stop at the end of the first epoch */
} run_options;

typedef struct run_result {
    json_t *stats;
    double seconds, first_batch_seconds;
} run_result;

/* Sets `expected` to the number of batches to consume, or to 0 if that requires waiting for the
 * index. */
static hr_status get_expected_batch_count(run_options *options, hr_loader *loader,
                                          int64_t *expected, hr_error *err)
{
    *expected = HR_MAX(options->batches, 0);
    if (options->batches != HR_UNSET || options->seconds > 0)
        return HR_OK;
    char *json;
    HR_PASS(hr_loader_describe(loader, &json, err));
    json_auto_t *description = result_parse(json);
    HR_NEED(description, err);
    bool repeats = json_is_true(json_object_get(description, "repeat"));
    json_t *source = json_array_get(json_object_get(description, "sources"), 0);
    if (repeats || json_is_integer(json_object_get(source, "samples")))
        HR_PASS(hr_loader_length(loader, expected, err));
    if (repeats)
        options->batches = *expected;
    return HR_OK;
}

static hr_status consume_batches(run_options options, hr_loader *loader, hr_call *call,
                                 double start, run_result *result, hr_error *err)
{
    int64_t expected;
    HR_PASS(get_expected_batch_count(&options, loader, &expected, err));
    for (int64_t batch_count = 0; batch_count != options.batches;) {
        hr_batch *batch;
        HR_PASS(hr_loader_next(loader, &batch, err));
        result->seconds = get_monotonic_seconds() - start;
        if (batch_count == 0)
            result->first_batch_seconds = result->seconds;
        hr_status status =
            options.out ? npy_write_batch(options.out, batch_count, batch, err) : HR_OK;
        bool ends_epoch = batch->ends_epoch;
        hr_batch_release(batch);
        HR_PASS(status);
        batch_count++;

        if (options.seconds > 0) {
            if (result->seconds >= options.seconds || (options.one_epoch && ends_epoch))
                break;
            HR_PASS(call->progress(call, "measuring", (int64_t)(1e3 * result->seconds),
                                   (int64_t)(1e3 * options.seconds), err));
        } else {
            if (options.batches == HR_UNSET && ends_epoch)
                break;
            HR_PASS(call->progress(call, "batches", batch_count, expected, err));
        }
    }
    result->seconds = get_monotonic_seconds() - start;

    char *json;
    HR_PASS(hr_loader_stats(loader, &json, err));
    HR_NEED(result->stats = result_parse(json), err);
    return HR_OK;
}

/* The clock starts before the loader opens, so that the rate includes start-up. */
static hr_status run_loader(const run_options *options, hr_call *call, run_result *result,
                            hr_error *err)
{
    double start = get_monotonic_seconds();
    hr_loader *loader;
    HR_PASS(hr_loader_open(call->config, &loader, err));
    hr_status status = consume_batches(*options, loader, call, start, result, err);
    hr_loader_close(loader);
    return status;
}

static double round_to_scale(double value, double scale)
{
    return round(value * scale) / scale;
}

static json_t *summarize_run(const run_result *result)
{
    json_t *stats = result->stats;
    return json_pack(
        "{sO sO sO sO sO sf sf}", "batches", json_object_get(stats, "batches"), "samples",
        json_object_get(stats, "samples"), "filtered", json_object_get(stats, "filtered"),
        "skipped", json_object_get(stats, "skipped"), "counters",
        json_object_get(stats, "counters"), "seconds", round_to_scale(result->seconds, 1e6),
        "samples_per_s", round_to_scale(get_number(stats, "samples") / result->seconds, 10));
}

static void print_summary(FILE *out, json_t *summary)
{
    fprintf(out, "%.0f batches, %.0f samples in %.2f s: %.1f samples/s",
            get_number(summary, "batches"), get_number(summary, "samples"),
            get_number(summary, "seconds"), get_number(summary, "samples_per_s"));
    if (get_number(summary, "filtered") > 0)
        fprintf(out, ", %.0f filtered", get_number(summary, "filtered"));
    if (get_number(summary, "skipped") > 0)
        fprintf(out, ", %.0f bad records skipped", get_number(summary, "skipped"));
    fputc('\n', out);
    if (json_object_size(json_object_get(summary, "counters")) > 0)
        yaml_print_member(out, summary, "counters", 0);
}

static hr_status run_batches(void *self, hr_call *call, hr_error *err)
{
    run_result result = {};
    HR_PASS(run_loader(self, call, &result, err));
    json_t *summary = summarize_run(&result);
    json_decref(result.stats);
    return result_show(summary, print_summary, err);
}

static const hr_param run_params[] = {
    HR_PARAM(run_options, batches, nullptr,
             "Batches to take, across epochs. Without it, one epoch.", .min = 1, .max = INFINITY),
    HR_PARAM(run_options, out, nullptr, "Directory to write each batch's arrays to, as .npy files.",
             .flags = HR_PATH),
};

const hr_command run_command = {
    .struct_size = sizeof(hr_command),
    .name = "run",
    .help = "Makes batches, and counts them or writes them to files.",
    .self_size = sizeof(run_options),
    .params = HR_PARAMS(run_params),
    .takes_pipeline = true,
    .run = run_batches,
};

/* The peak that getrusage reports includes the parent process's. */
static double get_peak_rss_megabytes(void)
{
    double kilobytes = 0;
    FILE *status = fopen("/proc/self/status", "re");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        sscanf(line, "VmHWM: %lf", &kilobytes);
    if (status)
        fclose(status);
    return round_to_scale(kilobytes / 1024, 10);
}

static void print_profile(FILE *out, json_t *profile)
{
    print_summary(out, profile);
    fprintf(out, "first batch after %.2f s; peak memory %.0f MB; %.0f threads, %.0f%% busy\n\n",
            get_number(profile, "first_batch_seconds"), get_number(profile, "peak_rss_mb"),
            get_number(profile, "threads"), 100 * get_number(profile, "busy"));

    json_t *stages = json_object_get(profile, "stage_seconds"), *seconds;
    const char *name;
    double total = 1e-9, samples = HR_MAX(get_number(profile, "samples"), 1);
    json_object_foreach (stages, name, seconds)
        total += json_number_value(seconds);
    fprintf(out, "  %-36s %12s %6s\n", "step", "us a sample", "share");
    json_object_foreach (stages, name, seconds)
        fprintf(out, "  %-36s %12.2f %5.0f%%\n", name, 1e6 * json_number_value(seconds) / samples,
                100 * json_number_value(seconds) / total);
    fprintf(out, "\nbottleneck: %s\n", get_string(profile, "bottleneck"));
    if (json_is_true(json_object_get(profile, "index_would_help")))
        fputs("`headrace index` with the same arguments would make this faster.\n", out);
}

static hr_status run_benchmark(void *self, hr_call *call, hr_error *err)
{
    run_options *options = self;
    options->batches = HR_UNSET;
    run_result result = {};
    HR_PASS(run_loader(options, call, &result, err));
    json_auto_t *stats = result.stats;

    json_t *stages = json_object_get(stats, "seconds"), *seconds;
    const char *name, *slowest = "";
    double total = 0;
    json_object_foreach (stages, name, seconds) {
        json_real_set(seconds, round_to_scale(json_number_value(seconds), 1e6));
        total += json_number_value(seconds);
        if (json_number_value(seconds) >= get_number(stages, slowest))
            slowest = name;
    }
    double busy = total / (result.seconds * HR_MAX(get_number(stats, "threads"), 1));

    json_auto_t *profile = summarize_run(&result);
    json_t *details =
        json_pack("{sf sf sO sf sO ss sO}", "first_batch_seconds",
                  round_to_scale(result.first_batch_seconds, 1e6), "peak_rss_mb",
                  get_peak_rss_megabytes(), "threads", json_object_get(stats, "threads"), "busy",
                  round_to_scale(busy, 1e3), "stage_seconds", stages, "bottleneck", slowest,
                  "index_would_help", json_object_get(stats, "index_would_help"));
    HR_NEED(json_object_update_new(profile, details) == 0, err);
    return result_show(json_incref(profile), print_profile, err);
}

static const hr_param bench_params[] = {
    HR_PARAM(run_options, seconds, "8", "How long to run.", .min = 0.001, .max = 1e6),
    HR_PARAM(run_options, one_epoch, "false", "Stop earlier if the first epoch ends."),
};

const hr_command bench_command = {
    .struct_size = sizeof(hr_command),
    .name = "bench",
    .help = "Measures a pipeline's rate, its memory and the time of each stage.",
    .self_size = sizeof(run_options),
    .params = HR_PARAMS(bench_params),
    .takes_pipeline = true,
    .run = run_benchmark,
};
