#include "support.h"

#include <jpeglib.h>
#include <stdlib.h>

static void *blocks[1 << 16];
static size_t block_count;
static struct {
    const hr_local *local;
    void *state;
} locals[4];
int allocations_until_failure, damage_count;

void *allocate_guarded(size_t size)
{
    void *block = malloc(HR_MAX(size, 1));
    if (!block || block_count == HR_COUNT(blocks))
        abort();
    return blocks[block_count++] = memset(block, 0xa5, size);
}

hr_bytes copy_bytes(hr_bytes bytes)
{
    return (hr_bytes){memcpy(allocate_guarded(bytes.size), bytes.data, bytes.size), bytes.size};
}

size_t release_to(size_t mark)
{
    while (block_count > mark)
        free(blocks[--block_count]);
    return block_count;
}

void reset_worker(void)
{
    for (size_t i = 0; i < HR_COUNT(locals) && locals[i].local; i++) {
        if (locals[i].local->destroy)
            locals[i].local->destroy(locals[i].state);
        free(locals[i].state);
        locals[i].local = nullptr;
    }
    release_to(0);
}

static void *worker_alloc(hr_worker *worker, size_t size)
{
    return allocations_until_failure > 0 && --allocations_until_failure == 0
               ? nullptr
               : allocate_guarded(size);
}

static void *worker_local(hr_worker *worker, const hr_local *local)
{
    size_t i = 0;
    while (locals[i].local && locals[i].local != local)
        i++;
    if (!locals[i].local)
        locals[i].state = calloc(1, local->size);
    locals[i].local = local;
    return locals[i].state;
}

static hr_status count_damage(hr_worker *worker, hr_error *err)
{
    damage_count++;
    return HR_OK;
}

hr_worker test_worker = {sizeof test_worker, worker_alloc, worker_local,
                         .report_damage = count_damage};

int32_t random_int(int32_t low, int32_t high)
{
    static unsigned short state[3] = {1, 2, 3};
    return low + (int32_t)(nrand48(state) % (high - low + 1));
}

hr_codec_picture make_test_image(int32_t width, int32_t height, int32_t channels)
{
    uint8_t *pixels = allocate_guarded((size_t)width * (size_t)height * (size_t)channels),
            *out = pixels;
    for (int y = 0; y < height; y++)
        for (int x = 0; x < width; x++)
            for (int c = 0; c < channels; c++) {
                int patch = (x / 27 + y / 19) % 5, smooth = 3 * x + (c + 1) * y;
                int values[] = {40 * c, smooth, smooth + random_int(0, 12), random_int(0, 255),
                                x / 3 % 2 * 255};
                *out++ = (uint8_t)values[patch];
            }
    return (hr_codec_picture){pixels, 0, width, height, channels};
}

const jpeg_style jpeg_styles[JPEG_STYLE_COUNT] = {
    {3, 75, 2, 2},
    {3, 95, 1, 1, .optimized = true},
    {3, 100, 1, 1},
    {3, 8, 2, 2, .optimized = true},
    {3, 90, 2, 1},
    {3, 90, 1, 2, .optimized = true},
    {3, 80, 4, 2},
    {3, 85, 1, 1, .untransformed = true},
    {1, 100, 1, 1, .optimized = true},
    {4, 90, 1, 1, .untransformed = true},
    {4, 70, 2, 2, .optimized = true},
    {3, 90, 2, 2, .restart = 1},
    {3, 98, 1, 1, .restart = 7, .optimized = true},
    {1, 60, 1, 1, .restart = 100},

    {1, 75, 2, 2},
    {3, 85, 2, 2, .progressive = true},
    {1, 85, 1, 1, .progressive = true, .restart = 5},
    {3, 85, 2, 1, .scan_per_component = true},
    {3, 85, 2, 2, .arithmetic = true},
};

static void apply_style(struct jpeg_compress_struct *info, const jpeg_style *style)
{
    static const jpeg_scan_info one_by_one[] = {{1, {0}, 0, 63}, {1, {1}, 0, 63}, {1, {2}, 0, 63}};
    jpeg_set_defaults(info);
    if (style->channels > 1)
        jpeg_set_colorspace(info, style->untransformed   ? info->in_color_space
                                  : style->channels == 3 ? JCS_YCbCr
                                                         : JCS_YCCK);
    jpeg_set_quality(info, style->quality, TRUE);
    info->comp_info[0].h_samp_factor = style->horizontal_sampling;
    info->comp_info[0].v_samp_factor = style->vertical_sampling;
    info->restart_interval = (unsigned)style->restart;
    info->optimize_coding = style->optimized;
    info->arith_code = style->arithmetic;
    if (style->progressive)
        jpeg_simple_progression(info);
    if (style->scan_per_component) {
        info->scan_info = one_by_one;
        info->num_scans = HR_COUNT(one_by_one);
    }
}

