/* Through a loader: another plugin's codec and stage, and the built-in stages on several threads.
 */
#include "tests.h"

#include <headrace/plugin.h>
#include <headrace/vision.h>
#include <support.h>

/* ---- A codec. A file is '~', height and width; pixel (x, y) is {x, y, 7}. ---- */

static bool ramp_recognise(hr_bytes file)
{
    return file.size == 3 && file.data[0] == '~';
}

static hr_status ramp_header(hr_bytes file, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    *header = (hr_codec_header){file.data[2], file.data[1], 3, 8, 1};
    return HR_OK;
}

static hr_status ramp_decode(hr_bytes file, const hr_codec_request *request, hr_codec_rows *rows,
                             hr_worker *worker, hr_error *err)
{
    rows->stride = (size_t)request->width * 3;
    uint8_t *out = rows->data =
        worker->alloc(worker, rows->stride * (size_t)request->height + HR_CODEC_SLACK);
    HR_NEED(out, err);
    for (int32_t y = request->y; y < request->y + request->height; y++)
        for (int32_t x = request->x; x < request->x + request->width; x++, out += 3)
            memcpy(out, (uint8_t[]){(uint8_t)x, (uint8_t)y, 7}, 3);
    return HR_OK;
}

static const hr_codec ramp = {sizeof(hr_codec), "ramp", ramp_recognise, ramp_header, ramp_decode};
static const hr_service ramp_service = {sizeof(hr_service), HR_CODEC_PREFIX "ramp", "", &ramp};

/* ---- A stage that uses all of the service ---- */

typedef struct {
    int64_t left;
    const hr_vision *vision;
    const hr_scene *scene;
    hr_slot extra;
} editor;

static const hr_param editor_params[] = {HR_PARAM(editor, left, "4", "Of the crop.")};

static void write_position_to_blue(const void *user, const void *in, void *out, int64_t x,
                                   int64_t y, int64_t pixels)
{
    memcpy(out, in, (size_t)pixels * 3);
    for (int64_t i = 0; i < pixels; i++)
        ((uint8_t *)out)[3 * i + 2] = (uint8_t)(10 * y + x + i);
}

static hr_status editor_bind(void *state, hr_binder *binder, hr_error *err)
{
    editor *self = state;
    HR_PASS(binder->service(binder, HR_VISION, (const void **)&self->vision, err));
    HR_PASS(self->vision->bind_scene(binder, "image", (hr_extent){2, 1, 3}, &self->scene, err));
    return hr_declare(binder, "extra", HR_UINT8, HR_SHAPE(1, 2, 3), &self->extra, err);
}

static hr_status editor_process(const void *state, hr_sample *sample, hr_error *err)
{
    static const hr_codec *const codecs[] = {&ramp, nullptr};
    static const hr_decoding options = {sizeof(hr_decoding), codecs};
    static const hr_bytes file = {(const uint8_t *)"~\1\2", 3};
    const editor *self = state;
    const hr_vision *vision = self->vision;
    hr_value *image = &sample->values[self->scene->image], *extra = &sample->values[self->extra];
    *extra = (hr_value){HR_BYTES, .data = &file};
    HR_PASS(vision->decode(extra, "extra", &options, sample->worker, err));

    HR_PASS(vision->crop(self->scene, sample, (hr_rect){self->left, 2, 6, 3}, err));
    HR_PASS(vision->resize(self->scene, sample, 1, 2, HR_FILTER_BILINEAR, err));
    HR_PASS(vision->map(image, write_position_to_blue, nullptr, sample->worker, err));
    HR_PASS(vision->flip(self->scene, sample, false, err));
    HR_PASS(vision->adjust(image, HR_REALS(2), HR_REALS(0, 100, 50), sample->worker, err));
    HR_PASS(vision->pad(self->scene, sample, (hr_rect){-1, 0, 3, 1}, HR_REALS(9), err));
    return vision->pick_frames(self->scene, sample, HR_INTS(-1, 0), err);
}

static const hr_stage editor_stage = {.struct_size = sizeof(hr_stage),
                                      .name = "edit",
                                      .help = "",
                                      .kind = HR_STAGE_AUGMENT,
                                      .self_size = sizeof(editor),
                                      .params = HR_PARAMS(editor_params),
                                      .bind = editor_bind,
                                      .process = editor_process};

HR_PLUGIN(.name = "outside", .version = "1", .stages = HR_LIST(hr_stage, &editor_stage),
          .services = HR_LIST(hr_service, &ramp_service));

static void write_single_record(const char *file)
{
    use_plugin(&headrace_plugin);
    hr_writer *writer = start_records("data", HR_PLAIN);
    ADD_EXAMPLE(writer, TEXT("image", file), FLOATS("boxes", 2, 7, 5, 20));
    finish_records(writer);
}

