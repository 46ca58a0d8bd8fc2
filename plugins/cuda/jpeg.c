#include "jpeg.h"

enum : uint8_t {
    MARKER_SOF0 = 0xc0,
    MARKER_SOF1 = 0xc1,
    MARKER_DHT = 0xc4,
    MARKER_RST0 = 0xd0,
    MARKER_SOI = 0xd8,
    MARKER_SOS = 0xda,
    MARKER_DQT = 0xdb,
    MARKER_DRI = 0xdd,
    MARKER_APP0 = 0xe0,
    MARKER_APP14 = 0xee,
    MARKER_APP15 = 0xef,
    MARKER_COM = 0xfe,
};

/* One thread block decodes a scan, at worst serially, so this bounds a kernel's run time. */
constexpr size_t MAX_SCAN_SIZE = 8 << 20;
constexpr uint32_t MAX_DIMENSION = 65500;
constexpr uint32_t MAX_MCU_BLOCK_COUNT = 10;
constexpr uint32_t MAX_SAMPLING_FACTOR = 4;
constexpr int TABLE_ID_COUNT = 4;

static const uint8_t natural_order[BLOCK_LENGTH] = ZIGZAG_TO_NATURAL_ORDER;

/* The segments before the scan. Each pointer is null if its segment is absent. */
typedef struct jpeg_header {
    hr_bytes frame, scan;
    const uint8_t *quantization_tables[TABLE_ID_COUNT]; /* each from its precision byte on */
    const uint8_t *huffman_tables[2][TABLE_ID_COUNT];   /* DC and AC, each from its counts on */
    const uint8_t *adobe_transform;
    uint32_t restart_interval;
    bool is_jfif;
} jpeg_header;

static uint32_t read_uint16(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 8 | bytes[1];
}

static uint32_t divide_up(uint32_t a, uint32_t b)
{
    return (a + b - 1) / b;
}

/* ---- Segments ---- */

static size_t count_symbols(const uint8_t *code_counts)
{
    size_t count = 0;
    for (int i = 0; i < MAX_CODE_LENGTH; i++)
        count += code_counts[i];
    return count;
}

static bool find_quantization_tables(hr_bytes segment, jpeg_header *header)
{
    size_t offset = 0;
    while (offset < segment.size) {
        const uint8_t *table = segment.data + offset;
        if (*table & ~0x13)
            return false;
        header->quantization_tables[*table & 3] = table;
        offset += 1 + (BLOCK_LENGTH << (*table >> 4));
    }
    return offset == segment.size;
}

static bool find_huffman_tables(hr_bytes segment, jpeg_header *header)
{
    size_t offset = 0;
    while (offset + MAX_CODE_LENGTH < segment.size) {
        const uint8_t *table = segment.data + offset;
        const size_t symbol_count = count_symbols(table + 1);
        if (*table & ~0x13 || symbol_count > MAX_SYMBOL_COUNT)
            return false;
        header->huffman_tables[*table >> 4][*table & 3] = table + 1;
        offset += 1 + MAX_CODE_LENGTH + symbol_count;
    }
    return offset == segment.size;
}

static bool read_segment(uint8_t marker, hr_bytes segment, jpeg_header *header)
{
    switch (marker) {
    case MARKER_SOF0:
    case MARKER_SOF1:
        if (header->frame.data)
            return false;
        header->frame = segment;
        return true;
    case MARKER_SOS: header->scan = segment; return header->frame.data;
    case MARKER_DQT: return find_quantization_tables(segment, header);
    case MARKER_DHT: return find_huffman_tables(segment, header);
    case MARKER_DRI:
        if (segment.size != 2)
            return false;
        header->restart_interval = read_uint16(segment.data);
        return true;
    case MARKER_APP0:
        header->is_jfif |= segment.size >= 14 && memcmp(segment.data, "JFIF", 5) == 0;
        return true;
    case MARKER_APP14:
        if (segment.size >= 12 && memcmp(segment.data, "Adobe", 5) == 0)
            header->adobe_transform = segment.data + 11;
        return true;
    default: return marker == MARKER_COM || (marker > MARKER_APP0 && marker <= MARKER_APP15);
    }
}

static bool read_segments(hr_bytes file, jpeg_header *header)
{
    if (file.size < 2 || file.data[0] != 0xff || file.data[1] != MARKER_SOI)
        return false;
    for (size_t offset = 2; !header->scan.data;) {
        const uint8_t *bytes = file.data + offset;
        if (file.size - offset < 4 || bytes[0] != 0xff)
            return false;
        if (bytes[1] == 0xff) { /* a fill byte */
            offset++;
            continue;
        }
        const size_t length = read_uint16(bytes + 2);
        if (length < 2 || length > file.size - offset - 2 ||
            !read_segment(bytes[1], (hr_bytes){bytes + 4, length - 2}, header))
            return false;
        offset += 2 + length;
    }
    return true;
}

