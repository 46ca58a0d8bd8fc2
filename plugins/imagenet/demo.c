/* `demo`: makes class directories from any photographs, and runs the pipeline on them. */
#include "imagenet.h"
#include "shards.h"

#include <fnmatch.h>
#include <time.h>
#include <unistd.h>

enum {
    LONG_SIDE = 500, /* of a crop: a typical ImageNet size */
    SHORT_SIDE = 375,
    QUALITY = 90,
    MIN_PHOTO_SIDE =
        540, /* a photograph is downsampled until its shorter side is under twice this */
    MAX_CLASSES = 1000,
    MAX_PARALLEL_PHOTOS = 4,
    BATCH_SIZE = 64,
    EPOCHS = 2,
};

typedef struct {
    const char *folder, *out;
    int64_t count;

    hr_image_reader reader;
    const char *crops;                       /* the dataset's directory */
    const char **paths, **class_directories; /* crop i comes from photograph i % photo_count */
    int64_t photo_count, first_photo;
} demo;

static const hr_param demo_params[] = {
    HR_PARAM(demo, folder, nullptr, "Directory of JPEG or PNG photographs. Each becomes a class.",
             .flags = HR_REQUIRED | HR_POSITIONAL | HR_PATH),
    HR_PARAM(demo, out, "headrace-demo", "Directory for the crops and the preview.",
             .flags = HR_PATH),
    HR_PARAM(demo, count, "2000", "Number of crops.", .min = BATCH_SIZE, .max = 20000),
};

static hr_status find_photos(demo *self, hr_call *call, hr_error *err)
{
    hr_tree tree;
    HR_PASS(hr_tree_read(call, self->folder, 0, &tree, err));
    self->class_directories = call->worker->alloc(call->worker, MAX_CLASSES * sizeof(char *));
    self->paths = call->worker->alloc(call->worker, MAX_CLASSES * sizeof *self->paths);
    HR_NEED(self->class_directories && self->paths, err);
    int64_t count = 0;
    for (size_t i = 0; i < tree.file_count && count < HR_MIN(self->count, MAX_CLASSES); i++) {
        const hr_tree_file *file = &tree.files[i];
        if (!hr_image_is_meant(&self->reader, file->path))
            continue;
        self->paths[count] = file->path;
        const char *name = hr_path_name(file->path);
        self->class_directories[count] =
            hr_format(call->worker, "%s/%03" PRId64 "-%.*s", self->crops, count,
                      (int)strcspn(name, "."), name);
        HR_NEED(self->class_directories[count++], err);
    }
    if (count == 0)
        return hr_fail(err, HR_ERR_IO, "%s: contains no JPEG or PNG photograph", self->folder);
    self->photo_count = count;
    return HR_OK;
}

/* The crops of an earlier run would become part of the dataset. */
static hr_status remove_old_crops(const demo *self, hr_call *call, hr_error *err)
{
    hr_tree tree;
    if (!hr_is_folder(self->crops))
        return HR_OK;
    HR_PASS(hr_tree_read(call, self->crops, 0, &tree, err));
    for (size_t i = 0; i < tree.file_count; i++) {
        const hr_tree_file *file = &tree.files[i];
        if (fnmatch("crop-+([0-9]).jpg", file->name, FNM_EXTMATCH) != 0)
            continue;
        const char *directory =
            hr_format(call->worker, "%.*s", (int)(file->name - file->path), file->path);
        HR_NEED(directory, err);
        if (unlink(file->path) != 0)
            return hr_fail(err, HR_ERR_IO, "%s: %s", file->path, strerror(errno));
        rmdir(directory); /* succeeds after its last file */
    }
    return HR_OK;
}

/* Downsamples in place with a box filter. */
static hr_codec_picture downsample(hr_codec_rows rows, int32_t width, int32_t height)
{
    int32_t factor = HR_MAX(HR_MIN(width, height) / MIN_PHOTO_SIDE, 1), area = factor * factor;
    hr_codec_picture result = {rows.data, rows.stride, width / factor, height / factor, 3};
    for (size_t y = 0; y < (size_t)result.height; y++)
        for (size_t x = 0; x < (size_t)result.width * 3; x++) {
            const uint8_t *square = rows.data + (y * rows.stride + x - x % 3) * factor + x % 3;
            int32_t sum = area / 2;
            for (size_t row = 0; row < (size_t)factor; row++)
                for (size_t column = 0; column < (size_t)factor; column++)
                    sum += square[row * rows.stride + column * 3];
            rows.data[y * rows.stride + x] = (uint8_t)(sum / area);
        }
    return result;
}