hr_bytes make_jpeg(const jpeg_style *style, int32_t width, int32_t height)
{
    hr_codec_picture image = make_test_image(width, height, style->channels);
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct info = {.err = jpeg_std_error(&errors)};
    unsigned char *data = nullptr;
    unsigned long size = 0;
    jpeg_create_compress(&info);
    jpeg_mem_dest(&info, &data, &size);
    info.image_width = (JDIMENSION)width;
    info.image_height = (JDIMENSION)height;
    info.input_components = style->channels;
    info.in_color_space = style->channels == 1   ? JCS_GRAYSCALE
                          : style->channels == 3 ? JCS_RGB
                                                 : JCS_CMYK;
    apply_style(&info, style);
    jpeg_start_compress(&info, TRUE);
    for (size_t y = 0; y < (size_t)height; y++)
        jpeg_write_scanlines(&info, &(JSAMPROW){(JSAMPROW)get_image_row(&image, y)}, 1);
    jpeg_finish_compress(&info);
    jpeg_destroy_compress(&info);
    hr_bytes kept = copy_bytes((hr_bytes){data, size});
    free(data);
    return kept;
}

hr_codec_request make_full_request(int32_t width, int32_t height, int32_t channels)
{
    return (hr_codec_request){sizeof(hr_codec_request), 0, 0, width, height, channels, HR_UINT8};
}

hr_codec_request make_random_request(int32_t width, int32_t height, int32_t channels)
{
    hr_codec_request region =
        make_full_request(random_int(1, width), random_int(1, height), channels);
    region.x = random_int(0, width - region.width);
    region.y = random_int(0, height - region.height);
    return region;
}

bool are_pixels_equal(hr_codec_rows a, hr_codec_rows b, const hr_codec_request *request)
{
    size_t size =
        (size_t)request->width * (size_t)request->channels * hr_dtype_size(request->dtype);
    for (size_t y = 0; y < (size_t)request->height; y++)
        if (memcmp(a.data + y * a.stride, b.data + y * b.stride, size) != 0)
            return false;
    return true;
}

typedef struct outcome {
    hr_status status;
    hr_error err;
    hr_codec_rows rows;
    bool is_damaged;
} outcome;

static outcome decode_with(entropy_decoder decoder, hr_bytes jpeg, const hr_codec_request *request)
{
    outcome actual = {0};
    damage_count = 0;
    actual.status =
        decode_jpeg_with(&decoder, jpeg, request, &actual.rows, &test_worker, &actual.err);
    actual.is_damaged = damage_count > 0;
    return actual;
}

static bool are_outcomes_equal(outcome a, outcome b, const hr_codec_request *request)
{
    return a.status == b.status &&
           (a.status == HR_OK
                ? a.is_damaged == b.is_damaged && are_pixels_equal(a.rows, b.rows, request)
                : strcmp(a.err.message, b.err.message) == 0);
}

const char *compare_entropy_decoders(hr_bytes jpeg, hr_codec_request request)
{
    outcome expected = decode_with(LIBRARY_DECODER, jpeg, &request);
    if (expected.status != HR_OK && expected.status != HR_ERR_DATA)
        return "the status is neither HR_OK nor HR_ERR_DATA";
    entropy_decoder best = get_best_entropy_decoder();
    for (entropy_decoder decoder = PORTABLE_DECODER; decoder <= best; decoder++)
        if (!are_outcomes_equal(decode_with(decoder, jpeg, &request), expected, &request))
            return "the custom decoder differs";

    hr_error err;
    if (annotate_jpeg_with(best, jpeg, &request.note, &test_worker, &err) != HR_OK)
        return "annotating failed";
    hr_bytes new_note = {};
    hr_codec_request first_epoch = request;
    first_epoch.note = (hr_bytes){};
    first_epoch.new_note = &new_note;
    if (!are_outcomes_equal(decode_with(best, jpeg, &first_epoch), expected, &request))
        return "the custom decoder differs while it makes checkpoints";
    if (new_note.size > 0 && (new_note.size != request.note.size ||
                              memcmp(new_note.data, request.note.data, new_note.size) != 0))
        return "decoding and annotating make different checkpoints";
    if (request.note.size == 0)
        return nullptr;
    if (request.note.size * 25 >= jpeg.size)
        return "the checkpoints are too large";
    if (!are_outcomes_equal(decode_with(best, jpeg, &request), expected, &request))
        return "the custom decoder differs with checkpoints";

    uint8_t *metadata = (uint8_t *)request.note.data;
    for (size_t i = (size_t)request.x % 16; i < request.note.size; i += 1 + jpeg.size % 23)
        metadata[i] ^= jpeg.data[jpeg.size - 1 - i];
    if (decode_with(best, jpeg, &request).status != expected.status)
        return "corrupt checkpoints change the status";
    return nullptr;
}
