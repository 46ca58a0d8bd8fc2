/* Built against the headers of ABI 1.0, beside it, and never changed: every 1.x host must run it.
 * Its records are no Examples, but pictures: "T", a width, a height, and grey pixels. */
#include <headrace/plugin.h>
#include <headrace/vision.h>

static bool recognise(hr_bytes file)
{
    return file.size > 3 && file.data[0] == 'T';
}

static hr_status read_header(hr_bytes file, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    *header = (hr_codec_header){file.data[1], file.data[2], 1, 8, 1};
    return file.size == 3 + (size_t)file.data[1] * file.data[2]
               ? HR_OK
               : hr_fail(err, HR_ERR_DATA, "is cut short");
}

static hr_status decode(hr_bytes file, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    if (request->channels != 1 || request->dtype != HR_UINT8)
        return hr_fail(err, HR_ERR_DATA, "has one channel of uint8");
    uint8_t *copy = worker->alloc(worker, file.size + HR_CODEC_SLACK);
    HR_NEED(copy, err);
    memcpy(copy, file.data, file.size);
    rows->stride = file.data[1];
    rows->data = copy + 3 + (size_t)request->y * rows->stride + request->x;
    return HR_OK;
}

static const hr_codec codec = {sizeof codec, "tiny", recognise, read_header, decode};
static const hr_service service = {sizeof service, HR_CODEC_PREFIX "tiny", "Tiny pictures.",
                                   &codec};

typedef struct {
    double by;
    const hr_vision *vision;
    hr_slot image, draws;
} brighten;

static const hr_param brighten_params[] = {
    HR_PARAM(brighten, by, "10", "Levels to add.", .min = 0, .max = 255),
};

static hr_status brighten_bind(void *state, hr_binder *binder, hr_error *err)
{
    brighten *self = state;
    HR_PASS(binder->service(binder, HR_VISION, (const void **)&self->vision, err));
    HR_PASS(binder->lazy_input(binder, "image", HR_UINT8, 3, &self->image, err));
    HR_PASS(binder->output(binder, binder->field(binder, self->image), &self->image, err));
    return hr_declare(binder, "draws", HR_INT64, HR_SHAPE(2), &self->draws, err);
}

static hr_status write_draws(const hr_value *value, void *out, hr_worker *worker, hr_error *err)
{
    hr_rng rng = *(const hr_rng *)value->data;
    int64_t first = hr_integer(&rng, 100, 199);
    memcpy(out, (int64_t[]){first, -first}, hr_value_size(value));
    return HR_OK;
}

static hr_status brighten_process(const void *state, hr_sample *sample, hr_error *err)
{
    static const hr_deferred draws = {sizeof draws, write_draws};
    const brighten *self = state;
    hr_rng *rng = sample->worker->alloc(sample->worker, sizeof *rng);
    HR_NEED(rng, err);
    *rng = sample->rng(sample);
    sample->values[self->draws] = (hr_value){HR_INT64, HR_DIMS(2), rng, &draws};
    return self->vision->adjust(&sample->values[self->image], (hr_reals){0},
                                (hr_reals){&self->by, 1}, sample->worker, err);
}

static const hr_stage brighten_stage = {
    sizeof(hr_stage),           "brighten",    "Brightens.",    HR_STAGE_AUGMENT, sizeof(brighten),
    HR_PARAMS(brighten_params), brighten_bind, brighten_process};

static hr_status build_pictures(void *self, hr_recipe *recipe, hr_error *err)
{
    HR_STAGE(recipe, "decode_image", HR_ARG("from", "payload"), HR_ARG("to", "image"),
             HR_ARG("channels", 1));
    HR_STAGE(recipe, "brighten", HR_ARG("by", ((brighten *)self)->by));
    return HR_OK;
}

static hr_status build_mirrored(void *self, hr_recipe *recipe, hr_error *err)
{
    HR_PASS(recipe->include(recipe, "pictures", (hr_arg[]){HR_ARG("by", 100), HR_ARGS_END}, err));
    HR_STAGE(recipe, "random_flip", HR_ARG("p", 1));
    return HR_OK;
}

static const hr_pipeline pictures = {
    sizeof pictures, "pictures", "Tiny pictures.", sizeof(brighten), HR_PARAMS(brighten_params),
    build_pictures};
static const hr_pipeline mirrored = {sizeof mirrored, "mirrored", "The same, mirrored.",
                                     .build = build_mirrored};

static hr_status count_records(void *self, hr_call *call, hr_error *err)
{
    hr_records *records;
    HR_PASS(call->client->records_open(call->config, &records, err));
    call->report(call, HR_ARG("records", call->client->records_count(records)));
    call->client->records_close(records);
    return HR_OK;
}

static const hr_command count = {sizeof count, "count", "Counts records.", .takes_pipeline = true,
                                 .run = count_records};

HR_PLUGIN(.name = "frozen", .version = "1", .stages = HR_LIST(hr_stage, &brighten_stage),
          .pipelines = HR_LIST(hr_pipeline, &pictures, &mirrored),
          .commands = HR_LIST(hr_command, &count), .services = HR_LIST(hr_service, &service));
