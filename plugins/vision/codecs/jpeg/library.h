/* A wrapper of libjpeg for workers: it never prints or exits, turns warnings about corrupt data
 * into errors, calls no malloc for a single-scan image, and keeps no state between images. */
#pragma once

#include "jpeg.h"

#include <jpeglib.h>
#include <setjmp.h>

/* Receives libjpeg's errors by longjmp. */
typedef struct error_handler {
    struct jpeg_error_mgr manager;
    jmp_buf jump;
    hr_status status;
    hr_error *err;
} error_handler;

struct jpeg_error_mgr *init_error_handler(error_handler *handler, hr_error *err);

/* Jumps out of libjpeg with `status`. The handler's `err` must already hold the message. */
[[noreturn]] void raise_jpeg_error(error_handler *handler, hr_status status);

/* The size of a buffer that all images reuse, so that it stays in the CPU cache. Allocations beyond
 * it come from the worker. */
#ifndef JPEG_SCRATCH_SIZE
#define JPEG_SCRATCH_SIZE (1 << 20)
#endif

/* One per worker. */
typedef struct decompressor {
    struct jpeg_decompress_struct info;
    error_handler handler;
    struct jpeg_source_mgr source;
    hr_worker *worker;
    bool is_input_exhausted; /* the library has asked for bytes past the end */
    bool has_short_scan;     /* a scan has ended at a marker, before its last block */
    const hr_codec_request *sparse_request; /* see skip_unread_rows */
    size_t scratch_used;
    uint8_t scratch[JPEG_SCRATCH_SIZE];
} decompressor;

typedef hr_status (*decompress_job)(decompressor *jpeg, void *job, hr_error *err);

/* Reads the image's header, and then calls `run`, which may call any libjpeg function. */
hr_status run_with_decompressor(hr_bytes encoded, decompress_job run, void *job, hr_worker *worker,
                                hr_error *err);

/* Returns memory that lasts for the job, aligned to 64 bytes. Raises a libjpeg error if there is
 * none. */
void *allocate_scratch(decompressor *jpeg, size_t size);
