/* `pack flow`: writes image pairs and their flow as one record file for each split. */
#include "flow.h"
#include "formats.h"
#include "layouts.h"

#include <headrace/codec.h>

#include <jansson.h>
#include <unistd.h>

#define CHAIRS_SPLIT_FILE "FlyingChairs_train_val.txt"

#define OUTPUT_KEY "flow_output" /* in a manifest: the same for all files of one `out` */

enum { UNSPLIT_PATH = SPLIT_COUNT };

typedef struct {
    const char *source, *out, *split;
    hr_choice format;
    bool overwrite;

    hr_call *call;
    const hr_codec *png;
    pair_list pairs;
    struct {
        const char *path;
        hr_writer *writer;
        int64_t records;
    } files[SPLIT_COUNT];
    const char
        *paths[SPLIT_COUNT + 1]; /* all that `out` can stand for; UNSPLIT_PATH may be nullptr */
    const pair_files *next;
    int32_t first_height, first_width;
} pack;

static const hr_param pack_params[] = {
    HR_PARAM(pack, source, nullptr,
             "Directory of N_img1.ppm, N_img2.ppm (or .png) and N_flow.flo; the image directory of "
             "KITTI, Sintel or FlyingThings3D; or a text file with three paths on each line.",
             .flags = HR_REQUIRED | HR_POSITIONAL | HR_PATH),
    HR_PARAM(pack, out, nullptr,
             "Prefix of the output files: data/fc gives data/fc_train.tfrecords and "
             "data/fc_val.tfrecords.",
             .flags = HR_REQUIRED | HR_POSITIONAL | HR_PATH),
    HR_PARAM(pack, split, nullptr,
             "Text file whose line N is 1 to train on pair N, or 2 to validate. By "
             "default " CHAIRS_SPLIT_FILE
             " in or beside the directory; without one, all are for training.",
             .flags = HR_PATH),
    HR_PARAM(pack, format, "compact",
             "FlowNet2's compressed float64, or 8-bit pixels in an uncompressed file, which loads "
             "faster.",
             .choices = "original|compact"),
    HR_PARAM(pack, overwrite, "false", "Replace an earlier result."),
};

/* ---- One pair ---- */

static hr_status read_png(const hr_codec *png, hr_bytes file, raster *image, size_t *stride,
                          hr_worker *worker, hr_error *err)
{
    hr_codec_header header;
    HR_PASS(png->read_header(file, &header, worker, err));
    if (header.depth > 8)
        return hr_fail(err, HR_ERR_DATA, "has %d bits a value, but records hold 8", header.depth);
    HR_PASS(check_size_limits(header.height, header.width, err));
    hr_codec_request request = {sizeof request, 0, 0, header.width, header.height, 3, HR_UINT8};
    hr_codec_rows rows;
    HR_PASS(png->decode(file, &request, &rows, worker, err));
    *image = (raster){{rows.data}, header.height, header.width, 3};
    *stride = rows.stride;
    return HR_OK;
}

static float *allocate_flow(int32_t height, int32_t width, raster *flow, hr_worker *worker)
{
    size_t size = (size_t)height * (size_t)width * 2 * sizeof(float);
    float *vectors = worker->alloc(worker, size);
    *flow = (raster){{(const uint8_t *)vectors, size}, height, width, 2};
    return vectors;
}

static hr_status read_kitti_flow(const hr_codec *png, hr_bytes file, raster *flow,
                                 hr_worker *worker, hr_error *err)
{
    hr_codec_header header;
    HR_PASS(png->read_header(file, &header, worker, err));
    if (header.depth != 16 || header.channels != 3)
        return hr_fail(err, HR_ERR_DATA,
                       "has %d channels of %d bits, but KITTI's flow has 3 of 16; a visualisation "
                       "of flow cannot be packed",
                       header.channels, header.depth);
    HR_PASS(check_size_limits(header.height, header.width, err));
    hr_codec_request request = {sizeof request, 0, 0, header.width, header.height, 3, HR_UINT16};
    hr_codec_rows rows;
    HR_PASS(png->decode(file, &request, &rows, worker, err));
    float *vectors = allocate_flow(header.height, header.width, flow, worker);
    HR_NEED(vectors, err);
    for (size_t y = 0; y < (size_t)header.height; y++)
        convert_kitti_row((const uint16_t *)(rows.data + y * rows.stride), header.width,
                          vectors + 2 * y * (size_t)header.width);
    return HR_OK;
}

