/* Encodes objects as Pix2Seq's token sequences. */
#include "objects.h"

constexpr int TOKENS_PER_OBJECT = 5;

const hr_param token_options_params[6] = {
    HR_PARAM(token_options, quantization_bins, "1000", "Bins of a coordinate.", .min = 2,
             .max = 1 << 24),
    HR_PARAM(token_options, coord_vocab_shift, "1000",
             "Token of the first bin. Classes lie between 100 and it.", .min = CLASS_TOKENS + 2,
             .max = 1 << 30),
    HR_PARAM(token_options, max_seq_len, nullptr,
             "Length of the training sequences. By default, and at least, five for each object.",
             .min = 1, .max = 1 << 24),
    HR_PARAM(token_options, class_label_corruption, "rand_n_fake_cls",
             "What replaces each class in `input`: the real one, a random one, the noise class.",
             .choices = "none|rand_cls|real_n_fake_cls|rand_n_fake_cls|real_n_rand_n_fake_cls"),
    HR_PARAM(token_options, noise_bbox_weight, "1", "Weight of a noise object's class token.",
             .min = 0, .max = 1e6),
    HR_PARAM(token_options, eos_token_weight, "0.1", "Weight wherever the target is 0.", .min = 0,
             .max = 1e6),
};

/* For each class_label_corruption, the probabilities of the real class and of a random one. The
 * remainder is that of the noise class. */
static const struct {
    double real, random;
} corruptions[] = {{1, 0}, {0, 1}, {0.5, 0}, {0, 0.5}, {0.5, 0.25}};

typedef struct {
    const char *boxes, *labels;
    token_options options;
    hr_slot box_slot, label_slot, target, input, weights;
    int64_t object_count, length;
    bool training;
} box_tokens;

static const hr_param box_tokens_params[] = {
    HR_PARAM(box_tokens, boxes, "bbox",
             "float32 [objects, 4], of a fixed length: yxyx in fractions."),
    HR_PARAM(box_tokens, labels, "label", "int64 [objects]: 0 is padding, and -70 noise."),
    HR_PARAM_INCLUDE(box_tokens, options, token_options_params, nullptr),
};

static hr_status box_tokens_bind(void *state, hr_binder *binder, hr_error *err)
{
    box_tokens *self = state;
    HR_PASS(bind_boxes(binder, self->boxes, true, &self->box_slot, err));
    HR_PASS(binder->input(binder, self->labels, HR_INT64, 1, &self->label_slot, err));
    self->object_count = binder->field(binder, self->box_slot)->shape.dims[0];
    if (self->object_count < 0 ||
        binder->field(binder, self->label_slot)->shape.dims[0] != self->object_count)
        return hr_fail(err, HR_ERR_CONFIG,
                       "'%s' and '%s' must have one fixed length: put pad_fields first",
                       self->boxes, self->labels);
    self->length = TOKENS_PER_OBJECT * self->object_count;
    int64_t requested_length = self->options.max_seq_len;
    if (requested_length != HR_UNSET && requested_length < self->length)
        return hr_fail(err, HR_ERR_CONFIG,
                       "max_seq_len is %" PRId64 ", but %" PRId64 " objects take %" PRId64
                       " tokens",
                       requested_length, self->object_count, self->length);
    self->training = binder->training;
    if (!self->training)
        return hr_declare(binder, "response", HR_INT64, HR_SHAPE(self->length), &self->target, err);
    self->length = HR_MAX(self->length, requested_length);
    HR_PASS(hr_declare(binder, "input", HR_INT64, HR_SHAPE(self->length), &self->input, err));
    HR_PASS(hr_declare(binder, "target", HR_INT64, HR_SHAPE(self->length), &self->target, err));
    return hr_declare(binder, "weights", HR_FLOAT32, HR_SHAPE(self->length), &self->weights, err);
}

static hr_status write_response(const box_tokens *self, const hr_sample *sample, int64_t *tokens,
                                hr_error *err)
{
    const float *box = sample->values[self->box_slot].data;
    const int64_t *labels = sample->values[self->label_slot].data;
    int64_t first_bin = self->options.coord_vocab_shift, max_label = first_bin - CLASS_TOKENS - 1;
    float last_bin = (float)(self->options.quantization_bins - 1);
    memset(tokens, 0, (size_t)self->length * sizeof *tokens);
    for (int64_t i = 0; i < self->object_count; i++, box += 4, tokens += TOKENS_PER_OBJECT) {
        if (labels[i] == 0)
            continue;
        if (labels[i] != NOISE_LABEL && (labels[i] < 0 || labels[i] > max_label))
            return hr_fail(err, HR_ERR_DATA, "%s: %" PRId64 " is outside 1 to %" PRId64,
                           self->labels, labels[i], max_label);
        for (int k = 0; k < 4; k++)
            tokens[k] = first_bin + (int64_t)fminf(fmaxf(rintf(box[k] * last_bin), 0), last_bin);
        tokens[4] = CLASS_TOKENS + labels[i];
    }
    return HR_OK;
}

static int64_t corrupt_class_token(const token_options *options, hr_rng *rng, int64_t token)
{
    double value = hr_uniform(rng, 0, 1) - corruptions[options->class_label_corruption].real;
    if (value < 0)
        return token;
    return value < corruptions[options->class_label_corruption].random
               ? hr_integer(rng, CLASS_TOKENS, options->coord_vocab_shift - 1)
               : NOISE_TOKEN;
}

static hr_status box_tokens_process(const void *state, hr_sample *sample, hr_error *err)
{
    const box_tokens *self = state;
    const token_options *options = &self->options;
    int64_t *target = hr_emit(sample, self->target, HR_INT64, HR_SHAPE(self->length));
    HR_NEED(target, err);
    HR_PASS(write_response(self, sample, target, err));
    if (!self->training)
        return HR_OK;

    int64_t *input = hr_emit(sample, self->input, HR_INT64, HR_SHAPE(self->length));
    float *weights = hr_emit(sample, self->weights, HR_FLOAT32, HR_SHAPE(self->length));
    HR_NEED(input && weights, err);
    hr_rng rng = sample->rng(sample);
    int64_t next = PROMPT_TOKEN;
    for (int64_t i = 0; i < self->length; i++) {
        bool is_class = i % TOKENS_PER_OBJECT == 4;
        input[i] = next;
        next = is_class && target[i] ? corrupt_class_token(options, &rng, target[i]) : target[i];
        if (target[i] == 0)
            weights[i] = (float)options->eos_token_weight;
        else if (target[i - i % TOKENS_PER_OBJECT + 4] == NOISE_TOKEN)
            weights[i] = is_class ? (float)options->noise_bbox_weight : 0;
        else
            weights[i] = 1;
    }
    return HR_OK;
}

HR_DEFINE_STAGE(
    box_tokens, HR_STAGE_EXTRACT,
    "Writes objects as tokens: `input`, `target` and `weights`, or in evaluation `response`.");