/* ---- Tables ---- */

static bool copy_quantization_table(const uint8_t *table, uint16_t *steps)
{
    if (!table)
        return false;
    for (int i = 0; i < BLOCK_LENGTH; i++) {
        const uint32_t step = *table >> 4 ? read_uint16(table + 1 + 2 * (size_t)i) : table[1 + i];
        if (step > INT16_MAX)
            return false;
        steps[natural_order[i]] = (uint16_t)step;
    }
    return true;
}

static bool copy_huffman_table(const uint8_t *counts, bool is_dc, huffman_table *table)
{
    if (!counts)
        return false;
    const size_t symbol_count = count_symbols(counts);
    memcpy(table->code_counts, counts, MAX_CODE_LENGTH);
    memcpy(table->symbols, counts + MAX_CODE_LENGTH, symbol_count);
    for (uint32_t length = 1, end_code = 0; length <= MAX_CODE_LENGTH; length++) {
        end_code = 2 * end_code + counts[length - 1];
        if (end_code >= 1u << length) /* the code of all ones is reserved */
            return false;
    }
    for (size_t i = 0; is_dc && i < symbol_count; i++)
        if (table->symbols[i] > 15)
            return false;
    return true;
}

/* ---- The image ---- */

/* As libjpeg-turbo infers it. `ids` points at the frame's components, 3 bytes each. */
static jpeg_color_space get_color_space(const jpeg_header *header, const uint8_t *ids,
                                        uint32_t component_count)
{
    const uint8_t *transform = header->adobe_transform;
    if (component_count == 1)
        return JPEG_GREY;
    if (component_count == 4)
        return transform && *transform ? JPEG_YCCK : JPEG_CMYK;
    bool is_rgb = transform ? *transform == 0 : ids[0] == 'R' && ids[3] == 'G' && ids[6] == 'B';
    return is_rgb && !header->is_jfif ? JPEG_RGB : JPEG_YCBCR;
}

/* Reads component `index`, of which `in_frame` and `in_scan` are the entries in those segments. */
static bool read_component(const jpeg_header *header, uint32_t index, const uint8_t *in_frame,
                           const uint8_t *in_scan, jpeg_image *image)
{
    jpeg_component *component = &image->components[index];
    const uint32_t h = in_frame[1] >> 4, v = in_frame[1] & 15;
    const uint32_t dc_id = in_scan[1] >> 4, ac_id = in_scan[1] & 15;
    if (in_scan[0] != in_frame[0] || h - 1 >= MAX_SAMPLING_FACTOR || v - 1 >= MAX_SAMPLING_FACTOR ||
        in_frame[2] >= TABLE_ID_COUNT || dc_id > 1 || ac_id > 1 ||
        !copy_quantization_table(header->quantization_tables[in_frame[2]],
                                 component->quantization_steps) ||
        !copy_huffman_table(header->huffman_tables[0][dc_id], true, &image->tables[dc_id]) ||
        !copy_huffman_table(header->huffman_tables[1][ac_id], false,
                            &image->tables[FIRST_AC_TABLE + ac_id]))
        return false;

    /* A scan of one component is not interleaved, so its sampling factors have no effect. */
    component->mcu_block_columns = image->component_count == 1 ? 1 : h;
    component->mcu_block_rows = image->component_count == 1 ? 1 : v;
    component->first_block = image->mcu_block_count;
    image->mcu_block_count += component->mcu_block_columns * component->mcu_block_rows;
    if (image->mcu_block_count > MAX_MCU_BLOCK_COUNT)
        return false;
    for (uint32_t block = component->first_block; block < image->mcu_block_count; block++) {
        image->block_components |= index << 2 * block;
        image->block_dc_tables |= dc_id << 2 * block;
        image->block_ac_tables |= (FIRST_AC_TABLE + ac_id) << 2 * block;
    }
    return true;
}

static bool read_components(const jpeg_header *header, jpeg_image *image)
{
    const hr_bytes frame = header->frame, scan = header->scan;
    const size_t count = image->component_count = frame.size > 5 ? frame.data[5] : 0;
    if ((count != 1 && count != 3 && count != 4) || frame.size != 6 + 3 * count ||
        frame.data[0] != 8 || scan.size != 4 + 2 * count || scan.data[0] != count ||
        memcmp(scan.data + scan.size - 3, "\0\x3f\0", 3) != 0) /* all coefficients, all bits */
        return false;
    const uint8_t *entries = frame.data + 6;
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < i; k++)
            if (entries[3 * k] == entries[3 * i])
                return false;
        if (!read_component(header, (uint32_t)i, entries + 3 * i, scan.data + 1 + 2 * i, image))
            return false;
    }
    image->color_space = get_color_space(header, entries, image->component_count);
    return true;
}