static hr_status make_crop(const demo *self, hr_codec_picture photo_pixels, int64_t index,
                           hr_worker *worker, hr_error *err)
{
    hr_rng rng = make_seeded_rng((uint64_t)index);
    bool is_portrait = hr_chance(&rng, 0.25);
    hr_codec_picture part = photo_pixels;
    part.width = HR_MIN(is_portrait ? SHORT_SIDE : LONG_SIDE, photo_pixels.width);
    part.height = HR_MIN(is_portrait ? LONG_SIDE : SHORT_SIDE, photo_pixels.height);
    part.data += 3 * hr_integer(&rng, 0, photo_pixels.width - part.width);
    part.data +=
        photo_pixels.stride * (size_t)hr_integer(&rng, 0, photo_pixels.height - part.height);
    hr_bytes encoded;
    HR_PASS(self->reader.jpeg->encode(&part, QUALITY, &encoded, worker, err));
    const char *path = hr_format(worker, "%s/crop-%05" PRId64 ".jpg",
                                 self->class_directories[index % self->photo_count], index);
    HR_NEED(path, err);
    return self->reader.call->client->write_file(path, &encoded, 1, err);
}

static hr_status crop_photo(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    const demo *self = job;
    int64_t photo = self->first_photo + part;
    hr_image_file image;
    hr_codec_rows rows;
    HR_PASS(hr_image_decode(&self->reader, self->paths[photo], &image, &rows, worker, err));
    hr_codec_picture photo_pixels = downsample(rows, image.header.width, image.header.height);
    for (int64_t index = photo; index < self->count; index += self->photo_count)
        HR_PASS(make_crop(self, photo_pixels, index, worker, err));
    return HR_OK;
}

static hr_status write_crops(demo *self, hr_call *call, hr_error *err)
{
    for (int64_t total = self->photo_count; self->first_photo < total;) {
        int64_t count = HR_MIN(MAX_PARALLEL_PHOTOS, total - self->first_photo);
        HR_PASS(call->progress(call, "cropping", self->first_photo, total, err));
        HR_PASS(call->worker->parallel(call->worker, count, crop_photo, self, err));
        self->first_photo += count;
    }
    call->report(call, HR_ARG("directory", self->crops));
    call->report(call, HR_ARG("records", self->count));
    return HR_OK;
}

static double get_monotonic_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static hr_status read_batches(hr_call *call, hr_loader *loader, int64_t batches, hr_error *err)
{
    for (int64_t i = 0; i < batches; i++) {
        hr_batch *batch;
        HR_PASS(call->client->loader_next(loader, &batch, err));
        call->client->batch_release(batch);
        HR_PASS(call->progress(call, "loading", i + 1, batches, err));
    }
    return HR_OK;
}

static hr_status measure_throughput(const demo *self, hr_call *call, const hr_config *config,
                                    hr_error *err)
{
    int64_t batches = self->count / BATCH_SIZE * EPOCHS;
    double start = get_monotonic_seconds();
    hr_loader *loader;
    HR_PASS(call->client->loader_open(config, &loader, err));
    hr_status status = read_batches(call, loader, batches, err);
    double rate = (double)(batches * BATCH_SIZE) / (get_monotonic_seconds() - start);
    call->client->loader_close(loader);
    if (status == HR_OK)
        call->report(call, HR_ARG("samples_per_s", (int64_t)rate));
    return status;
}

static hr_status measure_and_preview(const demo *self, hr_call *call, hr_config *config,
                                     hr_config *arguments, hr_error *err)
{
    const hr_client *client = call->client;
    const char *settings =
        hr_format(call->worker, "{pipeline: imagenet, mode: train, batch_size: %d}", BATCH_SIZE);
    const char *preview_path = hr_format(call->worker, "%s/preview.png", self->out);
    HR_NEED(config && arguments && settings && preview_path, err);
    HR_PASS(client->config_set(config, nullptr, settings, err));
    HR_PASS(client->config_set_text(config, "files", &self->crops, 1, err));
    HR_PASS(measure_throughput(self, call, config, err));

    char *result;
    HR_PASS(client->config_set_text(arguments, "out", &preview_path, 1, err));
    HR_PASS(client->command_run(config, "preview", arguments, &result, err));
    client->free(result);
    call->report(call, HR_ARG("preview", preview_path));
    return HR_OK;
}

static hr_status run_demo(void *state, hr_call *call, hr_error *err)
{
    demo *self = state;
    HR_NEED(self->crops = hr_format(call->worker, "%s/crops", self->out), err);
    HR_PASS(hr_image_reader_open(call, &self->reader, err));
    HR_PASS(remove_old_crops(self, call, err));
    HR_PASS(find_photos(self, call, err));
    HR_PASS(write_crops(self, call, err));

    hr_config *config = call->client->config_copy(call->config);
    hr_config *arguments = call->client->config_new();
    hr_status status = measure_and_preview(self, call, config, arguments, err);
    call->client->config_free(arguments);
    call->client->config_free(config);
    return status;
}

const hr_command demo_command = {
    .struct_size = sizeof(hr_command),
    .name = "demo",
    .help = "Crops photographs into class directories, and times and previews ImageNet on them.",
    .self_size = sizeof(demo),
    .params = HR_PARAMS(demo_params),
    .run = run_demo,
};
