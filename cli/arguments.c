#include "arguments.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

/* The settings that a command accepts even if it runs no pipeline. */
static const char *const general_settings[] = {"threads", "plugins", "index", "max_record_size",
                                               "limits"};

/* All arguments are collected first, so that flags override the config file in any order. The
 * strings are unmodified, and need not be UTF-8. */
typedef struct parser {
    char **next;
    json_t *catalog, *command;
    json_t *flags;        /* each gains "values", the list of its arguments */
    json_t *assignments;  /* each name=value for the pipeline */
    const char *pipeline; /* its name, or a config file */
} parser;

static bool path_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

static bool is_flag(const char *word)
{
    return word[0] == '-' && (word[1] == '-' || isalpha((unsigned char)word[1]));
}

/* A path that exists, such as part=3/train-0, is never an assignment. */
static bool is_assignment(const char *word)
{
    const char *end = word;
    while (isalnum((unsigned char)*end) || *end == '_' || *end == '-' || *end == '.')
        end++;
    return end > word && *end == '=' && !path_exists(word);
}

static bool is_config_name(const char *word)
{
    const char *dot = strrchr(word, '.');
    return dot && (strcasecmp(dot, ".yaml") == 0 || strcasecmp(dot, ".yml") == 0 ||
                   strcasecmp(dot, ".json") == 0);
}

static bool is_pipeline_name(const parser *p, const char *word)
{
    return catalog_find(json_object_get(p->catalog, "pipelines"), word) != nullptr;
}

static bool expects_pipeline(const parser *p)
{
    return get_bool(p->command, "takes_pipeline") && !p->pipeline;
}

static bool is_pipeline_argument(const parser *p, const char *word)
{
    return expects_pipeline(p) && (is_pipeline_name(p, word) || is_config_name(word));
}

static hr_status add_value(json_t *flag, const char *value, hr_error *err)
{
    HR_NEED(json_array_append_new(json_object_get(flag, "values"), json_string_nocheck(value)) == 0,
            err);
    return HR_OK;
}

typedef struct flag_name {
    char text[80];
} flag_name;

/* Returns `prefix` and the part of `word` before any "=", with dashes for underscores. */
static flag_name format_flag(const char *prefix, const char *word)
{
    flag_name name;
    snprintf(name.text, sizeof name.text, "%s%.*s", prefix, (int)strcspn(word, "="), word);
    for (char *c = name.text; (c = strchr(c, '_'));)
        *c = '-';
    return name;
}

static bool add_flag(json_t *flags, json_t *param, bool setting)
{
    flag_name name = format_flag("--", get_string(param, "name"));
    if (catalog_find(flags, name.text))
        return true;
    json_t *flag = json_pack("{ss ss sb s[]}", "name", name.text, "key", get_string(param, "name"),
                             "setting", setting, "values");
    bool filled = json_object_update_missing(flag, param) == 0;
    return json_array_append_new(flags, flag) == 0 && filled;
}

json_t *arguments_list_flags(json_t *catalog, json_t *command)
{
    json_t *flags = json_array(), *param;
    size_t i;
    bool complete = true;
    json_array_foreach (json_object_get(command, "params"), i, param)
        complete &= add_flag(flags, param, false);
    json_array_foreach (json_object_get(catalog, "settings"), i, param) {
        bool is_accepted = get_bool(command, "takes_pipeline");
        for (size_t k = 0; k < HR_COUNT(general_settings); k++)
            is_accepted |= strcmp(get_string(param, "name"), general_settings[k]) == 0;
        complete &= !is_accepted || add_flag(flags, param, true);
    }
    if (complete)
        return flags;
    json_decref(flags);
    return nullptr;
}

static hr_status fail_unknown_flag(const parser *p, const char *name, hr_error *err)
{
    hr_error_set(err, "%s has no flag %s", get_string(p->command, "name"), name);
    json_t *known = json_pack("[{ss} {ss}]", "name", "--json", "name", "--help");
    json_array_extend(known, p->flags);
    if (!catalog_suggest(known, name, err) && get_bool(p->command, "takes_pipeline"))
        hr_error_append(err, "; a pipeline's parameter is given as name=value");
    json_decref(known);
    return HR_ERR_CONFIG;
}

static hr_status parse_flag(parser *p, const char *word, hr_error *err)
{
    flag_name name = format_flag("", word);
    const char *value = strchr(word, '=') ? strchr(word, '=') + 1 : nullptr;
    json_t *flag = catalog_find(p->flags, strcmp(name.text, "-o") == 0 ? "--out" : name.text);
    if (!flag && !value && strncmp(name.text, "--no-", 5) == 0) {
        flag = catalog_find(p->flags, format_flag("--", name.text + 5).text);
        if (param_has_type(flag, "bool"))
            return add_value(flag, "false", err);
        flag = nullptr;
    }
    if (!flag)
        return fail_unknown_flag(p, name.text, err);

    if (!value && param_has_type(flag, "bool")) {
        bool has_explicit_value =
            *p->next && (!strcasecmp(*p->next, "true") || !strcasecmp(*p->next, "false"));
        value = has_explicit_value ? *p->next++ : "true";
    } else if (!value && *p->next && !is_flag(*p->next)) {
        value = *p->next++;
    }
    if (!value)
        return hr_fail(err, HR_ERR_CONFIG, "%s needs a value", name.text);
    HR_PASS(add_value(flag, value, err));

    /* The shell may have expanded a glob to many arguments. */
    if (strcmp(name.text, "--files") == 0)
        while (*p->next && !is_flag(*p->next) && !is_assignment(*p->next) &&
               !is_pipeline_argument(p, *p->next))
            HR_PASS(add_value(flag, *p->next++, err));
    return HR_OK;
}