/* Sets the MCUs that pixels `start` ... `start + length - 1` of an axis need. Interpolated chroma
 * reads one sample beyond each end. */
static void find_mcu_range(int64_t start, int64_t length, uint32_t size, uint32_t max_factor,
                           uint32_t *first, uint32_t *count)
{
    const uint32_t margin = max_factor > 1, mcu_size = BLOCK_SIDE * max_factor;
    *first = (uint32_t)HR_MAX(start - margin, 0) / mcu_size;
    *count = divide_up((uint32_t)HR_MIN(start + length + margin, size), mcu_size) - *first;
}

static bool compute_geometry(const jpeg_header *header, hr_rect region, jpeg_image *image)
{
    const uint32_t height = read_uint16(header->frame.data + 1);
    const uint32_t width = read_uint16(header->frame.data + 3);
    if (width > MAX_DIMENSION || height > MAX_DIMENSION || region.x < 0 || region.y < 0 ||
        region.width < 1 || region.height < 1 || region.x + region.width > width ||
        region.y + region.height > height)
        return false;

    jpeg_component *components = image->components, *end = components + image->component_count;
    uint32_t max_h = 1, max_v = 1;
    for (const jpeg_component *c = components; c < end; c++) {
        max_h = HR_MAX(max_h, c->mcu_block_columns);
        max_v = HR_MAX(max_v, c->mcu_block_rows);
    }
    for (jpeg_component *c = components; c < end; c++) {
        if (max_h % c->mcu_block_columns || max_v % c->mcu_block_rows)
            return false;
        c->x_ratio = max_h / c->mcu_block_columns;
        c->y_ratio = max_v / c->mcu_block_rows;
        c->width = divide_up(width, c->x_ratio);
        c->height = divide_up(height, c->y_ratio);
        /* libjpeg-turbo replicates samples at other ratios, and in very narrow planes. */
        c->is_interpolated =
            c->x_ratio == 2 ? c->y_ratio <= 2 && c->width > 2 : c->x_ratio == 1 && c->y_ratio == 2;
    }

    image->mcus_per_row = divide_up(width, BLOCK_SIDE * max_h);
    image->mcu_count = image->mcus_per_row * divide_up(height, BLOCK_SIDE * max_v);
    image->mcus_per_interval =
        header->restart_interval ? header->restart_interval : image->mcu_count;
    image->interval_count = divide_up(image->mcu_count, image->mcus_per_interval);
    image->region_x = (uint32_t)region.x;
    image->region_y = (uint32_t)region.y;
    find_mcu_range(region.x, region.width, width, max_h, &image->first_mcu_column,
                   &image->mcu_column_count);
    find_mcu_range(region.y, region.height, height, max_v, &image->first_mcu_row,
                   &image->mcu_row_count);
    return true;
}

bool parse_jpeg(hr_bytes file, hr_rect region, jpeg_image *image, hr_bytes *scan)
{
    jpeg_header header = {};
    *image = (jpeg_image){};
    if (!read_segments(file, &header) || !read_components(&header, image) ||
        !compute_geometry(&header, region, image))
        return false;
    scan->data = header.scan.data + header.scan.size;
    scan->size = (size_t)(file.data + file.size - scan->data);
    /* A block takes at least two bits, so a small file cannot claim much memory or time. */
    return scan->size <= MAX_SCAN_SIZE &&
           (size_t)image->mcu_count * image->mcu_block_count <= 4 * scan->size;
}

bool copy_entropy_data(hr_bytes scan, uint32_t interval_count, uint32_t *interval_offsets,
                       uint8_t *out)
{
    const uint8_t *in = scan.data, *const in_end = in + scan.size, *const out_start = out;
    uint32_t interval = interval_offsets[0] = 0;
    for (;; in += 2) {
        const uint8_t *marker = memchr(in, 0xff, (size_t)(in_end - in));
        if (!marker)
            marker = in_end;
        out = mempcpy(out, in, (size_t)(marker - in));
        in = marker;
        if (in_end - in < 2)
            break;
        if (in[1] == 0)
            *out++ = 0xff;
        else if (in[1] == MARKER_RST0 + interval % 8 && interval + 1 < interval_count)
            interval_offsets[++interval] = 8 * (uint32_t)(out - out_start);
        else
            break;
    }
    interval_offsets[++interval] = 8 * (uint32_t)(out - out_start);
    memset(out, 0, SCAN_PADDING);
    return interval == interval_count;
}
