/* Converts the split grammar, as in "train[:80%]+test", to segments of shards. */
#include "tfds.h"

#include <ctype.h>

#define DEFAULT_TEMPLATE "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"

typedef struct {
    hr_recipe *recipe;
    const char *directory, *format;
    const json_t *info, *splits;
    int64_t selected_count;
} split_parser;

typedef struct {
    const json_t *json, *lengths;
    const char *name;
    int64_t shard_count, record_count;
} split;

static hr_status read_split(const json_t *json, split *s, hr_error *err)
{
    *s = (split){json, get_member(json, "shard_lengths"), get_string_member(json, "name", "")};
    s->shard_count = (int64_t)json_array_size(s->lengths);
    for (size_t i = 0; i < (size_t)s->shard_count; i++) {
        int64_t length = parse_count(json_array_get(s->lengths, i));
        if (length < 0 || length > (INT64_C(1) << 53) - s->record_count)
            return hr_fail(err, HR_ERR_CONFIG,
                           "dataset_info.json: split %s: shard %zu has no valid length", s->name,
                           i);
        s->record_count += length;
    }
    if (s->shard_count == 0 && parse_count(get_member(json, "num_shards")) > 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "dataset_info.json: split %s has no shardLengths; read its files with the "
                       "pipeline tfrecord",
                       s->name);
    return HR_OK;
}

static const json_t *find_split(const split_parser *parser, const char *name, size_t length)
{
    for (size_t i = 0; i < json_array_size(parser->splits); i++) {
        const char *candidate = get_string_member(json_array_get(parser->splits, i), "name", "");
        if (strlen(candidate) == length && strncmp(candidate, name, length) == 0)
            return json_array_get(parser->splits, i);
    }
    return nullptr;
}

static hr_status fail_listing_splits(const split_parser *parser, hr_error *err)
{
    hr_error_append(err, "; %s has%s", parser->directory,
                    json_array_size(parser->splits) ? "" : " none");
    for (size_t i = 0; i < json_array_size(parser->splits); i++)
        hr_error_append(err, "%s %s", i ? "," : "",
                        get_string_member(json_array_get(parser->splits, i), "name", ""));
    return HR_ERR_CONFIG;
}

/* ---- Shards ---- */

static hr_status format_shard_path(const split_parser *parser, const split *s, int64_t shard,
                                   const char **path, hr_error *err)
{
    char index[24], count[24], index_of_count[56];
    int digits = snprintf(count, sizeof count, "%05" PRId64, s->shard_count);
    snprintf(index, sizeof index, "%0*" PRId64, HR_MIN(digits, 19), shard);
    snprintf(index_of_count, sizeof index_of_count, "%s-of-%s", index, count);
    const char *const variables[][2] = {{"{DATASET}", get_string_member(parser->info, "name", "")},
                                        {"{SPLIT}", s->name},
                                        {"{FILEFORMAT}", parser->format},
                                        {"{SHARD_X_OF_Y}", index_of_count},
                                        {"{SHARD_INDEX}", index},
                                        {"{NUM_SHARDS}", count}};

    char name[1024];
    size_t length_used = 0;
    const char *template = get_string_member(s->json, "filepath_template", DEFAULT_TEMPLATE);
    for (const char *cursor = template; *cursor && length_used < sizeof name;) {
        size_t variable = 0, literal_length = strcspn(cursor, "{");
        while (!literal_length && variable < HR_COUNT(variables) &&
               strncmp(cursor, variables[variable][0], strlen(variables[variable][0])) != 0)
            variable++;
        if (variable == HR_COUNT(variables))
            return hr_fail(err, HR_ERR_CONFIG,
                           "dataset_info.json: the file template %s has an unknown variable",
                           template);
        length_used += (size_t)snprintf(name + length_used, sizeof name - length_used, "%.*s%s",
                                        (int)literal_length, cursor,
                                        literal_length ? "" : variables[variable][1]);
        cursor += literal_length ? literal_length : strlen(variables[variable][0]);
    }
    if (length_used >= sizeof name)
        return hr_fail(err, HR_ERR_CONFIG, "dataset_info.json: the shards' names are too long");
    HR_NEED(*path = parser->recipe->format(parser->recipe, "%s/%s", parser->directory, name), err);
    return HR_OK;
}

