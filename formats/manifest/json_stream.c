#include "json_stream.h"

#include <headrace/text.h>

#include <limits.h>

typedef struct {
    hr_call *call;
    const char *start, *cursor, *end;
    const json_array_handler *handlers;
    void *state;
} json_stream;

/* The replacement has the token's length, so that byte offsets in messages stay correct. */
static void replace_non_finite_numbers(char *text)
{
    static const char *const tokens[] = {"NaN", "Infinity", "-Infinity"};
    for (bool in_string = false; *(text += strcspn(text, in_string ? "\"\\" : "\"NI-")); text++) {
        if (*text == '"')
            in_string = !in_string;
        else if (in_string)
            text += text[1] != 0; /* the escaped character */
        else
            for (size_t i = 0; i < HR_COUNT(tokens); i++)
                if (strncmp(text, tokens[i], strlen(tokens[i])) == 0) {
                    memset(text, ' ', strlen(tokens[i]));
                    text[0] = '{';
                    text[1] = '}';
                }
    }
}

static void skip_whitespace(json_stream *stream)
{
    stream->cursor += strspn(stream->cursor, " \t\r\n");
}

static bool accept_token(json_stream *stream, const char *token)
{
    skip_whitespace(stream);
    bool found = strncmp(stream->cursor, token, strlen(token)) == 0;
    stream->cursor += found ? strlen(token) : 0;
    return found;
}

static hr_status fail_syntax(const json_stream *stream, const char *cause, hr_error *err)
{
    int64_t line = 1;
    for (const char *character = stream->start; character < stream->cursor; character++)
        line += *character == '\n';
    return hr_fail(err, HR_ERR_DATA, "line %" PRId64 " (byte %td): %s", line,
                   stream->cursor - stream->start, cause);
}

static hr_status fail_unexpected_token(const json_stream *stream, const char *cause, hr_error *err)
{
    return fail_syntax(stream, stream->cursor < stream->end ? cause : "the file is truncated", err);
}

static hr_status parse_value(json_stream *stream, json_t **json, hr_error *err)
{
    json_error_t result;
    *json = json_loadb(stream->cursor, HR_MIN((size_t)(stream->end - stream->cursor), INT_MAX),
                       JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, &result);
    stream->cursor += result.position;
    if (*json)
        return HR_OK;
    bool is_truncated = json_error_code(&result) == json_error_premature_end_of_input;
    return fail_syntax(stream, is_truncated ? "the file is truncated" : result.text, err);
}

static hr_status parse_array(json_stream *stream, const json_array_handler *handler, hr_error *err)
{
    if (accept_token(stream, "null"))
        return HR_OK;
    if (!accept_token(stream, "["))
        return fail_unexpected_token(stream, "expected an array", err);
    for (size_t i = 0; !accept_token(stream, "]"); i++) {
        if (i > 0 && !accept_token(stream, ","))
            return fail_unexpected_token(stream, "expected , or ]", err);
        json_t *element;
        HR_PASS(parse_value(stream, &element, err));
        hr_status status = handler->handle_element(stream->state, i, element, err);
        json_decref(element);
        HR_TRY(status, err, "%s[%zu]", handler->key, i);
        if (stream->call && i % 1024 == 1023)
            HR_PASS(stream->call->progress(stream->call, "reading", stream->cursor - stream->start,
                                           stream->end - stream->start, err));
    }
    return HR_OK;
}

static hr_status parse_member(json_stream *stream, hr_error *err)
{
    json_t *json;
    HR_PASS(parse_value(stream, &json, err));
    const json_array_handler *handler = stream->handlers;
    bool is_key =
        json_is_string(json) && strlen(json_string_value(json)) == json_string_length(json);
    while (is_key && handler->key && strcmp(json_string_value(json), handler->key) != 0)
        handler++;
    json_decref(json);
    if (!is_key || !accept_token(stream, ":"))
        return fail_unexpected_token(stream, "expected a key and a colon", err);
    if (handler->key)
        return parse_array(stream, handler, err);
    HR_PASS(parse_value(stream, &json, err));
    json_decref(json);
    return HR_OK;
}

hr_status parse_json_arrays(hr_call *call, char *text, const json_array_handler *handlers,
                            void *state, hr_error *err)
{
    replace_non_finite_numbers(text);
    json_stream stream = {call, text, text, text + strlen(text), handlers, state};
    if (!accept_token(&stream, "{"))
        return hr_fail(err, HR_ERR_DATA, "is not a JSON object with the array \"%s\"",
                       handlers->key);
    for (bool is_first = true; !accept_token(&stream, "}"); is_first = false) {
        if (!is_first && !accept_token(&stream, ","))
            return fail_unexpected_token(&stream, "expected , or }", err);
        HR_PASS(parse_member(&stream, err));
    }
    skip_whitespace(&stream);
    return stream.cursor == stream.end ? HR_OK
                                       : fail_syntax(&stream, "text follows the object", err);
}

double parse_json_number(const json_t *json)
{
    double number = json_is_number(json) ? json_number_value(json) : NAN;
    if (json_is_string(json)) {
        char *end;
        number = hr_strtod(json_string_value(json), &end);
        if (end == json_string_value(json) || end[strspn(end, " ")])
            return NAN;
    }
    return fabs(number) < 0x1p53 ? number : NAN;
}