/* Returns the positional parameter for the next argument. A list takes all remaining ones. */
static json_t *get_next_positional(const parser *p)
{
    size_t i;
    json_t *flag;
    json_array_foreach (p->flags, i, flag)
        if (get_bool(flag, "positional") &&
            (json_array_size(json_object_get(flag, "values")) == 0 ||
             param_has_type(flag, "texts")))
            return flag;
    return nullptr;
}

static hr_status parse_positional(parser *p, const char *word, hr_error *err)
{
    json_t *flag = get_next_positional(p);
    if (flag ? is_pipeline_argument(p, word) : expects_pipeline(p)) {
        p->pipeline = word;
        return HR_OK;
    }
    if (!flag && strstr(word, "://")) /* the message omits the URL, which may hold a secret */
        return hr_fail(err, HR_ERR_CONFIG, "unexpected URL; a URL of records goes after --files");
    if (!flag)
        return hr_fail(err, HR_ERR_CONFIG, "unexpected \"%s\"; see headrace %s --help", word,
                       get_string(p->command, "name"));
    return add_value(flag, word, err);
}

static hr_status parse_assignment(parser *p, const char *word, hr_error *err)
{
    if (get_bool(p->command, "takes_pipeline")) {
        HR_NEED(json_array_append_new(p->assignments, json_string_nocheck(word)) == 0, err);
        return HR_OK;
    }
    flag_name name = format_flag("--", word);
    json_t *flag = catalog_find(p->flags, name.text);
    if (flag)
        return add_value(flag, strchr(word, '=') + 1, err);
    /* A word with a slash is more likely a path that does not exist yet. */
    return strchr(word, '/') ? parse_positional(p, word, err)
                             : fail_unknown_flag(p, name.text, err);
}

static hr_status collect_arguments(parser *p, hr_error *err)
{
    for (bool is_literal = false; *p->next;) {
        const char *word = *p->next++;
        if (!is_literal && strcmp(word, "--") == 0)
            is_literal = true;
        else if (!is_literal && strcmp(word, "--json") == 0)
            continue;
        else if (!is_literal && is_flag(word))
            HR_PASS(parse_flag(p, word, err));
        else if (!is_literal && is_assignment(word))
            HR_PASS(parse_assignment(p, word, err));
        else
            HR_PASS(parse_positional(p, word, err));
    }
    return HR_OK;
}

static hr_status set_texts(hr_config *config, const char *key, json_t *values, hr_error *err)
{
    size_t count = json_array_size(values);
    const char **texts = calloc(count, sizeof *texts);
    HR_NEED(texts, err);
    for (size_t i = 0; i < count; i++)
        texts[i] = json_string_value(json_array_get(values, i));
    hr_status status = hr_config_set_text(config, key, texts, count, err);
    free(texts);
    return status;
}

/* A string value is taken literally, and any other is parsed as YAML. A repeated flag appends to a
 * list of strings. */
static hr_status apply_flag(json_t *flag, hr_config *config, hr_error *err)
{
    const char *key = get_string(flag, "key");
    json_t *values = json_object_get(flag, "values"), *item;
    if (param_has_type(flag, "texts") && json_array_size(values) > 0)
        return set_texts(config, key, values, err);

    size_t i;
    json_array_foreach (values, i, item) {
        const char *value = json_string_value(item);
        const bool is_slice = strcmp(key, "split") == 0 && value[0] == '['; /* not a YAML list */
        if (param_has_type(flag, "text") || param_has_type(flag, "choice") || is_slice)
            HR_PASS(hr_config_set_text(config, key, &value, 1, err));
        else
            HR_TRY(hr_config_set(config, key, value, err), err, "%s", get_string(flag, "name"));
    }
    return HR_OK;
}

static hr_status apply_assignment(const char *word, hr_config *config, hr_error *err)
{
    const char *value = strchr(word, '=') + 1;
    char key[256];
    snprintf(key, sizeof key, "params.%.*s", (int)(value - word - 1), word);
    return hr_config_set(config, key, value, err);
}

static hr_status apply_arguments(const parser *p, hr_config *config, hr_config *arguments,
                                 hr_error *err)
{
    const char *word = p->pipeline;
    if (word && !is_pipeline_name(p, word) && (strpbrk(word, "./") || path_exists(word)))
        HR_PASS(hr_config_load(config, word, err));
    else if (word)
        HR_PASS(hr_config_set_text(config, "pipeline", &word, 1, err));

    size_t i;
    json_t *item;
    json_array_foreach (p->flags, i, item)
        HR_PASS(apply_flag(item, get_bool(item, "setting") ? config : arguments, err));
    json_array_foreach (p->assignments, i, item)
        HR_PASS(apply_assignment(json_string_value(item), config, err));
    return HR_OK;
}

hr_status arguments_parse(char **args, json_t *catalog, json_t *command, hr_config *config,
                          hr_config *arguments, hr_error *err)
{
    json_auto_t *flags = arguments_list_flags(catalog, command);
    json_auto_t *assignments = json_array();
    HR_NEED(flags && assignments, err);
    parser p = {args, catalog, command, flags, assignments};
    HR_PASS(collect_arguments(&p, err));
    return apply_arguments(&p, config, arguments, err);
}

hr_status arguments_load_plugins(char **args, hr_config *config, hr_error *err)
{
    json_auto_t *flag = json_pack("{ss ss s[]}", "key", "plugins", "type", "texts", "values");
    HR_NEED(flag, err);
    for (; *args && strcmp(*args, "--") != 0; args++) {
        if (strcmp(format_flag("", *args).text, "--plugins") != 0)
            continue;
        const char *value = strchr(*args, '=') ? strchr(*args, '=') + 1 : args[1];
        if (value)
            HR_PASS(add_value(flag, value, err));
    }
    return apply_flag(flag, config, err);
}