/* Reads .flo, PFM or KITTI's PNG, by content. */
static hr_status read_flow(const hr_codec *png, hr_bytes file, raster *flow, hr_worker *worker,
                           hr_error *err)
{
    if (png->recognise(file))
        return read_kitti_flow(png, file, flow, worker, err);
    if (!is_pfm(file))
        return read_flo(file, flow, err);
    raster values;
    bool is_big_endian;
    HR_PASS(read_pfm(file, &values, &is_big_endian, err));
    float *vectors = allocate_flow(values.height, values.width, flow, worker);
    HR_NEED(vectors, err);
    convert_pfm_flow(&values, is_big_endian, vectors);
    return HR_OK;
}

/* Converts an image file to the record layout: BGR, in the element type of `format`. */
static hr_status convert_image(const pack *self, hr_bytes file, const raster *flow,
                               hr_bytes *stored, hr_worker *worker, hr_error *err)
{
    raster image;
    size_t stride;
    if (self->png->recognise(file)) {
        HR_PASS(read_png(self->png, file, &image, &stride, worker, err));
    } else if (is_netpbm(file)) {
        HR_PASS(read_netpbm(file, &image, err));
        stride = (size_t)image.width * (size_t)image.channels;
    } else {
        return hr_fail(err, HR_ERR_DATA, "is %s", file.size ? "neither PPM nor PNG" : "empty");
    }
    if (image.height != flow->height || image.width != flow->width)
        return hr_fail(err, HR_ERR_DATA, "is %d wide and %d high, but its flow %d wide and %d high",
                       image.width, image.height, flow->width, flow->height);

    bool compact = self->format == COMPACT_FORMAT;
    size_t size = (size_t)image.height * (size_t)image.width * 3 * (compact ? 1 : sizeof(double));
    void *values = worker->alloc(worker, size);
    HR_NEED(values, err);
    *stored = (hr_bytes){values, size};
    size_t count = 0;
    for (int32_t y = 0; y < image.height; y++) {
        const uint8_t *pixel = image.data.data + (size_t)y * stride;
        for (int32_t x = 0; x < image.width; x++, pixel += image.channels)
            for (int c = 2; c >= 0; c--) {
                uint8_t level = pixel[image.channels == 3 ? c : 0];
                if (compact)
                    ((uint8_t *)values)[count++] = level;
                else
                    ((double *)values)[count++] = level / 255.0;
            }
    }
    return HR_OK;
}

/* The original format stores no size, so its records must all have the same. */
static hr_status check_same_size(pack *self, const raster *flow, hr_error *err)
{
    if (self->next == self->pairs.items) {
        self->first_height = flow->height;
        self->first_width = flow->width;
    }
    if (self->format == COMPACT_FORMAT ||
        (flow->height == self->first_height && flow->width == self->first_width))
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "is %d wide and %d high, but the first pair %d wide and %d high; only "
                   "format=compact holds several sizes",
                   flow->width, flow->height, self->first_width, self->first_height);
}

