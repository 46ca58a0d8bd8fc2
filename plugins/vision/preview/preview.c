/* The command `preview`, which draws the first samples of any pipeline as a grid. */
#include "preview.h"
#include "build_preview.h"
#include "grid.h"

#include <strings.h>

typedef struct {
    const char *out;
    grid_layout layout;
    int64_t frames, quality;

    sample_preview *previews;
    int64_t count;
    char title[512];
} preview;

static const hr_param preview_params[] = {
    HR_PARAM(preview, out, "preview.png", "File to write: .png or .jpg.", .flags = HR_PATH),
    HR_PARAM_NAMED("count", preview, layout.count, nullptr,
                   "Samples to show. By default a few rows.", .min = 1, .max = 1024),
    HR_PARAM_NAMED("columns", preview, layout.columns, nullptr,
                   "Samples side by side. By default as many as fit a screen.", .min = 1,
                   .max = 64),
    HR_PARAM_NAMED("size", preview, layout.size, nullptr,
                   "Longer side of each image. By default 224, or 448 if there is detail to see.",
                   .min = 16, .max = 2048),
    HR_PARAM(preview, frames, "8", "Maximum number of frames to show of a clip, evenly spaced.",
             .min = 1, .max = 256),
    HR_PARAM(preview, quality, "90", "Quality of a JPEG.", .min = 1, .max = 100),
};

static hr_status find_codec(hr_call *call, const char *path, const void **codec, hr_error *err)
{
    const char *extension = strrchr(path, '.');
    if (extension && strcasecmp(extension, ".png") == 0)
        return call->service(call, HR_CODEC_PNG, codec, err);
    if (extension && (strcasecmp(extension, ".jpg") == 0 || strcasecmp(extension, ".jpeg") == 0))
        return call->service(call, HR_CODEC_JPEG, codec, err);
    return hr_fail(err, HR_ERR_CONFIG, "out: '%s' must end in .png or .jpg", path);
}

/* If the config has no batch size, uses the largest of a few that the data can fill. */
static hr_status open_loader(hr_call *call, hr_loader **loader, hr_error *err)
{
    static const char *const sizes[] = {"8", "2", "1"};
    const hr_client *client = call->client;
    if (client->config_has(call->config, "batch_size"))
        return client->loader_open(call->config, loader, err);
    hr_config *config = client->config_copy(call->config);
    HR_NEED(config, err);
    hr_status status = HR_ERR_CONFIG;
    for (size_t i = 0; i < HR_COUNT(sizes) && status == HR_ERR_CONFIG; i++) {
        status = client->config_set(config, "batch_size", sizes[i], err);
        if (status == HR_OK)
            status = client->loader_open(config, loader, err);
    }
    client->config_free(config);
    return status;
}

/* Lists the type and shape of each field that is not a scalar. */
static void make_title(preview *self, const hr_batch *batch)
{
    for (size_t i = 0; i < batch->array_count; i++) {
        const hr_array *array = &batch->arrays[i];
        size_t used = strlen(self->title);
        if (array->shape.rank > 1)
            snprintf(self->title + used, sizeof self->title - used, "%s%s %s %s",
                     used ? "  ·  " : "", array->field->name, hr_dtype_name(array->field->dtype),
                     hr_shape_format(&array->shape).text);
    }
}

static bool is_full(const preview *self)
{
    return self->count > 0 && self->count == self->layout.count;
}

static hr_status add_previews(preview *self, hr_call *call, const hr_batch *batch, hr_error *err)
{
    const hr_array *valid = hr_batch_array(batch, "valid");
    bool padded = valid && valid->field->dtype == HR_BOOL && valid->shape.rank == 1;
    for (int64_t row = 0; row < batch->rows && !is_full(self); row++) {
        if (padded && !((const uint8_t *)valid->data)[row])
            continue;
        sample_preview added;
        HR_PASS(build_sample_preview(call, batch, row, self->frames, &added, err));
        if (self->count == 0) {
            make_title(self, batch);
            resolve_grid_layout(&self->layout, &added);
            self->previews =
                call->worker->alloc(call->worker, (size_t)self->layout.count * sizeof added);
            HR_NEED(self->previews, err);
        }
        self->previews[self->count++] = added;
        HR_PASS(call->progress(call, "drawing", self->count, self->layout.count, err));
    }
    return HR_OK;
}

static hr_status collect_previews(preview *self, hr_call *call, hr_loader *loader, hr_error *err)
{
    int64_t batches;
    HR_PASS(call->client->loader_length(loader, &batches, err));
    for (int64_t i = 0; i < batches && !is_full(self); i++) {
        hr_batch *batch;
        HR_PASS(call->client->loader_next(loader, &batch, err));
        hr_status status = add_previews(self, call, batch, err);
        call->client->batch_release(batch);
        HR_PASS(status);
    }
    return self->count ? HR_OK : hr_fail(err, HR_ERR_DATA, "there is no sample to show");
}

static hr_status preview_run(void *state, hr_call *call, hr_error *err)
{
    preview *self = state;
    const void *table;
    hr_loader *loader;
    HR_PASS(find_codec(call, self->out, &table, err));
    HR_PASS(open_loader(call, &loader, err));
    hr_status status = collect_previews(self, call, loader, err);
    call->client->loader_close(loader);
    HR_PASS(status);

    canvas grid;
    HR_PASS(draw_grid(&self->layout, self->previews, self->count, self->title, &grid, call->worker,
                      err));
    const hr_codec *codec = table;
    hr_codec_picture pixels = {grid.rgb, 0, (int32_t)grid.width, (int32_t)grid.height, 3};
    hr_bytes encoded;
    HR_PASS(codec->encode(&pixels, (int32_t)self->quality, &encoded, call->worker, err));
    HR_PASS(call->client->write_file(self->out, &encoded, 1, err));
    call->report(call, HR_ARG("preview", self->out));
    call->report(call, HR_ARG("samples", self->count));
    return HR_OK;
}

const hr_command preview_command = {
    .struct_size = sizeof(hr_command),
    .name = "preview",
    .help = "Draws the first samples of a pipeline as a grid of images, with their labels.",
    .self_size = sizeof(preview),
    .params = HR_PARAMS(preview_params),
    .takes_pipeline = true,
    .run = preview_run,
};