#define ONE_RECORD "mode: eval\nfiles: data\nbatch_size: 1\n"
#define EDITED                                                                                     \
    ONE_RECORD                                                                                     \
    "features: {image: {type: bytes, shape: [1]}, boxes: {type: float32, shape: [1, 1, 4]}}\n"     \
    "stages: [decode_image, attach_boxes: {unit: pixel}, edit: {left: %d}]"
#define DECODED ONE_RECORD "features: {image: {type: bytes}}\nstages: [decode_image]"

START_TEST(an_outside_stage_edits_a_clip_with_its_boxes)
{
    write_single_record("~\x09\x10");
    hr_loader *loader = open_loader(EDITED, 4);
    hr_batch *batch = read_next_batch(loader);
    const uint8_t pixels[18] = {[9] = 9, 9, 9, 16, 106, 52, 10, 106, 50};
    const float boxes[] = {0, 0, 0, 0, 0, 1, 1, 2};
    ck_assert_mem_eq(get_batch_array(batch, "image", HR_UINT8, "[1, 2, 1, 3, 3]"), pixels,
                     sizeof pixels);
    const float *moved = get_batch_array(batch, "boxes", HR_FLOAT32, "[1, 2, 1, 4]");
    for (size_t i = 0; i < HR_COUNT(boxes); i++)
        ck_assert_float_eq_tol(moved[i], boxes[i], 1e-6);
    ck_assert_mem_eq(get_batch_array(batch, "extra", HR_UINT8, "[1, 1, 2, 3]"), "\0\0\7\1\0\7", 6);
    hr_batch_release(batch);
    hr_loader_close(loader);
}

START_TEST(out_of_bounds_region_is_a_plugin_error)
{
    write_single_record("~\x09\x10");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_PLUGIN, EDITED, 11),
                    "cannot crop 16 x 9 pixels to 6 x 3 at (11, 2)");
}

START_TEST(an_unknown_format_names_the_known_ones)
{
    write_single_record("RIFF\1");
    ASSERT_CONTAINS(get_failure_message(HR_ERR_DATA, DECODED),
                    "image: is in no known image format (JPEG, PNG, WebP, BMP, GIF, PPM, TIFF, "
                    "AVIF, ramp): its 5 bytes start with "
                    "\"RIFF\\x01\"");
}

START_TEST(clips_give_the_same_bytes_on_any_number_of_threads)
{
    hr_writer *writer = start_records("data", HR_PLAIN);
    for (int record = 0; record < 8; record++) {
        hr_bytes frames[5];
        int32_t width = random_int(1, 90), height = random_int(1, 90);
        for (size_t i = 0; i < HR_COUNT(frames); i++)
            frames[i] = make_jpeg(&jpeg_styles[record], width, height);
        ADD_EXAMPLE(writer, (hr_entry){"image", HR_BYTES, false, frames, HR_COUNT(frames)},
                    INTS("picks", 4, 1, 1, -1, 0, 3), FLOATS("target", (float)record),
                    FLOATS("boxes", 0.1f, 0.2f, 0.8f, 0.7f));
    }
    finish_records(writer);

    const char *config =
        "mode: train\nfiles: data\nbatch_size: 2\n"
        "features: {image: {type: bytes, shape: [-1]}, picks: {type: int64, shape: [6]},\n"
        "  target: {type: float32}, boxes: {type: float32, shape: [-1, 4]}}\n"
        "stages: [decode_image, attach_boxes, track_source, pick_frames: {indices: picks},\n"
        "  random_square_crop, scale_jitter: {size: 40, filter: bicubic}, random_rotate, "
        "normalize,\n"
        "  random_crop: {size: 33}, pad_image: {margin: 2}, random_flip, random_grey,\n"
        "  color_jitter: {contrast: [0.5, 2], hue: [0, 1], order: random}, image_size,\n"
        "  random_resized_crop: {size: 130}, mixup, convert_boxes: {format: xywh},\n"
        "  normalize: {mean: 0.5, dtype: float16, layout: CHW}]\n";
    uint64_t alone = digest_run(4, "%sthreads: 1", config);
    ck_assert_uint_eq(digest_run(4, "%sthreads: 5", config), alone);
    ck_assert_uint_ne(digest_run(4, "%sseed: 1", config), alone);
}

TCase *service_tests(void)
{
    TCase *tests =
        CASE("service", an_outside_stage_edits_a_clip_with_its_boxes,
             out_of_bounds_region_is_a_plugin_error, an_unknown_format_names_the_known_ones,
             clips_give_the_same_bytes_on_any_number_of_threads);
    tcase_add_checked_fixture(tests, nullptr, reset_worker);
    return tests;
}
