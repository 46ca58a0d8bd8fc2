/* Operations that apply a lookup table to each channel. */
#include "filters.h"
#include "operations.h"

enum { LEVELS = 256 };

typedef struct {
    image_op op;
    augment_operation operation;
    double amount;
} level_map_op;

typedef struct {
    row_reader base;
    const void **rows; /* the whole frame, if the table depends on it */
    uint8_t tables[3][LEVELS];
} levels_reader;

static uint8_t truncate_level(double level)
{
    return (uint8_t)HR_MIN(HR_MAX(level, 0), 255);
}

static uint8_t map_level(const level_map_op *map, int level, int mean)
{
    switch (map->operation) {
    case OP_INVERT: return (uint8_t)(255 - level);
    case OP_POSTERIZE: return (uint8_t)(level & 0xff00 >> (int)map->amount);
    case OP_SOLARIZE_ADD: return level < 128 ? truncate_level(level + map->amount) : (uint8_t)level;
    case OP_BRIGHTNESS:
    case OP_CONTRAST:
        return truncate_level((float)mean + (float)map->amount * (float)(level - mean));
    default: return (uint8_t)level;
    }
}

static int compute_mean_luma(const levels_reader *self)
{
    const image_op *image = self->base.op;
    uint8_t *grey = self->base.input->row_buffer;
    size_t size = get_row_size(self->base.input);
    int64_t total = 0, count = HR_MAX(image->height * (int64_t)size, 1);
    for (int64_t y = 0; y < image->height; y++) {
        const uint8_t *row = self->rows[y];
        if (image->channels == 3) {
            self->base.kernels->compute_luma(grey, row, (size_t)image->width);
            row = grey;
        }
        for (size_t i = 0; i < size; i++)
            total += row[i];
    }
    return (int)((2 * total + count) / (2 * count));
}

static void count_levels(const levels_reader *self, uint32_t counts[3][LEVELS])
{
    const image_op *image = self->base.op;
    const size_t size = get_row_size(self->base.input);
    for (int64_t y = 0; y < image->height; y++) {
        const uint8_t *row = self->rows[y];
        if (image->channels == 1)
            for (size_t i = 0; i < size; i++)
                counts[0][row[i]]++;
        else
            for (size_t i = 0; i < size; i += 3) {
                counts[0][row[i]]++;
                counts[1][row[i + 1]]++;
                counts[2][row[i + 2]]++;
            }
    }
}

/* Leaves `table` unchanged if the channel has too few distinct levels. */
static void build_histogram_table(augment_operation operation, const uint32_t counts[LEVELS],
                                  int64_t pixels, uint8_t table[LEVELS])
{
    int low = 0, high = LEVELS - 1;
    while (!counts[low])
        low++;
    while (!counts[high])
        high--;
    if (operation == OP_AUTO_CONTRAST && high > low) {
        double scale = 255.0 / (high - low);
        for (int level = 0; level < LEVELS; level++)
            table[level] = truncate_level(level * scale - low * scale);
    }
    int64_t bin_size = (pixels - counts[high]) / 255, below = bin_size / 2;
    for (int level = 0; operation == OP_EQUALIZE && bin_size > 0 && level < LEVELS; level++) {
        table[level] = (uint8_t)HR_MIN(below / bin_size, 255);
        below += counts[level];
    }
}

static hr_status open_levels(row_reader *base, hr_error *err)
{
    levels_reader *self = (levels_reader *)base;
    const image_op *image = base->op;
    const level_map_op *map = (const level_map_op *)image;
    bool uses_histogram = map->operation == OP_AUTO_CONTRAST || map->operation == OP_EQUALIZE;
    if (uses_histogram || map->operation == OP_CONTRAST) {
        HR_PASS(open_input(base, get_full_region(image), false, err));
        self->rows = read_all_rows(base->input);
        HR_NEED(self->rows, err);
    } else {
        HR_PASS(open_input_with_same_request(base, err));
    }

    int mean = map->operation == OP_CONTRAST ? compute_mean_luma(self) : 0;
    for (int level = 0; level < LEVELS; level++)
        self->tables[0][level] = self->tables[1][level] = self->tables[2][level] =
            map_level(map, level, mean);
    if (uses_histogram) {
        uint32_t counts[3][LEVELS] = {0};
        count_levels(self, counts);
        for (int64_t c = 0; c < image->channels; c++)
            build_histogram_table(map->operation, counts[c], image->height * image->width,
                                  self->tables[c]);
    }
    return HR_OK;
}

static const void *read_levels_row(row_reader *base, int64_t y, void *result)
{
    const levels_reader *self = (const levels_reader *)base;
    const int64_t channels = base->op->channels;
    const uint8_t *in = self->rows
                            ? (const uint8_t *)self->rows[y] + base->request.region.x * channels
                            : read_input_row(base, y);
    const size_t size = get_row_size(base);
    uint8_t *restrict out = result;
    if (channels == 1)
        for (size_t i = 0; i < size; i++)
            out[i] = self->tables[0][in[i]];
    else
        for (size_t i = 0; i < size; i += 3)
            for (size_t c = 0; c < 3; c++)
                out[i + c] = self->tables[c][in[i + c]];
    return out;
}

const image_op *append_level_map_op(const image_op *input, augment_operation operation,
                                    double amount, hr_worker *worker)
{
    static const image_op_type type = {sizeof(level_map_op), sizeof(levels_reader), false,
                                       open_levels, read_levels_row};
    if (operation == OP_SOLARIZE)
        return append_solarize_op(input, amount, worker);
    level_map_op *self = append_op(input, &type, worker);
    if (self)
        *self = (level_map_op){self->op, operation, amount};
    return (image_op *)self;
}