static hr_status add_range(split_parser *parser, const split *s, int64_t from, int64_t to,
                           hr_error *err)
{
    for (int64_t shard = 0, start = 0; shard < s->shard_count && start < to; shard++) {
        hr_segment segment = {.records = parse_count(json_array_get(s->lengths, (size_t)shard))};
        segment.skip = HR_MAX(from - start, 0);
        segment.take = HR_MIN(to - start, segment.records) - segment.skip;
        start += segment.records;
        if (segment.take <= 0)
            continue;
        HR_PASS(format_shard_path(parser, s, shard, &segment.uri, err));
        parser->recipe->segment(parser->recipe, &segment);
        parser->selected_count += segment.take;
    }
    return HR_OK;
}

/* ---- Slices ---- */

typedef struct {
    bool is_present;
    double number;
    enum { UNIT_NONE, UNIT_PERCENT, UNIT_SHARD } unit;
} slice_bound;

/* Parses a bound if `text` starts with one, and advances `text` past it. */
static slice_bound read_bound(const char **text)
{
    const char *cursor = *text + strspn(*text, " ");
    double sign = *cursor == '-' ? -1 : 1, digits = 0, divisor = 1;
    cursor += *cursor == '-' || *cursor == '+';
    if (!isdigit((unsigned char)cursor[*cursor == '.']))
        return (slice_bound){};
    for (; isdigit((unsigned char)*cursor) || *cursor == '_'; cursor++)
        digits = *cursor == '_' ? digits : digits * 10 + (*cursor - '0');
    if (*cursor == '.')
        for (cursor++; isdigit((unsigned char)*cursor); cursor++) {
            digits = digits * 10 + (*cursor - '0');
            divisor *= 10;
        }
    slice_bound b = {true, sign * digits / divisor,
                     *cursor == '%'                     ? UNIT_PERCENT
                     : strncmp(cursor, "shard", 5) == 0 ? UNIT_SHARD
                                                        : UNIT_NONE};
    cursor += b.unit == UNIT_SHARD ? 5 : b.unit == UNIT_PERCENT;
    *text = cursor + strspn(cursor, " ");
    return b;
}

/* As in a Python slice, `shard` is clamped to the valid range. */
static int64_t count_records_before(const split *s, double shard)
{
    int64_t records = 0;
    if (shard < 0)
        shard += (double)s->shard_count;
    for (int64_t i = 0; i < s->shard_count && (double)i < shard; i++)
        records += parse_count(json_array_get(s->lengths, (size_t)i));
    return records;
}

static hr_status resolve_bound(slice_bound b, const split *s, int64_t *position, hr_error *err)
{
    bool is_percent = b.unit == UNIT_PERCENT;
    if (!is_percent && b.number != trunc(b.number))
        return hr_fail(err, HR_ERR_CONFIG, "only a percent may have a fraction");
    if (b.unit == UNIT_SHARD) {
        *position = count_records_before(s, b.number);
        return HR_OK;
    }
    int64_t limit = is_percent ? 100 : s->record_count;
    if (!(fabs(b.number) <= (double)limit))
        return hr_fail(err, HR_ERR_CONFIG, "%.15g is beyond the %" PRId64 " %s of %s", b.number,
                       limit, is_percent ? "percent" : "examples", s->name);
    *position =
        (int64_t)(is_percent ? nearbyint(b.number * (double)s->record_count / 100) : b.number);
    if (*position < 0)
        *position += s->record_count;
    return HR_OK;
}

static hr_status fail_grammar(hr_error *err)
{
    return hr_fail(err, HR_ERR_CONFIG,
                   "is not of a form such as train, train[:80%%], train[100:200], train[3shard] or "
                   "train+test");
}

