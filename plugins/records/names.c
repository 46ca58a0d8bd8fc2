#include "names.h"

static const char *get_requested_name(const hr_feature *feature)
{
    return feature->name ? feature->name : feature->key;
}

/* Whether `name` is the field in which batches report the lengths of `feature`. */
static bool is_lengths_field(const char *name, const hr_feature *feature)
{
    bool has_variable_length = feature->shape.rank > 0 && feature->shape.dims[0] < 0;
    const char *slash = strrchr(name, '/'), *base_name = get_requested_name(feature);
    if (!slash || strlen(base_name) != (size_t)(slash - name) ||
        strncmp(name, base_name, strlen(base_name)) != 0)
        return false;
    return ((has_variable_length || feature->sequence) && strcmp(slash, "/lengths") == 0) ||
           (has_variable_length && feature->sequence && strcmp(slash, "/row_lengths") == 0);
}

static bool is_name_used(const hr_recipe *recipe, const hr_feature *features, size_t count,
                         size_t index, const char *name)
{
    for (size_t i = 0; i < recipe->own_names.count; i++)
        if (strcmp(name, recipe->own_names.items[i]) == 0)
            return true;
    bool is_requested_name = name == get_requested_name(&features[index]);
    for (size_t i = 0; i < count; i++) {
        bool has_priority = i < index || (i > index && !is_requested_name);
        if ((has_priority && strcmp(name, get_requested_name(&features[i])) == 0) ||
            is_lengths_field(name, &features[i]))
            return true;
    }
    return !*name;
}

hr_status assign_field_names(hr_recipe *recipe, hr_feature *features, size_t count, hr_error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = get_requested_name(&features[i]);
        while (is_name_used(recipe, features, count, i, name))
            HR_NEED(name = recipe->format(recipe, "%s_", name), err);
        features[i].name = name;
    }
    return HR_OK;
}
