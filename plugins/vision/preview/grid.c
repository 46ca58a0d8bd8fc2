#include "grid.h"

constexpr int DEFAULT_WIDTH = 1920;
constexpr int MAX_SIDE = 30000;
constexpr int MARGIN = 16;
constexpr int CELL_GAP = 10;
constexpr int TILE_GAP = 3;
constexpr int TEXT_INSET = 7;
constexpr int TITLE_HEIGHT = 32;
constexpr int HEADING_SIZE = 16;
constexpr int TEXT_SIZE = 14;
constexpr int LINE_HEIGHT = 18;
constexpr int BADGE_SIZE = 13;
constexpr int MIN_CELL_WIDTH = 128;
constexpr int CAPTION_LINES = 3;
constexpr int BACKGROUND_COLOR = 0x121417;
constexpr int CELL_COLOR = 0x22262c;
constexpr int BRIGHT_TEXT_COLOR = 0xf1f3f5;
constexpr int DIM_TEXT_COLOR = 0xa3abb5;
constexpr int BLACK = 0x000000;

typedef struct {
    int64_t width, height;
} extent;

static extent fit_image(const hr_picture *image, int64_t size)
{
    int64_t longer = HR_MAX(HR_MAX(image->width, image->height), 1);
    return (extent){HR_MAX((image->width * size + longer / 2) / longer, 1),
                    HR_MAX((image->height * size + longer / 2) / longer, 1)};
}

/* Returns the rectangle of the tile that follows the one at `last`, and extends `used` to include
 * it. */
static hr_rect position_tile(const tile *t, int64_t size, hr_rect last, extent *used)
{
    extent tile_size = fit_image(&t->image, size);
    hr_rect rect = {last.x + last.width + TILE_GAP, last.y, tile_size.width, tile_size.height};
    if (t->starts_line) {
        rect.x = 0;
        rect.y = used->height ? used->height + TILE_GAP : 0;
    }
    used->width = HR_MAX(used->width, rect.x + rect.width);
    used->height = HR_MAX(used->height, rect.y + rect.height);
    return rect;
}

static extent measure_tiles(const sample_preview *preview, int64_t size)
{
    extent used = {0};
    hr_rect rect = {0};
    for (const tile *t = preview->tiles; t; t = t->next)
        rect = position_tile(t, size, rect, &used);
    return used;
}

void resolve_grid_layout(grid_layout *layout, const sample_preview *first)
{
    const tile *t = first->tiles;
    if (layout->size == HR_UNSET)
        layout->size = !t || (t->frame < 0 && (first->has_detail || t->next)) ? 448 : 224;
    int64_t width = HR_MAX(measure_tiles(first, layout->size).width, layout->size);
    if (layout->columns == HR_UNSET)
        layout->columns = HR_MAX(DEFAULT_WIDTH / (HR_MAX(width, MIN_CELL_WIDTH) + CELL_GAP), 1);
    if (layout->count == HR_UNSET)
        layout->count = layout->columns == 1 ? 6 : layout->columns * (layout->size > 256 ? 3 : 4);
}

static void draw_badge(const canvas *area, int64_t x, int64_t y, const char *text, color background,
                       int opacity, color foreground)
{
    hr_rect rect = {x, y, measure_text(text, BADGE_SIZE) + 8, BADGE_SIZE + 2};
    rect.x = HR_MAX(HR_MIN(rect.x, area->width - rect.width), 0);
    fill_rect(area, rect, background, opacity);
    draw_text(area, rect.x + 4, rect.y + 1, text, BADGE_SIZE, foreground);
}

static int64_t scale_coordinate(double position, int64_t from, int64_t to)
{
    return lrint(fmin(fmax(position * (double)to / (double)from, 0), (double)to));
}

enum { FAINT_LINES, LINES, LABELS, LAYER_COUNT };

static void draw_outline(const canvas *area, const hr_picture *image, const hr_outline *box,
                         int layer)
{
    int64_t x = scale_coordinate(box->left, image->width, area->width);
    int64_t y = scale_coordinate(box->top, image->height, area->height);
    hr_rect rect = {x, y, scale_coordinate(box->right, image->width, area->width) - x,
                    scale_coordinate(box->bottom, image->height, area->height) - y};
    color paint = get_palette_color(box->color);
    if (rect.width <= 0 || rect.height <= 0)
        return;
    if (layer == (box->faint ? FAINT_LINES : LINES))
        stroke_rect(area, rect, box->faint ? 1 : 2, paint, box->faint ? 150 : 255);
    else if (layer == LABELS && box->text)
        draw_badge(area, x, y >= BADGE_SIZE + 2 ? y - BADGE_SIZE - 2 : y, box->text, paint, 230,
                   BLACK);
}

static void draw_dot(const canvas *area, const hr_picture *image, const dot *point)
{
    constexpr int64_t radius = 3;
    const hr_rect square = {scale_coordinate(point->x, image->width, area->width) - radius,
                            scale_coordinate(point->y, image->height, area->height) - radius,
                            2 * radius, 2 * radius};
    fill_rect(area, square, get_palette_color(point->color), 255);
    stroke_rect(area, square, 1, BLACK, 255);
}

static hr_status draw_tile(const canvas *area, const tile *t, bool named, hr_error *err)
{
    if (t->image.width > 0 && t->image.height > 0)
        HR_PASS(draw_image(area, &t->image, err));
    for (int layer = 0; layer < LAYER_COUNT; layer++)
        for (const outline_node *m = t->outlines; m; m = m->next)
            draw_outline(area, &t->image, &m->outline, layer);
    for (const dot *point = t->dots; point; point = point->next)
        draw_dot(area, &t->image, point);
    if (named && t->frame <= 0)
        draw_badge(area, 0, 0, t->name, BLACK, 170, BRIGHT_TEXT_COLOR);
    if (t->badge)
        draw_badge(area, 0, area->height - BADGE_SIZE - 2, t->badge, BLACK, 170, BRIGHT_TEXT_COLOR);
    return HR_OK;
}

