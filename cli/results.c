#include "results.h"

#include "terminal.h"
#include "yaml.h"

#include <stdlib.h>

static bool as_json;

void results_use_json(void)
{
    as_json = true;
}

hr_status result_show(json_t *result, result_printer print, hr_error *err)
{
    char *text = nullptr;
    size_t size;
    FILE *out = result ? open_memstream(&text, &size) : nullptr;
    if (out && as_json) {
        json_object_del(result, "text");
        json_print(out, result);
        fputc('\n', out);
    } else if (out && print) {
        print(out, result);
    } else if (out && json_object_get(result, "text")) {
        fprintf(out, "%s\n", get_string(result, "text"));
    } else if (out) {
        yaml_print(out, result, 0);
    }
    json_decref(result);

    bool is_complete = out && fclose(out) == 0 && text;
    if (is_complete) {
        terminal_erase_bar();
        terminal_write(stdout, text);
    }
    free(text);
    HR_NEED(is_complete, err);
    return HR_OK;
}

json_t *result_parse(char *json)
{
    json_t *result = json_loads(json, JSON_ALLOW_NUL, nullptr);
    hr_free(json);
    return result;
}

const char *get_string(json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double get_number(json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
