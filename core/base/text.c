#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

constexpr int MAX_NAME_LENGTH = 128;

/* Edits from one name to another, ignoring case; swapping two neighbours is one edit. */
static size_t compute_edit_distance(const char *a, const char *b)
{
    size_t rows[3][MAX_NAME_LENGTH + 1];
    size_t a_length = strnlen(a, MAX_NAME_LENGTH), b_length = strnlen(b, MAX_NAME_LENGTH), last = 0;
    for (size_t i = 0; i <= a_length; i++) {
        size_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        last = row[0] = i;
        for (size_t j = 1; j <= b_length; j++) {
            last++;
            if (i > 0) {
                bool differ = tolower((uint8_t)a[i - 1]) != tolower((uint8_t)b[j - 1]);
                last = HR_MIN(last, HR_MIN(above[j] + 1, above[j - 1] + differ));
            }
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                last = HR_MIN(last, two_above[j - 2] + 1);
            row[j] = last;
        }
    }
    return last;
}

void suggestion_add_candidate(suggestion *s, const char *valid)
{
    size_t distance = compute_edit_distance(s->typed, valid);
    bool is_near = distance <= 1 + strlen(s->typed) / 4 && distance < strlen(valid);
    bool is_contained = strlen(s->typed) > 2 && strstr(valid, s->typed);
    if ((is_near || is_contained) && (!s->nearest || distance < s->distance)) {
        s->nearest = valid;
        s->distance = distance;
    }
    hr_error_append(&s->all, "%s%s", s->all.message[0] ? ", " : "", valid);
}

void suggestion_append(const suggestion *s, hr_error *err)
{
    const int max_length = 400;
    if (s->nearest)
        hr_error_append(err, "; did you mean \"%s\"?", s->nearest);
    else if (s->all.message[0])
        hr_error_append(err, "; there are: %.*s%s", max_length, s->all.message,
                        strlen(s->all.message) > (size_t)max_length ? " ..." : "");
}

const char *hr_nearest(const char *typed, const char *const *names, size_t count)
{
    suggestion s = {.typed = typed};
    for (size_t i = 0; i < count; i++)
        suggestion_add_candidate(&s, names[i]);
    return s.nearest;
}

/* glibc hands out its built-in object for this locale, so there is nothing to fail or to free. */
static locale_t get_c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static bool strip_number(const char *text, char digits_only[MAX_NAME_LENGTH])
{
    size_t length = 0;
    for (const char *next = text; *next; next++) {
        bool separator = *next == '_' && next > text && isdigit((uint8_t)next[-1]);
        bool yaml_dot = *next == '.' && strcasecmp(next, ".inf") == 0;
        if (length == MAX_NAME_LENGTH - 1)
            return false;
        if (!separator && !yaml_dot)
            digits_only[length++] = *next;
    }
    digits_only[length] = 0;
    return length > 0;
}

bool text_to_float64(const char *text, double *value)
{
    char digits_only[MAX_NAME_LENGTH], *end;
    if (!strip_number(strcasecmp(text, ".nan") == 0 ? "nan" : text, digits_only))
        return false;
    *value = strtod_l(digits_only, &end, get_c_locale());
    return *end == 0;
}

bool text_to_int(const char *text, int64_t *value)
{
    char digits_only[MAX_NAME_LENGTH], *end;
    if (!strip_number(text, digits_only))
        return false;
    errno = 0;
    *value = strtoll(digits_only, &end, 10);
    if (*end == 0)
        return errno == 0;
    double number;
    if (!text_to_float64(text, &number) || number != trunc(number) || fabs(number) > 0x1p53)
        return false;
    *value = (int64_t)number;
    return true;
}

bool text_to_bool(const char *text, bool *value)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < HR_COUNT(words); i++)
        if (strcasecmp(text, words[i]) == 0) {
            *value = i % 2;
            return true;
        }
    return false;
}

float64_text float64_to_text(double value)
{
    float64_text out;
    locale_t previous_locale = uselocale(get_c_locale());
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, value);
        if (strtod(out.text, nullptr) == value)
            break;
    }
    uselocale(previous_locale);
    return out;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), tail = strlen(suffix);
    return length >= tail && strcasecmp(text + length - tail, suffix) == 0;
}

int text_compare(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

json_t *json_text(const char *text)
{
    if (!text)
        return json_null();
    json_t *json = json_string(text);
    char *escaped = json ? nullptr : malloc(4 * strlen(text) + 1), *next = escaped;
    if (escaped) {
        for (*next = 0; *text; text++)
            next += snprintf(next, 5, (uint8_t)*text < 0x80 ? "%c" : "\\x%02x", (uint8_t)*text);
        json = json_string(escaped);
    }
    free(escaped);
    return json;
}

json_t *json_with(json_t *object, const char *key, json_t *value)
{
    json_t *safe_key = json_text(key);
    if (json_object_set_new(object, json_string_value(safe_key), value) != 0) {
        json_decref(object);
        object = nullptr;
    }
    json_decref(safe_key);
    return object;
}

json_t *json_append(json_t *array, json_t *value)
{
    if (json_array_append_new(array, value) == 0)
        return array;
    json_decref(array);
    return nullptr;
}

hr_status json_serialize(json_t *json, char **text, hr_error *err)
{
    *text = json ? json_dumps(json, 0) : nullptr;
    json_decref(json);
    HR_NEED(*text, err);
    return HR_OK;
}

void hr_free(void *text)
{
    free(text);
}
