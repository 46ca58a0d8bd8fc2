/* Decodes a region of a JPEG. */
#include "../entropy/entropy.h"

/* Chroma is interpolated, so the columns at the edge of a cropped decode are wrong. */
constexpr int CHROMA_MARGIN = 2;
/* The library does not interpolate chroma that is under 3 columns wide, and checks the width again
 * after a crop. */
constexpr int MIN_CROP_WIDTH = 16;
constexpr int ROWS_PER_CALL = 16;

typedef struct decode_job {
    const hr_codec_request *request;
    hr_codec_rows *rows;
    entropy_decoder decoder; /* on input the one to try; on output the one that was used */
} decode_job;

static J_COLOR_SPACE select_color_space(const struct jpeg_decompress_struct *info, int32_t channels)
{
    if (info->num_components == 4)
        return JCS_CMYK;
    if (info->num_components == 1 && channels < 3)
        return JCS_GRAYSCALE;
    return channels == 4 ? JCS_EXT_RGBA : JCS_RGB;
}

/* The library does not report a file that ends between two scans. */
static bool lacks_scans(const struct jpeg_decompress_struct *info)
{
    for (int c = 0; c < info->num_components; c++) {
        if (!info->comp_info[c].quant_table)
            return true;
        for (int k = 0; info->progressive_mode && k < DCTSIZE2; k++)
            if (info->coef_bits[c][k] != 0)
                return true;
    }
    return false;
}

typedef struct marker_summary {
    int64_t scan_count;
    bool has_end_marker;
} marker_summary;

/* Walks the markers from within the first scan. It decodes nothing, because a scan of a few bytes
 * can cost the library a pass over all blocks. */
static marker_summary summarize_markers(struct jpeg_decompress_struct *info)
{
    constexpr uint8_t LAST_RESTART = JPEG_RST0 + 7;
    constexpr uint8_t START_OF_SCAN = 0xda;
    constexpr uint8_t FIRST_SEGMENT = 0xc0;
    const uint8_t *cursor = info->src->next_input_byte, *end = cursor + info->src->bytes_in_buffer;
    if (!jpeg_has_multiple_scans(info) && end - cursor >= 2 && end[-2] == 0xff &&
        end[-1] == JPEG_EOI)
        return (marker_summary){1, true};
    int64_t scan_count = 1;
    while ((cursor = memchr(cursor, 0xff, (size_t)(end - cursor))) && end - cursor >= 2) {
        uint8_t marker = *++cursor;
        if (marker == JPEG_EOI)
            return (marker_summary){scan_count, true};
        scan_count += marker == START_OF_SCAN && jpeg_has_multiple_scans(info);
        if (marker >= FIRST_SEGMENT && marker < 0xff &&
            (marker < JPEG_RST0 || marker > LAST_RESTART) && end - cursor >= 3)
            cursor += HR_MIN(1 + (ptrdiff_t)read_big_endian16(cursor + 1), end - cursor);
    }
    return (marker_summary){scan_count, false};
}

static hr_status check_scans(int64_t scan_count, const hr_codec_request *request, hr_error *err)
{
    bool has_limit =
        request->struct_size > offsetof(hr_codec_request, max_scans) && request->max_scans;
    int64_t limit = has_limit ? request->max_scans : HR_MAX_SCANS;
    if (scan_count <= limit)
        return HR_OK;
    return hr_fail(err, HR_ERR_DATA,
                   "the JPEG has %" PRId64 " scans, more than max_scans, which is %" PRId64,
                   scan_count, limit);
}

/* Narrows the output to the region's columns, plus a margin, and returns the first column. */
static JDIMENSION crop_columns(struct jpeg_decompress_struct *info, const hr_codec_request *request)
{
    int32_t margin = info->max_h_samp_factor > 1 ? CHROMA_MARGIN : 0;
    int32_t right = HR_MAX(request->x + request->width + margin, MIN_CROP_WIDTH);
    right = HR_MIN(right, (int32_t)info->output_width);
    int32_t left = HR_MIN(request->x - margin, right - MIN_CROP_WIDTH);
    JDIMENSION first = (JDIMENSION)HR_MAX(left, 0), width = (JDIMENSION)right - first;
    jpeg_crop_scanline(info, &first, &width);
    return first;
}

/* Allocates misaligned rows: the library writes aligned ones with non-temporal stores, but the
 * caller reads them next. */
static hr_status allocate_misaligned_rows(hr_codec_rows *rows, size_t size, int32_t count,
                                          hr_worker *worker, hr_error *err)
{
    HR_PASS(allocate_codec_rows(rows, (size + 8 + 15) / 16 * 16, count, worker, err));
    rows->data += 8;
    return HR_OK;
}

static void read_rows(struct jpeg_decompress_struct *info, const hr_codec_rows *rows, size_t count)
{
    for (size_t row_count = 0; row_count < count;) {
        JSAMPROW pointers[ROWS_PER_CALL];
        size_t requested_count = HR_MIN(count - row_count, ROWS_PER_CALL);
        for (size_t i = 0; i < requested_count; i++)
            pointers[i] = rows->data + (row_count + i) * rows->stride;
        row_count += jpeg_read_scanlines(info, pointers, (JDIMENSION)requested_count);
    }
}

