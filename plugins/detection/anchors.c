#include "anchors.h"

#include <headrace/text.h>

constexpr int MAX_ANCHORS = 1 << 26;

const hr_param anchor_params[] = {
    HR_PARAM(anchor_options, min_level, "3", "Finest level. Level n has a stride of 2^n pixels.",
             .min = 0, .max = MAX_LEVEL),
    HR_PARAM(anchor_options, max_level, "5", "Coarsest level.", .min = 0, .max = MAX_LEVEL),
    HR_PARAM(anchor_options, num_scales, "2", "Sizes of anchor in each level's octave.", .min = 1,
             .max = MAX_SCALES),
    HR_PARAM(anchor_options, aspect_ratios, "[[1, 1], [1.4, 0.7], [0.7, 1.4]]",
             "Shapes of anchor, as pairs of factors: [width, height]."),
    HR_PARAM(anchor_options, anchor_scale, "3", "Side of a level's smallest anchor, in strides.",
             .min = 0.125, .max = 1024),
    HR_PARAM(anchor_options, match_threshold, "0.5",
             "Minimum IoU with which an anchor matches a box.", .min = 0.001, .max = 1),
    HR_PARAM(anchor_options, grid_size, nullptr,
             "Side, or [height, width], that the anchors cover from the top left. By default the "
             "largest multiple of the coarsest stride that the image holds.",
             .min = 1, .max = 1 << 16, .max_count = 2),
};

/* ---- The grid ---- */

static bool read_factor(const hr_node *node, double *factor)
{
    if (node->kind != HR_NODE_TEXT)
        return false;
    char *end;
    *factor = hr_strtod(node->text, &end);
    return !*end && *factor >= 1.0 / 32 && *factor <= 32;
}

static bool make_shapes(const anchor_options *options, anchor_grid *grid)
{
    const hr_node *ratios = options->aspect_ratios;
    if (!ratios || ratios->kind != HR_NODE_LIST || ratios->count < 1 || ratios->count > MAX_RATIOS)
        return false;
    for (int64_t scale = 0; scale < options->num_scales; scale++) {
        double length = options->anchor_scale * pow(2, (double)scale / (double)options->num_scales);
        for (const hr_node *pair = ratios->items; pair < ratios->items + ratios->count; pair++) {
            double width, height;
            if (pair->kind != HR_NODE_LIST || pair->count != 2 ||
                !read_factor(&pair->items[0], &width) || !read_factor(&pair->items[1], &height))
                return false;
            grid->shapes[grid->shape_count++] =
                (struct anchor_shape){length * height, length * width};
        }
    }
    return true;
}

static hr_status get_covered_length(const anchor_options *options, size_t axis, int64_t *length,
                                    hr_error *err)
{
    const hr_ints grid_size = options->grid_size;
    const int64_t stride = INT64_C(1) << options->max_level, image = *length;
    *length = grid_size.count ? grid_size.items[axis % grid_size.count] : image / stride * stride;
    if (grid_size.count && *length % stride)
        return hr_fail(err, HR_ERR_CONFIG,
                       "grid_size: %" PRId64 " is not a multiple of max_level's stride, %" PRId64,
                       *length, stride);
    if (!grid_size.count && image < 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "the images vary in size: resize or pad them first, or give grid_size");
    if (*length == 0)
        return hr_fail(err, HR_ERR_CONFIG,
                       "an image of %" PRId64
                       " pixels is smaller than max_level's stride, %" PRId64,
                       image, stride);
    return HR_OK;
}

hr_status make_anchor_grid(const anchor_options *options, int64_t height, int64_t width,
                           anchor_grid *grid, hr_error *err)
{
    *grid = (anchor_grid){.threshold = (float)options->match_threshold};
    if (options->min_level > options->max_level)
        return hr_fail(err, HR_ERR_CONFIG,
                       "min_level (%" PRId64 ") is above max_level (%" PRId64 ")",
                       options->min_level, options->max_level);
    if (!make_shapes(options, grid))
        return hr_fail(
            err, HR_ERR_CONFIG,
            "aspect_ratios: must list 1 to %d pairs [width, height] of factors from 1/32 "
            "to 32, such as [[1, 1], [1.4, 0.7]]",
            MAX_RATIOS);
    HR_PASS(get_covered_length(options, 0, &height, err));
    HR_PASS(get_covered_length(options, 1, &width, err));
    for (int64_t level_number = options->min_level; level_number <= options->max_level;
         level_number++) {
        int64_t rows = height >> level_number, columns = width >> level_number, first = grid->count;
        grid->count += rows * columns * grid->shape_count;
        grid->levels[grid->level_count++] =
            (anchor_level){rows, columns, first, grid->count, (double)(1 << level_number)};
    }
    if (grid->count > MAX_ANCHORS)
        return hr_fail(err, HR_ERR_CONFIG, "%" PRId64 " anchors are more than the limit of %d",
                       grid->count, MAX_ANCHORS);
    return HR_OK;
}