/* Joins as many phrases as fit in `width`, and returns the index of the next. The heading is one
 * line. */
static size_t build_caption_line(const sample_preview *preview, size_t first, int64_t width,
                                 char *line, size_t size)
{
    size_t next = first + 1;
    snprintf(line, size, "%s", preview->phrases[first]);
    for (; preview->tiles && next < preview->phrase_count && next != preview->heading_count;
         next++) {
        size_t length = strlen(line);
        snprintf(line + length, size - length, " · %s", preview->phrases[next]);
        if (next > preview->heading_count && measure_text(line, TEXT_SIZE) > width) {
            line[length] = '\0';
            break;
        }
    }
    return next;
}

/* Returns the number of lines. On a canvas of height 0, it only counts them. */
static int64_t draw_caption(const canvas *area, const sample_preview *preview)
{
    int64_t lines = 0, max_lines = preview->tiles ? CAPTION_LINES : MAX_PHRASES;
    for (size_t next = 0; next < preview->phrase_count && lines < max_lines; lines++) {
        char line[1024];
        bool heading = next < preview->heading_count;
        next = build_caption_line(preview, next, area->width, line, sizeof line);
        if (area->height > 0)
            draw_text(area, 0, lines * LINE_HEIGHT + !heading, line,
                      heading ? HEADING_SIZE : TEXT_SIZE,
                      heading || !preview->tiles ? BRIGHT_TEXT_COLOR : DIM_TEXT_COLOR);
    }
    return lines;
}

static hr_status draw_cell(const canvas *area, const sample_preview *preview, int64_t size,
                           int64_t tiles_height, hr_error *err)
{
    fill_rect(area, (hr_rect){0, 0, area->width, area->height}, CELL_COLOR, 255);
    bool has_several_fields =
        preview->tiles && strcmp(preview->tiles->name, preview->last_tile->name) != 0;
    extent all = measure_tiles(preview, size), used = {0};
    canvas middle =
        get_subcanvas(area, (hr_rect){(area->width - all.width) / 2,
                                      (tiles_height - all.height) / 2, all.width, all.height});
    hr_rect rect = {0};
    for (const tile *t = preview->tiles; t; t = t->next) {
        rect = position_tile(t, size, rect, &used);
        canvas part = get_subcanvas(&middle, rect);
        HR_PASS(draw_tile(&part, t, has_several_fields, err));
    }
    canvas caption_area =
        get_subcanvas(area, (hr_rect){TEXT_INSET, tiles_height + TEXT_INSET,
                                      area->width - 2L * TEXT_INSET, area->height});
    draw_caption(&caption_area, preview);
    return HR_OK;
}

hr_status draw_grid(const grid_layout *layout, const sample_preview *previews, int64_t count,
                    const char *title, canvas *grid, hr_worker *worker, hr_error *err)
{
    extent tiles = {previews[0].tiles ? MIN_CELL_WIDTH : layout->size, 0};
    for (int64_t i = 0; i < count; i++) {
        extent tile_size = measure_tiles(&previews[i], layout->size);
        tiles =
            (extent){HR_MAX(tiles.width, tile_size.width), HR_MAX(tiles.height, tile_size.height)};
    }
    int64_t lines = 0;
    for (int64_t i = 0; i < count; i++) {
        int64_t line_count =
            draw_caption(&(canvas){.width = tiles.width - 2L * TEXT_INSET}, &previews[i]);
        lines = HR_MAX(lines, line_count);
    }
    extent pitch = {tiles.width + CELL_GAP,
                    tiles.height + lines * LINE_HEIGHT + 2L * TEXT_INSET + CELL_GAP};
    int64_t columns = HR_MIN(layout->columns, count), rows = (count + columns - 1) / columns;
    grid->width = 2L * MARGIN + columns * pitch.width - CELL_GAP;
    grid->height = 2L * MARGIN + TITLE_HEIGHT + rows * pitch.height - CELL_GAP;
    if (grid->width > MAX_SIDE || grid->height > MAX_SIDE)
        return hr_fail(err, HR_ERR_CONFIG,
                       "the preview would be %" PRId64 " x %" PRId64 " pixels, and a side may have "
                       "%d; lower `count`, `size`, `columns` or `frames`",
                       grid->width, grid->height, MAX_SIDE);
    grid->stride = (size_t)grid->width * 3;
    grid->rgb = worker->alloc(worker, grid->stride * (size_t)grid->height);
    HR_NEED(grid->rgb, err);
    memset(grid->rgb, 0, grid->stride * (size_t)grid->height);
    fill_rect(grid, (hr_rect){0, 0, grid->width, grid->height}, BACKGROUND_COLOR, 255);
    draw_text(grid, MARGIN, MARGIN, title, HEADING_SIZE, DIM_TEXT_COLOR);

    for (int64_t i = 0; i < count; i++) {
        canvas area =
            get_subcanvas(grid, (hr_rect){MARGIN + i % columns * pitch.width,
                                          MARGIN + TITLE_HEIGHT + i / columns * pitch.height,
                                          pitch.width - CELL_GAP, pitch.height - CELL_GAP});
        HR_PASS(draw_cell(&area, &previews[i], layout->size, tiles.height, err));
    }
    return HR_OK;
}