static hr_status add_pair(void *job, int64_t part, hr_worker *worker, hr_error *err)
{
    pack *self = job;
    const char *const *paths = self->next->paths;
    hr_bytes files[FILES_IN_PAIR], images[2];
    for (int i = 0; i < FILES_IN_PAIR; i++)
        HR_PASS(self->call->read_file(worker, paths[i], &files[i], err));
    raster flow;
    HR_TRY(read_flow(self->png, files[FLOW_FILE], &flow, worker, err), err, "%s", paths[FLOW_FILE]);
    HR_TRY(check_same_size(self, &flow, err), err, "%s", paths[FLOW_FILE]);
    for (int i = 0; i < 2; i++)
        HR_TRY(convert_image(self, files[i], &flow, &images[i], worker, err), err, "%s", paths[i]);

    const int64_t version = COMPACT_FORMAT, height = flow.height, width = flow.width;
    const hr_entry entries[] = {
        {"image_a", HR_BYTES, .values = &images[0], .count = 1},
        {"image_b", HR_BYTES, .values = &images[1], .count = 1},
        {"flow", HR_BYTES, .values = &flow.data, .count = 1},
        {VERSION_KEY, HR_INT64, .values = &version, .count = 1},
        {"height", HR_INT64, .values = &height, .count = 1},
        {"width", HR_INT64, .values = &width, .count = 1},
    };
    size_t count = self->format == COMPACT_FORMAT ? HR_COUNT(entries) : FILES_IN_PAIR;
    return self->call->client->writer_add_example(self->files[self->next->split].writer, entries,
                                                  count, err);
}

/* ---- The files ---- */

static hr_status assign_splits(pack *self, hr_error *err)
{
    static const char *const directories[] = {"/", "/../"};
    for (size_t i = 0; !self->split && i < HR_COUNT(directories); i++) {
        const char *path =
            hr_format(self->call->worker, "%s%s" CHAIRS_SPLIT_FILE, self->source, directories[i]);
        HR_NEED(path, err);
        if (access(path, F_OK) == 0)
            self->call->note(self->call, "the splits follow %s", self->split = path);
    }
    if (self->split)
        HR_PASS(read_split_file(self->call, self->split, &self->pairs, err));
    for (size_t i = 0; i < self->pairs.count; i++)
        self->files[self->pairs.items[i].split].records++;
    return HR_OK;
}

/* Sets `paths`. `out` may be a prefix, a directory, or a name with the extension of a record file.
 */
static hr_status format_output_paths(pack *self, hr_error *err)
{
    const char *out = self->out, *extension = strrchr(out, '.'), *name = "";
    size_t stem_length = strlen(out);
    bool ends_in_slash = stem_length && out[stem_length - 1] == '/';
    if (ends_in_slash || hr_is_folder(out)) {
        name = ends_in_slash ? "fc" : "/fc";
    } else if (extension &&
               (strcmp(extension, ".tfrecords") == 0 || strcmp(extension, ".tfrecord") == 0)) {
        stem_length = (size_t)(extension - out);
        self->paths[UNSPLIT_PATH] = out;
    }
    for (int i = 0; i < SPLIT_COUNT; i++)
        HR_NEED(self->paths[i] = hr_format(self->call->worker, "%.*s%s%s%s", (int)stem_length, out,
                                           name, i == TRAIN ? "_train" : "_val",
                                           self->paths[UNSPLIT_PATH] ? extension : ".tfrecords"),
                err);
    bool is_unsplit = self->paths[UNSPLIT_PATH] && !self->split && !self->files[VALIDATION].records;
    for (int i = 0; i < SPLIT_COUNT; i++)
        if (self->files[i].records)
            self->files[i].path = self->paths[is_unsplit ? UNSPLIT_PATH : i];
    return HR_OK;
}

/* Whether `paths[index]` is a file of an earlier pack with the same `out` that this one does not
 * write. A pack with another `out`, such as fc_val.tfrecords, may have written the same path; the
 * manifest tells them apart. */
static bool is_stale(const pack *self, int index, const char *manifest_path)
{
    const char *path = self->paths[index];
    if (path == self->files[TRAIN].path || path == self->files[VALIDATION].path ||
        access(path, F_OK) != 0)
        return false;
    json_auto_t *manifest = json_load_file(manifest_path, 0, nullptr);
    const char *output_name;
    if (json_unpack(manifest, "{s{s[s]}}", "metadata", OUTPUT_KEY, &output_name) == 0)
        return strcmp(output_name, hr_path_name(self->paths[TRAIN])) == 0;
    return index != UNSPLIT_PATH && self->files[TRAIN].path != self->out;
}