/* A box or an anchor along one axis. */
typedef struct {
    float low, high;
} span;

static span get_anchor_span(int64_t cell, double size, double stride)
{
    double center = ((double)cell + 0.5) * stride, half = size * stride / 2;
    return (span){(float)(center - half), (float)(center + half)};
}

box get_anchor(const anchor_grid *grid, int64_t index)
{
    const anchor_level *level = grid->levels;
    while (index >= level->end)
        level++;
    int64_t cell = (index - level->first) / grid->shape_count;
    struct anchor_shape shape = grid->shapes[(index - level->first) % grid->shape_count];
    span y = get_anchor_span(cell / level->columns, shape.height, level->stride);
    span x = get_anchor_span(cell % level->columns, shape.width, level->stride);
    return (box){y.low, x.low, y.high, x.high};
}

/* ---- Matching ----
 *
 * A box affects only the anchors whose IoU with it reaches the threshold, and its best anchor. For
 * each level and shape, those lie in a range of cells that is bounded with a margin for rounding.
 * Within that range, IoU is computed by the same float32 operations as in a comparison of all
 * pairs, because rounding decides which of many tied anchors a small box is assigned. */

static float get_intersection_length(span a, span b)
{
    float length = HR_MIN(a.high, b.high) - HR_MAX(a.low, b.low);
    return HR_MAX(length, 0);
}

typedef struct {
    span y, x;
    float area;
} ground_truth;

static float compute_iou(const ground_truth *truth, span y, span x)
{
    float intersection =
        get_intersection_length(truth->y, y) * get_intersection_length(truth->x, x);
    float anchor_area = (y.high - y.low) * (x.high - x.low);
    return intersection == 0 ? 0 : intersection / ((truth->area + anchor_area) - intersection);
}

/* Returns the cell that contains `position`, or the nearest one. */
static int64_t find_nearest_cell(double position, double stride, int64_t cells)
{
    double cell = position / stride;
    return cell < 0 ? 0 : cell < (double)cells ? (int64_t)cell : cells - 1;
}

static double get_center(span range)
{
    return ((double)range.low + range.high) / 2;
}

/* Returns an IoU below which no anchor is matched, based on the anchors at the box's centre. */
static double get_min_relevant_iou(const anchor_grid *grid, const ground_truth *truth)
{
    float best_iou = 0;
    for (const anchor_level *level = grid->levels; level < grid->levels + grid->level_count;
         level++) {
        int64_t row = find_nearest_cell(get_center(truth->y), level->stride, level->rows);
        int64_t column = find_nearest_cell(get_center(truth->x), level->stride, level->columns);
        for (int64_t i = 0; i < grid->shape_count; i++) {
            float iou =
                compute_iou(truth, get_anchor_span(row, grid->shapes[i].height, level->stride),
                            get_anchor_span(column, grid->shapes[i].width, level->stride));
            best_iou = HR_MAX(best_iou, iou);
        }
    }
    double min_iou = HR_MIN(best_iou, grid->threshold) * (1 - 1e-4) - 1e-20;
    return HR_MAX(min_iou, 0);
}

/* Bounds the error in an anchor's length from rounding its two ends to float32. */
static double get_rounding_bound(double size, double stride, int64_t cells)
{
    return ((double)cells + size) * stride * 0x1p-22;
}

typedef struct {
    int64_t first, last;
} cell_range;

/* Returns the cells whose anchors, of at most `size` pixels, may intersect `range` by
 * `min_intersection` pixels. */
