#include "sample_preview.h"

void *allocate_zeroed(sample_preview *self, size_t size)
{
    hr_worker *worker = self->api.worker;
    void *memory = size < PTRDIFF_MAX ? worker->alloc(worker, HR_MAX(size, 1)) : nullptr;
    if (memory)
        memset(memory, 0, size);
    else
        self->out_of_memory = true;
    return memory;
}

HR_PRINTF(2, 0)
static const char *format_text_list(sample_preview *self, const char *format, va_list args)
{
    constexpr int MAX_TEXT = 256; /* more than a preview can display */
    char *text = allocate_zeroed(self, MAX_TEXT);
    if (text)
        vsnprintf(text, MAX_TEXT, format, args);
    return text;
}

const char *format_text(sample_preview *self, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    const char *text = format_text_list(self, format, args);
    va_end(args);
    return text;
}

tile *add_tile(sample_preview *self, const char *name, int64_t frame, int64_t height, int64_t width)
{
    hr_value pixels = {HR_UINT8, HR_DIMS(height, width, 3)};
    tile *added = allocate_zeroed(self, sizeof *added);
    uint8_t *rgb = allocate_zeroed(self, hr_value_size(&pixels));
    name = format_text(self, "%s", name);
    if (self->out_of_memory || !added)
        return nullptr;
    const tile *last = self->last_tile;
    *added = (tile){{rgb, height, width}, name, frame};
    added->starts_line = !last || frame == 0 || (frame < 0 && last->frame >= 0);
    *(last ? &self->last_tile->next : &self->tiles) = added;
    self->last_tile = added;
    return added;
}

void add_dot(sample_preview *self, tile *target, double x, double y, int64_t color)
{
    dot *added = allocate_zeroed(self, sizeof *added);
    if (!added)
        return;
    *added = (dot){x, y, color, target->dots};
    target->dots = added;
}

static const hr_field *find_field(const hr_card *api, const char *name, hr_value *value)
{
    const sample_preview *self = (const sample_preview *)api;
    for (size_t i = 0; i < self->count; i++)
        if (strcmp(self->arrays[i].field->name, name) == 0) {
            *value = self->values[i];
            return self->arrays[i].field;
        }
    return nullptr;
}

static hr_picture *get_tile_image(hr_card *api, const char *name, int64_t frame)
{
    for (tile *t = ((sample_preview *)api)->tiles; t; t = t->next)
        if (strcmp(t->name, name) == 0 && HR_MAX(t->frame, 0) == frame)
            return &t->image;
    return nullptr;
}

static hr_picture *add_image_tile(hr_card *api, const char *title, int64_t height, int64_t width)
{
    tile *added = add_tile((sample_preview *)api, title, -1, height, width);
    return added ? &added->image : nullptr;
}

static void add_outline(hr_card *api, hr_picture *target, const hr_outline *shape)
{
    sample_preview *self = (sample_preview *)api;
    outline_node *added = allocate_zeroed(self, sizeof *added);
    if (!added)
        return;
    tile *owner = (tile *)target;
    *added = (outline_node){*shape, owner->outlines};
    added->outline.text = shape->text ? format_text(self, "%s", shape->text) : nullptr;
    owner->outlines = added;
}

HR_PRINTF(2, 3) static void add_caption(hr_card *api, const char *format, ...)
{
    sample_preview *self = (sample_preview *)api;
    if (self->phrase_count == MAX_PHRASES)
        return;
    va_list args;
    va_start(args, format);
    self->phrases[self->phrase_count++] = format_text_list(self, format, args);
    va_end(args);
}

void init_sample_preview(sample_preview *self, const hr_batch *batch, hr_worker *worker)
{
    *self = (sample_preview){.api = {sizeof(hr_card), worker, find_field, get_tile_image,
                                     add_image_tile, add_outline, add_caption},
                             .arrays = batch->arrays,
                             .count = batch->array_count};
}
