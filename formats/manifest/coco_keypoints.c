#include "coco_keypoints.h"

#include "json_stream.h"

#include <headrace/classes.h>

hr_status parse_keypoints(const json_t *numbers, hr_coco_object *object, hr_coco_keypoints *layout,
                          hr_worker *worker, hr_error *err)
{
    const size_t count = json_array_size(numbers);
    object->has_invalid_keypoints =
        (numbers && !json_is_array(numbers)) || count % 3 != 0 || count > 3 * HR_COCO_MAX_KEYPOINTS;
    if (count == 0 || object->has_invalid_keypoints)
        return HR_OK;
    float *keypoints = worker->alloc(worker, count * sizeof *keypoints);
    HR_NEED(keypoints, err);
    for (size_t i = 0; i < count; i++) {
        const json_t *number = json_array_get(numbers, i);
        keypoints[i] = (float)parse_json_number(number);
        /* null and NaN, which is an empty object by now, mark an unlabelled keypoint. */
        object->has_invalid_keypoints |=
            isnan(keypoints[i]) && !json_is_null(number) && !json_is_object(number);
    }
    object->keypoints = keypoints;
    object->keypoint_count = count / 3;
    layout->count = HR_MAX(layout->count, count / 3);
    return HR_OK;
}

/* Whether `other` is `name` with "right" in place of "left", in any case. */
static bool is_right_counterpart(const char *name, const char *other)
{
    const char *left = name && other ? strcasestr(name, "left") : nullptr;
    if (!left)
        return false;
    const size_t offset = (size_t)(left - name);
    return strncasecmp(name, other, offset) == 0 && strncasecmp(other + offset, "right", 5) == 0 &&
           strcasecmp(left + 4, other + offset + 5) == 0;
}

static bool are_equal_lists(hr_texts a, hr_texts b)
{
    for (size_t i = 0; i < a.count && a.count == b.count; i++)
        if (strcmp(a.items[i], b.items[i]) != 0)
            return false;
    return a.count == b.count;
}

hr_status parse_keypoint_names(const json_t *names, hr_coco_keypoints *layout, bool *has_names,
                               hr_worker *worker, hr_error *err)
{
    const size_t count = json_array_size(names);
    if (count == 0 || count > HR_COCO_MAX_KEYPOINTS)
        return HR_OK;
    hr_texts pairs = {};
    size_t sided_count = 0;
    for (size_t left = 0; left < count; left++) {
        const char *name = json_string_value(json_array_get(names, left));
        sided_count += name && (strcasestr(name, "left") || strcasestr(name, "right"));
        for (size_t right = 0; right < count; right++)
            if (is_right_counterpart(name, json_string_value(json_array_get(names, right)))) {
                HR_PASS(hr_append_text(worker, &pairs, hr_format(worker, "%zu", left), err));
                HR_PASS(hr_append_text(worker, &pairs, hr_format(worker, "%zu", right), err));
                break;
            }
    }
    const bool is_usable =
        pairs.count == sided_count && (!*has_names || are_equal_lists(layout->flip_pairs, pairs));
    layout->flip_pairs = is_usable ? pairs : (hr_texts){};
    layout->count = HR_MAX(layout->count, count);
    *has_names = true;
    return HR_OK;
}
