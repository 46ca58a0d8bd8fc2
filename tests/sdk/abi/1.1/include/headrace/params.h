/* Parameter tables. A stage, a pipeline or a command declares each parameter once; the host fills
 * the struct from the config and checks it, and help and documentation come from the same table.
 *
 *     typedef struct { const char *field; double p; } flip;
 *     static const hr_param flip_params[] = {
 *         HR_PARAM(flip, field, "image", "Image to mirror."),
 *         HR_PARAM(flip, p, "0.5", "Probability of mirroring.", .min = 0, .max = 1),
 *     };
 */
#ifndef HEADRACE_PARAMS_H
#define HEADRACE_PARAMS_H

#include <headrace/types.h>

#include <math.h>

/* Lists. A config may give a list of one as a scalar. */
typedef struct hr_ints {
    const int64_t *items;
    size_t count;
} hr_ints;

typedef struct hr_reals {
    const double *items;
    size_t count;
} hr_reals;

typedef struct hr_texts {
    const char *const *items;
    size_t count;
} hr_texts;

/* Since ABI 1.1. An entry of a manifest, which pipelines read with hr_recipe.get_metadata. A list
 * of entries ends with a NULL key. The built-in keys are "class_names" and "box_unit". */
typedef struct hr_metadata {
    const char *key;
    hr_texts values;
} hr_metadata;

/* The index of the chosen name in a parameter's `choices`. */
typedef int32_t hr_choice;

/* An unconverted subtree of the config, for a parameter whose keys the user chooses. */
enum { HR_NODE_NULL = 0, HR_NODE_TEXT = 1, HR_NODE_LIST = 2, HR_NODE_MAP = 3 };
typedef struct hr_node {
    int32_t kind;
    int32_t line;       /* from 1; 0 if it came from no file */
    const char *origin; /* the file that it came from, a directory ending in "/", or NULL */
    const char *key;    /* in a map */
    const char *text;   /* every scalar is a string */
    const struct hr_node *items;
    size_t count;
} hr_node;

/* A parameter with no default that the config leaves out is, by its member's type: HR_UNSET, NaN,
 * NULL, an empty list, choice -1 or false. */
#define HR_UNSET INT64_MIN

enum {
    HR_PARAM_BOOL = 1,   /* bool */
    HR_PARAM_INT = 2,    /* int64_t */
    HR_PARAM_REAL = 3,   /* double */
    HR_PARAM_TEXT = 4,   /* const char * */
    HR_PARAM_CHOICE = 5, /* hr_choice */
    HR_PARAM_INTS = 6,   /* hr_ints */
    HR_PARAM_REALS = 7,  /* hr_reals */
    HR_PARAM_TEXTS = 8,  /* hr_texts */
    HR_PARAM_NODE = 9,   /* const hr_node * */
    HR_PARAM_STRUCT = 10 /* a struct with a table of its own */
};

enum {
    HR_REQUIRED = 1,
    HR_PATH = 2,       /* a path that is relative to the config file that gives it */
    HR_SECRET = 4,     /* appears in no message or description */
    HR_POSITIONAL = 8, /* given without its name: a command's in order, a stage's first as a list */
    HR_LIMIT = 16,     /* top-level in a stage or a command: the setting `limits` can set it */
};

typedef struct hr_params {
    const struct hr_param *items;
    uint32_t count, stride;
} hr_params;

typedef struct hr_param {
    const char *name; /* NULL for an included table */
    uint32_t offset;
    int32_t type;
    const char *fallback; /* the default, as YAML; NULL for none */
    const char *help;
    double min, max;               /* of a number or a list's numbers; both 0 allow any */
    uint32_t min_count, max_count; /* of a list that is given; 0 sets no limit */
    const char *choices;           /* "a|b|c", for a choice or a string */
    const char *const *presets;    /* for each choice, a YAML map of the defaults that it changes */
    uint32_t flags;
    hr_params members; /* of a struct */
    /* Since ABI 1.1. HR_PARAM sets it to the source text of its last arguments, from which the host
     * tells a bound that is 0 from one that was left out. */
    const char *initializers;
} hr_param;

/* clang-format off */
#define HR_PARAMS(table) {(table), HR_COUNT(table), sizeof(hr_param)}

#ifdef __cplusplus
constexpr int32_t hr_param_type(bool *) { return HR_PARAM_BOOL; }
constexpr int32_t hr_param_type(int64_t *) { return HR_PARAM_INT; }
constexpr int32_t hr_param_type(double *) { return HR_PARAM_REAL; }
constexpr int32_t hr_param_type(const char **) { return HR_PARAM_TEXT; }
constexpr int32_t hr_param_type(hr_choice *) { return HR_PARAM_CHOICE; }
constexpr int32_t hr_param_type(hr_ints *) { return HR_PARAM_INTS; }
constexpr int32_t hr_param_type(hr_reals *) { return HR_PARAM_REALS; }
constexpr int32_t hr_param_type(hr_texts *) { return HR_PARAM_TEXTS; }
constexpr int32_t hr_param_type(const hr_node **) { return HR_PARAM_NODE; }
#define HR_PARAM_TYPE_(owner, member) hr_param_type(static_cast<decltype(owner::member) *>(nullptr))
#else
#define HR_PARAM_TYPE_(owner, member) _Generic(((owner *)0)->member,                               \
    bool: HR_PARAM_BOOL, int64_t: HR_PARAM_INT, double: HR_PARAM_REAL,                             \
    const char *: HR_PARAM_TEXT, hr_choice: HR_PARAM_CHOICE, hr_ints: HR_PARAM_INTS,               \
    hr_reals: HR_PARAM_REALS, hr_texts: HR_PARAM_TEXTS, const hr_node *: HR_PARAM_NODE)
