// A plugin in C++. No exception may leave a callback.
#include <headrace/plugin.h>

namespace
{

struct Square {
    const char *field;
    hr_slot slot;
};

const hr_param params[] = {HR_PARAM(Square, field, "x", "Number to square, of float32.")};

hr_status bind(void *state, hr_binder *binder, hr_error *err) noexcept
{
    auto &self = *static_cast<Square *>(state);
    HR_PASS(binder->input(binder, self.field, HR_FLOAT32, 0, &self.slot, err));
    return binder->output(binder, binder->field(binder, self.slot), &self.slot, err);
}

hr_status process(const void *state, hr_sample *sample, hr_error *err) noexcept
{
    const auto &self = *static_cast<const Square *>(state);
    float x = *static_cast<const float *>(sample->values[self.slot].data);
    auto *out = static_cast<float *>(hr_emit(sample, self.slot, HR_FLOAT32, HR_SCALAR));
    HR_NEED(out, err);
    *out = x * x;
    return HR_OK;
}

const hr_stage stage = {
    .struct_size = sizeof(hr_stage),
    .name = "square",
    .help = "Squares a number.",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(Square),
    .params = HR_PARAMS(params),
    .bind = bind,
    .process = process,
};

const hr_stage *const stages[] = {&stage, nullptr};

} // namespace

HR_PLUGIN(.name = "square", .version = "1.0", .stages = stages);