/* Fails if there are stale files that may not be overwritten. With `removes`, deletes them. */
static hr_status handle_stale_files(const pack *self, bool removes, hr_error *err)
{
    for (int i = 0; i <= UNSPLIT_PATH && self->paths[i]; i++) {
        const char *path = self->paths[i];
        const char *manifest_path = hr_format(self->call->worker, "%s" HR_MANIFEST_SUFFIX, path);
        HR_NEED(manifest_path, err);
        if (!is_stale(self, i, manifest_path))
            continue;
        if (!self->overwrite)
            return hr_fail(err, HR_ERR_IO, "%s exists already; set overwrite to replace it", path);
        if (removes && (unlink(path) != 0 || (unlink(manifest_path) != 0 && errno != ENOENT)))
            return hr_fail(err, HR_ERR_IO, "%s: %s", path, strerror(errno));
    }
    return HR_OK;
}

static hr_status write_files(pack *self, hr_call *call, hr_error *err)
{
    HR_PASS(format_output_paths(self, err));
    const char *output_name = hr_path_name(self->paths[TRAIN]);
    hr_writer_options options = {
        sizeof options, self->format == COMPACT_FORMAT ? HR_PLAIN : HR_ZLIB,
        .overwrite = self->overwrite,
        .metadata = (const hr_metadata[]){{OUTPUT_KEY, {&output_name, 1}}, {}}};
    for (int i = 0; i < SPLIT_COUNT; i++)
        if (self->files[i].path)
            HR_PASS(call->client->writer_open(self->files[i].path, &options, &self->files[i].writer,
                                              err));
    HR_PASS(handle_stale_files(self, false, err));
    HR_PASS(call->service(call, HR_CODEC_PNG, (const void **)&self->png, err));
    for (size_t i = 0; i < self->pairs.count; i++) {
        self->next = &self->pairs.items[i];
        /* As a part, so that the pair's memory is reused for the next. */
        HR_PASS(call->worker->parallel(call->worker, 1, add_pair, self, err));
        HR_PASS(call->progress(call, "packing", (int64_t)i + 1, (int64_t)self->pairs.count, err));
    }
    for (int i = 0; i < SPLIT_COUNT; i++)
        if (self->files[i].writer)
            HR_PASS(call->client->writer_finish(self->files[i].writer, nullptr, err));
    return handle_stale_files(self, true, err);
}

static hr_status run_pack(void *state, hr_call *call, hr_error *err)
{
    pack *self = state;
    self->call = call;
    HR_PASS(find_dataset_pairs(call, self->source, &self->pairs, err));
    if (self->pairs.count == 0)
        HR_PASS(find_pairs(call, self->source, &self->pairs, err));
    HR_PASS(assign_splits(self, err));
    hr_status status = write_files(self, call, err);
    for (int i = 0; i < SPLIT_COUNT; i++)
        call->client->writer_close(self->files[i].writer);
    HR_PASS(status);

    if (self->format == ORIGINAL_FORMAT &&
        (self->first_height != CHAIRS_HEIGHT || self->first_width != CHAIRS_WIDTH))
        call->note(call,
                   "this format stores no size: read it with source_height=%d source_width=%d",
                   self->first_height, self->first_width);
    call->report(call, HR_ARG("train", self->files[TRAIN].path));
    call->report(call, HR_ARG("train_records", self->files[TRAIN].records));
    call->report(call, HR_ARG("val", self->files[VALIDATION].path));
    call->report(call, HR_ARG("val_records", self->files[VALIDATION].records));
    return HR_OK;
}

const hr_command pack_flow_command = {
    .struct_size = sizeof(hr_command),
    .name = "pack flow",
    .help =
        "Packs pairs of PPM or PNG images and their flow (.flo, PFM or KITTI's PNG) into records.",
    .self_size = sizeof(pack),
    .params = HR_PARAMS(pack_params),
    .run = run_pack,
};
