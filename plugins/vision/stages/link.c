/* Stages that link other fields to an image's geometry, or report that geometry. */
#include "../geometry_group.h"
#include "../tags.h"
#include "stages.h"

#include <float.h>

/* ---- attach_twin ---- */

typedef struct {
    const char *field, *image;
    hr_slot slot, image_slot;
} field_link;

static const hr_param link_params[] = {
    HR_PARAM(field_link, field, nullptr, "Image or clip that is to follow.", .flags = HR_REQUIRED),
    HR_PARAM(field_link, image, "image", "Image or clip that it follows."),
};

static hr_status bind_link(field_link *link, const char *tag, hr_binder *binder, hr_error *err)
{
    HR_PASS(bind_image(binder, link->field, &link->slot, err));
    HR_PASS(bind_image(binder, link->image, &link->image_slot, err));
    if (link->slot == link->image_slot)
        return hr_fail(err, HR_ERR_CONFIG, "'%s' cannot follow itself", link->field);
    return binder->tag(binder, link->slot, tag, link->image, err);
}

static hr_status attach_twin_bind(void *state, hr_binder *binder, hr_error *err)
{
    return bind_link(state, HR_TAG_TWIN, binder, err);
}

const hr_stage attach_twin_stage = {
    .struct_size = sizeof(hr_stage),
    .name = "attach_twin",
    .help = "Makes a second image or clip follow the first's geometry.",
    .kind = HR_STAGE_EXTRACT,
    .self_size = sizeof(field_link),
    .params = HR_PARAMS(link_params),
    .bind = attach_twin_bind,
};

/* ---- attach_mask ---- */

typedef struct {
    field_link link;
    double fill;
    const char *boxes;
    bool check_size, check_grey;
} attach_mask;

static const hr_param attach_mask_params[] = {
    HR_PARAM_INCLUDE(attach_mask, link, link_params, nullptr),
    HR_PARAM(
        attach_mask, fill, nullptr,
        "Value with which the mask is padded. A config must give it if a later stage can pad."),
    HR_PARAM(attach_mask, boxes, nullptr,
             "For a stack of masks: the boxes with one row for each, with which it is dropped."),
    HR_PARAM(attach_mask, check_size, "false",
             "A mask of another size than the image is a bad record, even if a resize follows."),
    HR_PARAM(
        attach_mask, check_grey, "false",
        "A mask of one channel whose file is RGB is a bad record, unless all its pixels are grey."),
};

static hr_status attach_mask_bind(void *state, hr_binder *binder, hr_error *err)
{
    attach_mask *self = state;
    HR_PASS(bind_link(&self->link, HR_TAG_MASK, binder, err));
    hr_slot slot = self->link.slot;
    if (self->boxes) {
        HR_PASS(binder->lazy_input(binder, self->link.field, HR_ANY, 4, &slot, err));
        HR_PASS(link_to_boxes(binder, slot, self->boxes, err));
    }
    hr_field mask = *binder->field(binder, slot);
    if (isnan(self->fill)) {
        bool is_required = binder->is_from_config && !hr_field_tag(&mask, HR_TAG_MASK_FILL);
        return is_required ? binder->tag(binder, slot, HR_TAG_MASK_FILL, HR_MASK_FILL_UNSET, err)
                           : HR_OK;
    }
    hr_reals fill = {&self->fill, 1};
    HR_PASS(require_fill(&mask, fill, err));
    mask.padding = self->fill;
    HR_PASS(binder->output(binder, &mask, &slot, err));
    return write_number_tag(binder, slot, HR_TAG_MASK_FILL, fill, DBL_DECIMAL_DIG, err);
}

static hr_status attach_mask_process(const void *state, hr_sample *sample, hr_error *err)
{
    const attach_mask *self = state;
    const hr_value *mask = &sample->values[self->link.slot];
    const hr_extent size = hr_image_extent(&mask->shape);
    if (self->check_size && size.frames > 0)
        HR_PASS(require_equal_size(self->link.field, size, self->link.image,
                                   hr_image_extent(&sample->values[self->link.image_slot].shape),
                                   err));
    if (self->check_grey)
        HR_PASS(require_grey_source(mask, sample->worker, err));
    if (!has_converted_values(mask))
        return HR_OK;
    return hr_fail(
        err, HR_ERR_CONFIG,
        "%s: decoding would change the mask's stored values, by converting a palette or "
        "colours to luma or by scaling the bit depth: give its decode_image `values: true`",
        self->link.field);
}

HR_DEFINE_STAGE(attach_mask, HR_STAGE_EXTRACT,
                "Makes a mask follow an image's geometry, with no blending.");

/* ---- track_source ---- */

typedef struct {
    const char *field, *to;
    hr_slot mapping;
} track_source;

static const hr_param track_source_params[] = {
    FIELD_PARAM(track_source),
    HR_PARAM(track_source, to, "to_source", "Field to make: float32 [2, 3]."),
};

static hr_status track_source_bind(void *state, hr_binder *binder, hr_error *err)
{
    track_source *self = state;
    hr_slot image;
    HR_PASS(bind_image(binder, self->field, &image, err));
    HR_PASS(hr_declare(binder, self->to, HR_FLOAT32, HR_SHAPE(2, 3), &self->mapping, err));
    return binder->tag(binder, self->mapping, HR_TAG_TO_SOURCE, self->field, err);
}

static hr_status track_source_process(const void *state, hr_sample *sample, hr_error *err)
{
    static const float identity[] = {1, 0, 0, 0, 1, 0};
    const track_source *self = state;
    sample->values[self->mapping] = (hr_value){HR_FLOAT32, HR_DIMS(2, 3), identity};
    return HR_OK;
}

HR_DEFINE_STAGE(
    track_source, HR_STAGE_EXTRACT,
    "Adds the matrix that takes (x, y, 1) back to the pixels of the image as it is now.");

/* ---- image_size ---- */

typedef struct {
    const char *field, *to;
    hr_slot image, size;
    bool planar;
} image_size;

static const hr_param image_size_params[] = {
    FIELD_PARAM(image_size),
    HR_PARAM(image_size, to, "image_size", "Field to make: int32 [2]."),
};

static hr_status image_size_bind(void *state, hr_binder *binder, hr_error *err)
{
    image_size *self = state;
    HR_PASS(bind_any_layout(binder, self->field, &self->image, &self->planar, err));
    return hr_declare(binder, self->to, HR_INT32, HR_SHAPE(2), &self->size, err);
}

static hr_status image_size_process(const void *state, hr_sample *sample, hr_error *err)
{
    const image_size *self = state;
    hr_extent size = get_layout_extent(&sample->values[self->image].shape, self->planar);
    return emit_int32_pair(sample, self->size, size.height, size.width, err);
}

HR_DEFINE_STAGE(image_size, HR_STAGE_EXTRACT,
                "Writes an image's current (height, width) to a field.");
