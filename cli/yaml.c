#include "yaml.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t LINE_WIDTH = 100;

/* Returns whether every YAML parser reads `text` without quotes as the same string. */
static bool is_safe_unquoted(const char *text)
{
    static const char *const reserved[] = {"true", "false", "null", "yes", "no", "on", "off"};
    for (size_t i = 0; i < sizeof reserved / sizeof *reserved; i++)
        if (strcasecmp(text, reserved[i]) == 0)
            return false;
    if (!isalpha((unsigned char)*text) && *text != '/' && *text != '_')
        return false;
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && !strchr("/_-.@ ", *text))
            return false;
    return text[-1] != ' ';
}

static void print_key(FILE *out, const char *key, bool is_json)
{
    json_t *text = json_string(key);
    (is_json ? json_print : yaml_print_inline)(out, text);
    json_decref(text);
    fputc(':', out);
}

/* Prints the minimum number of digits that round-trips. */
static void print_real(FILE *out, double value)
{
    char text[32];
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, nullptr) == value)
            break;
    }
    /* Without a point, YAML 1.1 takes 1e-05 for text, and JSON readers 1 for an integer. */
    int mantissa_length = (int)strcspn(text, "e");
    fprintf(out, "%.*s%s%s", mantissa_length, text, strchr(text, '.') ? "" : ".0",
            text + mantissa_length);
}

static void print_inline(FILE *out, json_t *value, bool is_json)
{
    size_t i = 0;
    const char *key;
    json_t *item;
    if (json_is_object(value)) {
        fputc('{', out);
        json_object_foreach (value, key, item) {
            fputs(i++ ? ", " : "", out);
            print_key(out, key, is_json);
            fputc(' ', out);
            print_inline(out, item, is_json);
        }
        fputc('}', out);
    } else if (json_is_array(value)) {
        fputc('[', out);
        json_array_foreach (value, i, item) {
            fputs(i ? ", " : "", out);
            print_inline(out, item, is_json);
        }
        fputc(']', out);
    } else if (json_is_real(value)) {
        print_real(out, json_real_value(value));
    } else if (!is_json && json_is_string(value) &&
               strlen(json_string_value(value)) == json_string_length(value) &&
               is_safe_unquoted(json_string_value(value))) {
        fputs(json_string_value(value), out);
    } else {
        json_dumpf(value, out, JSON_ENCODE_ANY);
    }
}

void yaml_print_inline(FILE *out, json_t *value)
{
    print_inline(out, value, false);
}

void json_print(FILE *out, json_t *value)
{
    print_inline(out, value, true);
}

static bool fits_on_line(json_t *value, size_t used)
{
    char line[LINE_WIDTH + 1];
    FILE *stream = fmemopen(line, sizeof line, "w");
    if (!stream)
        return false;
    yaml_print_inline(stream, value);
    bool is_within_width =
        fflush(stream) == 0 && !ferror(stream) && used + (size_t)ftell(stream) <= LINE_WIDTH;
    fclose(stream);
    return is_within_width;
}

static bool contains_maps(json_t *value)
{
    return json_is_object(json_array_get(value, 0)) ||
           json_is_object(json_object_iter_value(json_object_iter(value)));
}

static void print_members(FILE *out, json_t *object, int first_indent, int indent);

/* Writes what follows "key:", where the key is indented by `indent` and ends at `column`. */
static void print_block(FILE *out, json_t *value, int indent, size_t column)
{
    bool is_multiline = contains_maps(value) || !fits_on_line(value, column + 1);
    if (is_multiline && json_object_size(value) > 0) {
        fputc('\n', out);
        yaml_print(out, value, indent + 2);
    } else if (is_multiline && json_array_size(value) > 0 &&
               !json_is_number(json_array_get(value, 0))) {
        fputc('\n', out);
        size_t i;
        json_t *item;
        json_array_foreach (value, i, item) {
            fprintf(out, "%*s- ", indent + 2, "");
            if (json_object_size(item) == 1 ||
                (json_object_size(item) && !fits_on_line(item, indent + 4))) {
                print_members(out, item, 0, indent + 4);
            } else {
                yaml_print_inline(out, item);
                fputc('\n', out);
            }
        }
    } else {
        fputc(' ', out);
        yaml_print_inline(out, value);
        fputc('\n', out);
    }
}

static void print_member(FILE *out, const char *key, json_t *value, int pad, int indent)
{
    fprintf(out, "%*s", pad, "");
    print_key(out, key, false);
    print_block(out, value, indent, (size_t)indent + strlen(key) + 1);
}

static void print_members(FILE *out, json_t *object, int first_indent, int indent)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        print_member(out, key, value, first_indent, indent);
        first_indent = indent;
    }
}

void yaml_print(FILE *out, json_t *object, int indent)
{
    print_members(out, object, indent, indent);
}

void yaml_print_member(FILE *out, json_t *object, const char *key, int indent)
{
    json_t *value = json_object_get(object, key);
    if (value)
        print_member(out, key, value, indent, indent);
}