static cell_range find_intersecting_cells(span range, double size, double min_intersection,
                                          double stride, int64_t cells)
{
    double margin = size / 2 - min_intersection;
    return (cell_range){find_nearest_cell(range.low - margin, stride, cells),
                        find_nearest_cell(range.high + margin, stride, cells)};
}

/* Returns false if no anchor of `level` and `shape` can reach `min_iou`. */
static bool find_candidate_cells(const anchor_level *level, struct anchor_shape shape,
                                 const ground_truth *truth, double min_iou, cell_range *rows,
                                 cell_range *columns)
{
    double height = shape.height * level->stride, width = shape.width * level->stride;
    double error_y = get_rounding_bound(shape.height, level->stride, level->rows);
    double error_x = get_rounding_bound(shape.width, level->stride, level->columns);
    double anchor_area = HR_MAX(height - error_y, 0) * HR_MAX(width - error_x, 0);
    double intersection = min_iou * (truth->area + anchor_area) / (1 + min_iou);
    double max_intersection_y = HR_MIN((double)truth->y.high - truth->y.low, height + error_y);
    double max_intersection_x = HR_MIN((double)truth->x.high - truth->x.low, width + error_x);
    if (max_intersection_y * max_intersection_x < intersection)
        return false;
    *rows = find_intersecting_cells(truth->y, height + error_y, intersection / max_intersection_x,
                                    level->stride, level->rows);
    *columns = find_intersecting_cells(truth->x, width + error_x, intersection / max_intersection_y,
                                       level->stride, level->columns);
    return true;
}

static void assign_anchor(matcher *self, int64_t anchor, float score, int32_t index)
{
    if (score <= self->scores[anchor])
        return;
    if (self->scores[anchor] == 0)
        self->matched[self->count++] = (int32_t)anchor;
    self->scores[anchor] = score;
    self->box_indices[anchor] = index;
}

typedef struct {
    ground_truth truth;
    int32_t index;
    double min_iou;
    int64_t best_anchor;
    float best_iou;
} anchor_search;

static void search_shape(matcher *self, anchor_search *search, const anchor_level *level,
                         int64_t shape_index)
{
    const anchor_grid *grid = self->grid;
    const struct anchor_shape shape = grid->shapes[shape_index];
    cell_range rows, columns;
    if (!find_candidate_cells(level, shape, &search->truth, search->min_iou, &rows, &columns))
        return;
    for (int64_t row = rows.first; row <= rows.last; row++) {
        span y = get_anchor_span(row, shape.height, level->stride);
        for (int64_t column = columns.first; column <= columns.last; column++) {
            float iou =
                compute_iou(&search->truth, y, get_anchor_span(column, shape.width, level->stride));
            int64_t anchor =
                level->first + (row * level->columns + column) * grid->shape_count + shape_index;
            if (iou >= grid->threshold)
                assign_anchor(self, anchor, iou, search->index);
            if (iou > search->best_iou ||
                (iou == search->best_iou && anchor < search->best_anchor)) {
                search->best_iou = iou;
                search->best_anchor = anchor;
            }
        }
    }
}

void match_box(matcher *self, box object_box, int32_t index)
{
    const anchor_grid *grid = self->grid;
    float area = (object_box.y1 - object_box.y0) * (object_box.x1 - object_box.x0);
    anchor_search search = {{{object_box.y0, object_box.y1}, {object_box.x0, object_box.x1}, area},
                            index};
    search.min_iou = get_min_relevant_iou(grid, &search.truth);
    for (int64_t level = 0; level < grid->level_count; level++)
        for (int64_t shape = 0; shape < grid->shape_count; shape++)
            search_shape(self, &search, &grid->levels[level], shape);
    assign_anchor(self, search.best_anchor, INFINITY, index);
}

hr_status init_matcher(const anchor_grid *grid, matcher *result, hr_worker *worker, hr_error *err)
{
    size_t count = (size_t)grid->count;
    *result = (matcher){grid, worker->alloc(worker, count * sizeof(float)),
                        worker->alloc(worker, count * sizeof(int32_t)),
                        worker->alloc(worker, count * sizeof(int32_t))};
    HR_NEED(result->scores && result->box_indices && result->matched, err);
    memset(result->scores, 0, count * sizeof(float));
    return HR_OK;
}

void reset_matcher(matcher *self)
{
    while (self->count > 0)
        self->scores[self->matched[--self->count]] = 0;
}
