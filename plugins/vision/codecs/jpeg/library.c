#include "library.h"

#include <jerror.h>

constexpr int ALIGNMENT = 64;

void raise_jpeg_error(error_handler *handler, hr_status status)
{
    handler->status = status;
    longjmp(handler->jump, 1);
}

static void on_error(j_common_ptr info)
{
    error_handler *handler = (error_handler *)info->err;
    int code = info->err->msg_code;
    if (code == JERR_OUT_OF_MEMORY)
        raise_jpeg_error(handler, hr_fail(handler->err, HR_ERR_MEMORY, "out of memory"));
    if (code == JERR_NO_BACKING_STORE)
        raise_jpeg_error(handler, hr_fail(handler->err, HR_ERR_DATA,
                                          "the JPEG has several scans, which need more than %ld MB",
                                          info->mem->max_memory_to_use >> 20));
    if (info->is_decompressor && ((decompressor *)info)->is_input_exhausted)
        raise_jpeg_error(handler, hr_fail(handler->err, HR_ERR_DATA, "the JPEG is cut short"));
    char message[JMSG_LENGTH_MAX];
    info->err->format_message(info, message);
    raise_jpeg_error(handler, hr_fail(handler->err, HR_ERR_DATA, "bad JPEG: %s", message));
}

/* Whether warning `code` means that a marker of the file ends a scan, or one of its restart
 * intervals, early. */
static bool is_short_scan_warning(decompressor *jpeg, int code)
{
    if (jpeg->is_input_exhausted || (code != JWRN_HIT_MARKER && code != JWRN_MUST_RESYNC))
        return false;
    int marker = jpeg->info.unread_marker;
    if (marker >= JPEG_RST0 && marker < JPEG_RST0 + 8)
        return code == JWRN_HIT_MARKER && jpeg->info.restart_interval > 0;
    return marker == JPEG_EOI || jpeg_has_multiple_scans(&jpeg->info);
}

/* Turns a warning into an error, unless it is harmless or the library recovers as it does in
 * Pillow. */
static void on_message(j_common_ptr info, int level)
{
    int code = info->err->msg_code;
    if (info->is_decompressor && is_short_scan_warning((decompressor *)info, code)) {
        ((decompressor *)info)->has_short_scan = true;
        return;
    }
    if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_JFIF_MAJOR &&
        code != JWRN_ADOBE_XFORM && code != JWRN_NOT_SEQUENTIAL)
        on_error(info);
}

struct jpeg_error_mgr *init_error_handler(error_handler *handler, hr_error *err)
{
    jpeg_std_error(&handler->manager);
    handler->manager.error_exit = on_error;
    handler->manager.emit_message = on_message;
    handler->err = err;
    return &handler->manager;
}

/* Supplies an end marker, once. Huffman decoding then fails only if it lacks bits that it needs.
 * Arithmetic decoding reads zeros after a marker, so it would not detect truncation. */
static boolean on_end_of_data(j_decompress_ptr info)
{
    static const JOCTET end_marker[] = {0xff, JPEG_EOI};
    decompressor *jpeg = (decompressor *)info;
    bool was_exhausted = jpeg->is_input_exhausted;
    jpeg->is_input_exhausted = true;
    if (was_exhausted || info->arith_code)
        ERREXIT(info, JERR_INPUT_EOF);
    jpeg->source.next_input_byte = end_marker;
    jpeg->source.bytes_in_buffer = sizeof end_marker;
    return TRUE;
}

static void skip_bytes(j_decompress_ptr info, long count)
{
    size_t skipped = HR_MIN((size_t)HR_MAX(count, 0), info->src->bytes_in_buffer);
    info->src->next_input_byte += skipped;
    info->src->bytes_in_buffer -= skipped;
}

static void do_nothing(j_decompress_ptr info)
{
}

static size_t align_size(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

void *allocate_scratch(decompressor *jpeg, size_t size)
{
    size_t padded = align_size(size);
    uint8_t *memory = jpeg->scratch + jpeg->scratch_used;
    if (padded + ALIGNMENT <= sizeof jpeg->scratch - jpeg->scratch_used)
        jpeg->scratch_used += padded;
    else
        memory = jpeg->worker->alloc(jpeg->worker, padded + ALIGNMENT);
    if (!memory)
        ERREXIT(&jpeg->info, JERR_OUT_OF_MEMORY);
    return memory + -(uintptr_t)memory % ALIGNMENT;
}

static void *allocate(j_common_ptr info, int pool, size_t size)
{
    return allocate_scratch((decompressor *)info, size);
}

/* The library's SIMD code requires aligned and padded rows. */
static JSAMPARRAY allocate_rows(j_common_ptr info, int pool, JDIMENSION width, JDIMENSION count)
{
    size_t stride = align_size(width);
    JSAMPARRAY rows = allocate(info, pool, count * sizeof *rows);
    JSAMPLE *samples = allocate(info, pool, count * stride);
    for (size_t y = 0; y < count; y++)
        rows[y] = samples + y * stride;
    return rows;
}

static void create_decompressor(decompressor *jpeg)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    jpeg_create_decompress(info);
    info->mem->alloc_small = allocate;
    info->mem->alloc_large = allocate;
    info->mem->alloc_sarray = allocate_rows;
    jpeg->source = (struct jpeg_source_mgr){.init_source = do_nothing,
                                            .fill_input_buffer = on_end_of_data,
                                            .skip_input_data = skip_bytes,
                                            .resync_to_restart = jpeg_resync_to_restart,
                                            .term_source = do_nothing};
    info->src = &jpeg->source;
}

static void destroy_decompressor(void *state)
{
    jpeg_destroy_decompress(&((decompressor *)state)->info);
}

static void start_image(decompressor *jpeg, hr_bytes encoded)
{
    struct jpeg_decompress_struct *info = &jpeg->info;
    if (!info->src) {
        jpeg_destroy_decompress(info); /* frees the state of a failed creation */
        create_decompressor(jpeg);
    }
    /* The library would use the last image's tables for any that this one lacks. */
    memset((void *)info->quant_tbl_ptrs, 0, sizeof info->quant_tbl_ptrs);
    memset((void *)info->dc_huff_tbl_ptrs, 0, sizeof info->dc_huff_tbl_ptrs);
    memset((void *)info->ac_huff_tbl_ptrs, 0, sizeof info->ac_huff_tbl_ptrs);
    info->arith_code = FALSE;
    jpeg->scratch_used = 0;
    jpeg->source.next_input_byte = encoded.data;
    jpeg->source.bytes_in_buffer = encoded.size;
    jpeg_read_header(info, TRUE);
}

static hr_status try_job(decompressor *jpeg, hr_bytes encoded, decompress_job run, void *job)
{
    if (setjmp(jpeg->handler.jump))
        return jpeg->handler.status;
    start_image(jpeg, encoded);
    return run(jpeg, job, jpeg->handler.err);
}

hr_status run_with_decompressor(hr_bytes encoded, decompress_job run, void *job, hr_worker *worker,
                                hr_error *err)
{
    static const hr_local per_worker = {sizeof(decompressor), destroy_decompressor};
    decompressor *jpeg = worker->local(worker, &per_worker);
    HR_NEED(jpeg, err);
    jpeg->worker = worker;
    jpeg->is_input_exhausted = jpeg->has_short_scan = false;
    jpeg->info.err = init_error_handler(&jpeg->handler, err);
    hr_status status = try_job(jpeg, encoded, run, job);
    jpeg_abort_decompress(&jpeg->info);
    return status;
}
