#include "tiles.h"

typedef struct {
    image_op op;
    const image_tile *tiles;
    size_t tile_count;
    hr_reals fill;
} tiled_image;

typedef struct {
    row_reader base;
    const uint8_t *fill_row;
    row_reader **tile_readers; /* null for a tile that the request does not intersect */
} tiled_reader;

/* Returns the part of `tile` that `region` of the canvas shows, in the tile's coordinates. */
static hr_rect get_visible_region(const image_tile *tile, hr_rect region)
{
    region.x -= tile->x;
    region.y -= tile->y;
    return intersect_regions(region, get_full_region(tile->plan));
}

static hr_status open_tiles(row_reader *base, hr_error *err)
{
    tiled_reader *self = (tiled_reader *)base;
    const tiled_image *image = (const tiled_image *)base->op;
    hr_worker *worker = base->request.worker;
    self->fill_row = create_fill_row(base, image->fill);
    self->tile_readers = worker->alloc(worker, image->tile_count * sizeof(row_reader *));
    HR_NEED(self->fill_row && self->tile_readers, err);
    for (size_t i = 0; i < image->tile_count; i++) {
        const read_request request = {
            .frame = base->request.frame,
            .region = get_visible_region(&image->tiles[i], base->request.region),
            .worker = worker};
        self->tile_readers[i] = nullptr;
        if (!is_empty_region(request.region))
            HR_PASS(open_op(image->tiles[i].plan, request, &self->tile_readers[i], err));
    }
    return HR_OK;
}

static const void *read_tiled_row(row_reader *base, int64_t y, void *out)
{
    const tiled_reader *self = (const tiled_reader *)base;
    const tiled_image *image = (const tiled_image *)base->op;
    memcpy(out, self->fill_row, get_row_size(base));
    for (size_t i = 0; i < image->tile_count; i++) {
        const image_tile *tile = &image->tiles[i];
        row_reader *reader = self->tile_readers[i];
        if (!reader || y < tile->y || y >= tile->y + tile->plan->height)
            continue;
        const int64_t x = tile->x + reader->request.region.x - base->request.region.x;
        copy_row(reader, y - tile->y, (uint8_t *)out + (size_t)x * get_pixel_size(base->op));
    }
    return out;
}

const image_op *create_tiled_op(const image_tile *tiles, size_t tile_count, hr_extent size,
                                hr_reals fill, hr_worker *worker)
{
    static const image_op_type type = {sizeof(tiled_image), sizeof(tiled_reader), false, open_tiles,
                                       read_tiled_row};
    const image_op *first = tiles[0].plan;
    size.frames = first->frames;
    tiled_image *self = create_source_op(&type, first->dtype, size, first->channels, worker);
    if (self)
        *self = (tiled_image){self->op, tiles, tile_count, fill};
    return (image_op *)self;
}

typedef struct {
    image_op op;
    const image_op *const *clips;
} frame_concatenation;

static hr_status open_concatenation(row_reader *self, hr_error *err)
{
    const image_op *const *clip = ((const frame_concatenation *)self->op)->clips;
    read_request request = self->request;
    for (; request.frame >= (*clip)->frames; clip++)
        request.frame -= (*clip)->frames;
    return open_op(*clip, request, &self->input, err);
}

static const void *read_concatenation_row(row_reader *self, int64_t y, void *out)
{
    return read_row(self->input, y, out);
}

const image_op *create_frame_concatenation_op(const image_op *const *clips, size_t clip_count,
                                              hr_worker *worker)
{
    static const image_op_type type = {sizeof(frame_concatenation), sizeof(row_reader), true,
                                       open_concatenation, read_concatenation_row};
    hr_extent size = {0, clips[0]->height, clips[0]->width};
    for (size_t i = 0; i < clip_count; i++)
        size.frames += clips[i]->frames;
    frame_concatenation *self =
        create_source_op(&type, clips[0]->dtype, size, clips[0]->channels, worker);
    if (self)
        self->clips = clips;
    return (image_op *)self;
}