static hr_status read_slice(const char **text, const split *s, int64_t *from, int64_t *to,
                            hr_error *err)
{
    slice_bound low = read_bound(text), high = {true, low.number + 1, UNIT_SHARD};
    if (**text == ':') {
        ++*text;
        high = read_bound(text);
    } else if (low.unit != UNIT_SHARD) {
        return fail_grammar(err);
    }
    if (**text != ']' || (!low.is_present && !high.is_present))
        return fail_grammar(err);
    ++*text;
    low.unit = high.unit = low.unit ? low.unit : high.unit;
    if (low.is_present)
        HR_PASS(resolve_bound(low, s, from, err));
    if (high.is_present && (high.unit != UNIT_SHARD || high.number != 0))
        HR_PASS(resolve_bound(high, s, to, err));
    return HR_OK;
}

static hr_status add_term(split_parser *parser, const char **text, hr_error *err)
{
    split s;
    const char *name = *text;
    size_t length = strcspn(name, "[+ ");
    *text += length;
    if (length == 0)
        return fail_grammar(err);
    if (length == 3 && strncmp(name, "all", 3) == 0) {
        for (size_t i = 0; i < json_array_size(parser->splits); i++) {
            HR_PASS(read_split(json_array_get(parser->splits, i), &s, err));
            HR_PASS(add_range(parser, &s, 0, s.record_count, err));
        }
        return **text == '[' ? hr_fail(err, HR_ERR_CONFIG, "`all` cannot be sliced") : HR_OK;
    }
    const json_t *json = find_split(parser, name, length);
    if (!json) {
        hr_error_set(err, "there is no split \"%.*s\"", (int)length, name);
        return fail_listing_splits(parser, err);
    }
    HR_PASS(read_split(json, &s, err));
    int64_t from = 0, to = s.record_count;
    if (**text == '[') {
        ++*text;
        HR_PASS(read_slice(text, &s, &from, &to, err));
    }
    return add_range(parser, &s, from, to, err);
}

static hr_status add_spec(split_parser *parser, const char *spec, hr_error *err)
{
    parser->selected_count = 0;
    do {
        spec += strspn(spec, " ");
        HR_PASS(add_term(parser, &spec, err));
        spec += strspn(spec, " ");
    } while (*spec++ == '+');
    if (spec[-1])
        return fail_grammar(err);
    return parser->selected_count ? HR_OK : hr_fail(err, HR_ERR_CONFIG, "holds no example");
}

static hr_status select_default_split(const split_parser *parser, hr_texts *specs, hr_error *err)
{
    static const char *const names[] = {"train", "validation", "val", "valid",
                                        "dev",   "eval",       "test"};
    bool training = parser->recipe->training;
    for (size_t i = !training; i < (training ? 1 : HR_COUNT(names)); i++)
        if (find_split(parser, names[i], strlen(names[i]))) {
            *specs = (hr_texts){&names[i], 1};
            return HR_OK;
        }
    hr_error_set(err, "no split has a conventional name for %s, so set `split`",
                 training ? "training" : "evaluation");
    return fail_listing_splits(parser, err);
}

static bool has_alternative_format(const json_t *info, const char *format)
{
    const json_t *formats = get_member(info, "alternative_file_formats");
    for (size_t i = 0; i < json_array_size(formats); i++) {
        const char *alternative = json_string_value(json_array_get(formats, i));
        if (alternative && strcmp(alternative, format) == 0)
            return true;
    }
    return false;
}

hr_status tfds_add_splits(hr_recipe *recipe, const char *directory, const json_t *info,
                          hr_texts specs, hr_error *err)
{
    const char *format = get_string_member(info, "file_format", "tfrecord");
    if (has_alternative_format(info, "tfrecord"))
        format = "tfrecord";
    else if (strcmp(format, "tfrecord") != 0 && has_alternative_format(info, "array_record"))
        format = "array_record";
    if (strcmp(format, "tfrecord") != 0 && strcmp(format, "array_record") != 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "%s: is stored as %s, but only tfrecord and array_record are read; prepare "
                       "it again with one of those as file_format",
                       directory, format);
    split_parser parser = {recipe, directory, format, info, get_member(info, "splits")};
    if (specs.count == 0)
        HR_PASS(select_default_split(&parser, &specs, err));
    for (size_t i = 0; i < specs.count; i++)
        HR_TRY(add_spec(&parser, specs.items[i], err), err, "split %s", specs.items[i]);
    return HR_OK;
}