#endif

/* HR_PARAM(struct, member, default, help, further members of hr_param...). The member gives the
 * parameter its name and its type: use int64_t and double for numbers. With `.min` alone there is
 * no maximum. With a positive `.max` alone, the minimum is 0. */
#define HR_PARAM(owner, member, ...) HR_PARAM_NAMED(#member, owner, member, __VA_ARGS__)
#define HR_PARAM_NAMED(word, owner, member, yaml, ...)                                             \
    {.name = (word), .offset = offsetof(owner, member), .type = HR_PARAM_TYPE_(owner, member),     \
     .fallback = (yaml), .help = __VA_ARGS__, .initializers = #__VA_ARGS__}

/* A member that is a struct, given as a map. `yaml` overrides the defaults of `table`. */
#define HR_PARAM_GROUP(owner, member, table, yaml, about)                                          \
    {.name = #member, .offset = offsetof(owner, member), .type = HR_PARAM_STRUCT,                  \
     .fallback = (yaml), .help = (about), .members = HR_PARAMS(table)}

/* The same, but its parameters are flattened into the owner's. */
#define HR_PARAM_INCLUDE(owner, member, table, yaml)                                               \
    {.offset = offsetof(owner, member), .type = HR_PARAM_STRUCT, .fallback = (yaml),               \
     .members = HR_PARAMS(table)}
/* clang-format on */

/* A named value: what a pipeline gives to a stage, or a command reports. An unset value leaves the
 * parameter at its default. Arrays of these end with HR_ARGS_END. */
typedef struct hr_arg {
    const char *name;
    int32_t type;
    union {
        int64_t integer;
        double real;
        const char *text;
        hr_ints ints;
        hr_reals reals;
        hr_texts texts;
        const hr_node *node;
        struct {
            const void *values;
            hr_params members;
        } group;
    } as;
} hr_arg;

#define HR_ARG_MAKER_(function, c_type, param_type, member)                                        \
    static inline hr_arg function(const char *name, c_type value)                                  \
    {                                                                                              \
        hr_arg arg = {name, param_type, {0}};                                                      \
        arg.as.member = value;                                                                     \
        return arg;                                                                                \
    }
HR_ARG_MAKER_(hr_arg_bool, bool, HR_PARAM_BOOL, integer)
HR_ARG_MAKER_(hr_arg_int, int64_t, HR_PARAM_INT, integer)
HR_ARG_MAKER_(hr_arg_real, double, HR_PARAM_REAL, real)
HR_ARG_MAKER_(hr_arg_text, const char *, HR_PARAM_TEXT, text)
HR_ARG_MAKER_(hr_arg_ints, hr_ints, HR_PARAM_INTS, ints)
HR_ARG_MAKER_(hr_arg_reals, hr_reals, HR_PARAM_REALS, reals)
HR_ARG_MAKER_(hr_arg_texts, hr_texts, HR_PARAM_TEXTS, texts)
HR_ARG_MAKER_(hr_arg_node, const hr_node *, HR_PARAM_NODE, node)

/* Passes a filled struct: as a map called `name` or, if that is NULL, member by member. */
static inline hr_arg hr_arg_group(const char *name, const void *values, hr_params members)
{
    hr_arg arg = {name, HR_PARAM_STRUCT, {0}};
    arg.as.group.values = values;
    arg.as.group.members = members;
    return arg;
}

/* clang-format off */
#define HR_ARGS_END {NULL, 0, {0}}

#ifndef __cplusplus
#define HR_ARG(name, value) _Generic((value),                                                      \
    bool: hr_arg_bool, int: hr_arg_int, int64_t: hr_arg_int, double: hr_arg_real,                  \
    char *: hr_arg_text, const char *: hr_arg_text, hr_ints: hr_arg_ints, hr_reals: hr_arg_reals,  \
    hr_texts: hr_arg_texts, const hr_node *: hr_arg_node)(name, value)
#define HR_ARG_GROUP(name, values, table) hr_arg_group(name, values, (hr_params)HR_PARAMS(table))

/* List literals: HR_ARG("size", HR_INTS(height, width)). */
#define HR_LIST_(list, item, ...)                                                                  \
    ((list){(item[]){__VA_ARGS__}, sizeof((item[]){__VA_ARGS__}) / sizeof(item)})
#define HR_INTS(...) HR_LIST_(hr_ints, int64_t, __VA_ARGS__)
#define HR_REALS(...) HR_LIST_(hr_reals, double, __VA_ARGS__)
#define HR_TEXTS(...) HR_LIST_(hr_texts, const char *, __VA_ARGS__)
#endif
/* clang-format on */

#endif
