/* Each stage breaks one rule, and is named for it. A FAULT_ macro breaks the plugin as a whole. */
#include <headrace/plugin.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    int64_t level;
    hr_slot x, y;
    atomic_int *calls; /* in this loader */
} faulty;

static const hr_param params[] = {
#if defined(FAULT_NO_HELP)
    HR_PARAM(faulty, level, "1", nullptr),
#elif defined(FAULT_BAD_DEFAULT)
    HR_PARAM(faulty, level, "11", "A level.", .min = 0, .max = 10),
#else
    HR_PARAM(faulty, level, "1", "A level."),
#endif
};

static hr_status bind(void *state, hr_binder *binder, hr_error *err)
{
    faulty *self = state;
    HR_NEED(self->calls = binder->alloc(binder, sizeof *self->calls), err);
    HR_PASS(binder->input(binder, "x", HR_INT64, 0, &self->x, err));
    return hr_declare(binder, "y", HR_INT64, HR_SHAPE(2), &self->y, err);
}

static hr_status emit_value(const faulty *self, hr_sample *sample, int64_t value, hr_error *err)
{
    int64_t *y = hr_emit(sample, self->y, HR_INT64, HR_SHAPE(2));
    HR_NEED(y, err);
    y[0] = y[1] = value;
    return HR_OK;
}

#define STAGE_BOUND_BY(binding, word, ...)                                                         \
    static hr_status word##_process(const void *state, hr_sample *sample, hr_error *err)           \
    {                                                                                              \
        const faulty *self = state;                                                                \
        int64_t x = *(const int64_t *)sample->values[self->x].data;                                \
        __VA_ARGS__;                                                                               \
        return emit_value(self, sample, x, err);                                                   \
    }                                                                                              \
    static const hr_stage word = {sizeof(hr_stage), #word,          "Is faulty.",                  \
                                  HR_STAGE_AUGMENT, sizeof(faulty), HR_PARAMS(params),             \
                                  binding,          word##_process}
#define STAGE(word, ...) STAGE_BOUND_BY(bind, word, __VA_ARGS__)

#if defined(FAULT_UNRESOLVED)
int absent_function(void);
STAGE(valid, x = absent_function());
#elif defined(FAULT_CLIENT)
STAGE(valid, x = (int64_t)strlen(hr_version()));
#else
STAGE(valid, x += 0);
#endif

#if defined(FAULT_EXPORT)
int helper_total = 1;
#elif defined(FAULT_CONSTRUCTOR)
__attribute__((constructor)) static void start(void)
{
    raise(SIGSEGV);
}
#endif

#if defined(FAULT_STAGES)
static hr_status bind_without_message(void *state, hr_binder *binder, hr_error *err)
{
    return HR_ERR_CONFIG;
}

static hr_status bind_unchecked(void *state, hr_binder *binder, hr_error *err)
{
    if (bind(state, binder, err) != HR_OK)
        raise(SIGSEGV);
    return HR_OK;
}

static atomic_int calls;

STAGE(crashes, raise(SIGSEGV));
STAGE(exits, _exit(3));
STAGE(hangs, sleep(1000));
STAGE(prints, puts("here"));
STAGE(counts_calls, x = ++calls);
STAGE(counts_samples, x = ++*self->calls);
STAGE(uses_pid, x = getpid());
STAGE(leaves_unset, return hr_emit(sample, self->y, HR_INT64, HR_SHAPE(2)) ? HR_OK : HR_ERR_MEMORY);
STAGE(sets_nothing, return HR_OK);
STAGE(wrong_shape, return hr_emit(sample, self->y, HR_INT64, HR_SHAPE(3)) ? HR_OK : HR_ERR_MEMORY);
STAGE(wrong_type, return hr_emit(sample, self->y, HR_UINT8, HR_SHAPE(2)) ? HR_OK : HR_ERR_MEMORY);
STAGE(rejects, sample->rejected = true);
STAGE(fails_without_message, if (x < 0) return HR_ERR_DATA);
STAGE(trusts_input, if (x > 1000) raise(SIGSEGV));
STAGE_BOUND_BY(bind_without_message, binds_without_message, x += 0);
STAGE_BOUND_BY(bind_unchecked, assumes_input, x += 0);

static hr_status build(void *self, hr_recipe *recipe, hr_error *err)
{
    HR_FEATURE(recipe, "x", HR_INT64);
    HR_STAGE(recipe, "counts_calls");
    return HR_OK;
}

static hr_status build_misspelt(void *self, hr_recipe *recipe, hr_error *err)
{
    HR_FEATURE(recipe, "x", HR_INT64);
    if (!recipe->training)
        HR_STAGE(recipe, "valid", HR_ARG("levle", 2));
    return HR_OK;
}

static hr_status build_without_input(void *self, hr_recipe *recipe, hr_error *err)
{
    HR_STAGE(recipe, "valid");
    return HR_OK;
}

static const hr_pipeline misspelt = {sizeof misspelt, "misspelt", "Is faulty.",
                                     .build = build_misspelt};
static const hr_pipeline lacks_input = {sizeof lacks_input, "lacks_input", "Is faulty.",
                                        .build = build_without_input};
static const hr_pipeline nondeterministic = {sizeof nondeterministic, "nondeterministic",
                                             "Is faulty.", .build = build};

HR_PLUGIN(.name = "faulty", .version = "1",
          .pipelines = HR_LIST(hr_pipeline, &nondeterministic, &misspelt, &lacks_input),
          .stages = HR_LIST(hr_stage, &valid, &crashes, &exits, &hangs, &prints, &counts_calls,
                            &counts_samples, &uses_pid, &leaves_unset, &sets_nothing, &wrong_shape,
                            &wrong_type, &rejects, &fails_without_message, &trusts_input,
                            &binds_without_message, &assumes_input));
#elif defined(FAULT_NEWER)
const hr_plugin headrace_plugin = {sizeof(hr_plugin), HR_ABI_MAJOR, 99,
                                   "faulty",          "1",          HR_LIST(hr_stage, &valid)};
#elif defined(FAULT_NO_ENTRY)
const hr_stage *const stage = &valid;
#elif defined(FAULT_TWICE)
HR_PLUGIN(.name = "duplicated", .version = "1", .stages = HR_LIST(hr_stage, &valid, &valid));
#else
HR_PLUGIN(.name = "faulty", .version = "1", .stages = HR_LIST(hr_stage, &valid));
#endif