/* Decodes to the last row, so that a truncated file fails whichever region is requested. */
static void discard_remaining_rows(decompressor *jpeg)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    size_t row_size = (size_t)info->output_width * (size_t)info->output_components;
    hr_codec_rows discarded = {allocate_scratch(jpeg, row_size), .stride = 0};
    read_rows(info, &discarded, info->output_height - info->output_scanline);
}

/* In place. Inks are stored inverted, as Adobe's programs write them and Pillow reads them. */
static void convert_cmyk_to_rgb(const hr_codec_rows *rows, const hr_codec_request *request)
{
    for (size_t y = 0; y < (size_t)request->height; y++) {
        uint8_t *row = rows->data + y * rows->stride;
        for (size_t x = 0; x < (size_t)request->width; x++) {
            unsigned white = row[4 * x + 3];
            for (size_t c = 0; c < 3; c++)
                row[3 * x + c] = hr_convert_ink(row[4 * x + c], white);
        }
    }
}

static hr_status decode_region(decompressor *jpeg, void *argument, hr_error *err)
{
    decode_job *job = argument;
    const hr_codec_request *request = job->request;
    hr_codec_rows *rows = job->rows;
    struct jpeg_decompress_struct *info = &jpeg->info;
    HR_PASS(check_request(request, info->image_width, info->image_height, err));
    marker_summary markers = summarize_markers(info);
    HR_PASS(check_scans(markers.scan_count, request, err));

    size_t max_memory = request->max_memory ? request->max_memory : hr_codec_memory(0);
    info->mem->max_memory_to_use = (long)HR_MIN(max_memory, (size_t)INT64_MAX);
    info->out_color_space = select_color_space(info, request->channels);
    info->dct_method = request->flags & HR_DECODE_FAST ? JDCT_IFAST : JDCT_ISLOW;
    jpeg_start_decompress(info);
    bool is_incomplete = lacks_scans(info);
    if (is_incomplete && !(jpeg->has_short_scan && markers.has_end_marker))
        return hr_fail(err, HR_ERR_DATA, "the JPEG is cut short: it lacks its last scans");

    /* The library smooths the blocks of an incomplete image with their neighbours, which a crop
     * hides. */
    uint32_t first_column = is_incomplete ? 0 : crop_columns(info, request);
    int32_t channels = info->output_components;
    HR_PASS(allocate_misaligned_rows(rows, (size_t)info->output_width * (size_t)channels,
                                     request->height, jpeg->worker, err));
    if (job->decoder != LIBRARY_DECODER &&
        !(markers.has_end_marker &&
          install_entropy_decoder(jpeg, job->decoder, request, first_column)))
        job->decoder = LIBRARY_DECODER;
    jpeg_skip_scanlines(info, (JDIMENSION)request->y);
    bool needs_no_conversion = channels == request->channels && request->dtype == HR_UINT8 &&
                               info->out_color_space != JCS_CMYK;
    if (request->rows_read && needs_no_conversion && job->decoder != LIBRARY_DECODER)
        skip_unread_rows(jpeg, request);
    read_rows(info, rows, (size_t)request->height);
    if (!markers.has_end_marker)
        discard_remaining_rows(jpeg);
    if (jpeg->has_short_scan) {
        hr_error_set(err,
                     "the JPEG's scan ends early; a loader decodes it without the missing blocks");
        HR_PASS(jpeg->worker->report_damage(jpeg->worker, err));
    }
    rows->data += ((size_t)request->x - first_column) * (size_t)channels;

    if (info->out_color_space == JCS_CMYK) {
        convert_cmyk_to_rgb(rows, request);
        channels = 3;
    }
    return convert_rows(rows, channels, HR_UINT8, request, jpeg->worker, err);
}

hr_status decode_jpeg_with(entropy_decoder *decoder, hr_bytes encoded,
                           const hr_codec_request *request, hr_codec_rows *rows, hr_worker *worker,
                           hr_error *err)
{
    decode_job job = {request, rows, *decoder};
    hr_status status = run_with_decompressor(encoded, decode_region, &job, worker, err);
    if (status == ENTROPY_FALLBACK) {
        job.decoder = LIBRARY_DECODER;
        status = run_with_decompressor(encoded, decode_region, &job, worker, err);
    }
    *decoder = job.decoder;
    return status;
}

typedef struct checkpoint_job {
    entropy_decoder decoder;
    hr_bytes *metadata;
} checkpoint_job;

static hr_status run_checkpoint_job(decompressor *jpeg, void *argument, hr_error *err)
{
    const checkpoint_job *job = argument;
    if (job->decoder == LIBRARY_DECODER || jpeg_has_multiple_scans(&jpeg->info))
        return HR_OK;
    jpeg_start_decompress(&jpeg->info);
    *job->metadata = make_checkpoints(jpeg, job->decoder);
    return HR_OK;
}

hr_status annotate_jpeg_with(entropy_decoder decoder, hr_bytes encoded, hr_bytes *metadata,
                             hr_worker *worker, hr_error *err)
{
    *metadata = (hr_bytes){0};
    hr_status status = run_with_decompressor(encoded, run_checkpoint_job,
                                             &(checkpoint_job){decoder, metadata}, worker, err);
    return status == HR_ERR_DATA ? HR_OK : status; /* decoding will report it */
}
