/* Image codecs. A plugin registers one as a service whose id starts with HR_CODEC_PREFIX, such as
 * "codec/1/webp"; the built-in ones are "codec/1/jpeg" and "codec/1/png".
 *
 * Every function may be called by any worker, concurrently. A codec that needs a decoder per
 * thread keeps it with worker->local. A bad image is HR_ERR_DATA. */
#ifndef HEADRACE_CODEC_H
#define HEADRACE_CODEC_H

#include <headrace/params.h>
#include <headrace/value.h>

#define HR_CODEC_PREFIX "codec/1/"
#define HR_CODEC_JPEG HR_CODEC_PREFIX "jpeg"
#define HR_CODEC_PNG HR_CODEC_PREFIX "png"

#define HR_MAX_PIXELS 134217728
#define HR_MAX_SCANS 500

/* The entries of a parameter table for two int64_t members that hold these limits. */
#define HR_IMAGE_LIMIT_PARAMS(owner, pixels, scans)                                                \
    HR_PARAM_NAMED("max_pixels", owner, pixels, "134217728",                                       \
                   "Maximum pixels of an image or a frame.", .min = 1, .max = 0x1p40,              \
                   .flags = HR_LIMIT),                                                             \
        HR_PARAM_NAMED("max_scans", owner, scans, "500", "Maximum scans of a JPEG.", .min = 1,     \
                       .max = INFINITY, .flags = HR_LIMIT)

/* This many bytes after the end of decoded rows may be read, so that kernels need no tail loop. */
#define HR_CODEC_SLACK 64

typedef struct hr_codec_header {
    int32_t width, height; /* at least 1, as stored: `orientation` is not applied */
    int32_t channels;      /* 1 grey, 2 grey and alpha, 3 colour (also CMYK), 4 colour and alpha */
    int32_t depth;         /* bits per stored sample */
    int32_t orientation;   /* EXIF's 1 to 8; 1 where the image has none */
    bool indexed;          /* it stores indices into a palette */
} hr_codec_header;

enum {
    /* JPEG: the fast, less accurate IDCT. */
    HR_DECODE_FAST = 1,
    /* The samples are labels or measurements, as in a mask or a depth map: one channel gives
     * palette indices, and no value is scaled. An image whose values would be lost is rejected. */
    HR_DECODE_VALUES = 2,
};

/* What to decode. The caller has read the header, and checked the size against its limits. */
typedef struct hr_codec_request {
    uint32_t struct_size;
    int32_t x, y, width, height; /* the region: not empty, and inside the image */
    int32_t channels;            /* 1 to 4, as in the header; converted as Pillow would */
    hr_dtype dtype;              /* HR_UINT8, or HR_UINT16 in host byte order */
    uint32_t flags;
    size_t max_memory; /* for the codec's working memory, excluding the result; 0 is 1 GiB */
    hr_bytes note;     /* the metadata that `annotate` made of these bytes, or empty; other
                        * metadata may give wrong pixels, but must be memory-safe */
    /* NULL, or for each row of the region whether it will be read. Others may be left unset. */
    const bool *rows_read;
    int64_t max_scans; /* passes over a progressive image; 0 is HR_MAX_SCANS */
    /* Since ABI 1.1. NULL, or where `decode` may put what `annotate` would make, if that adds
     * little work. The caller then passes it as `note` in later epochs. */
    hr_bytes *new_note;
} hr_codec_request;

/* What a progressive JPEG of this many pixels may need as `max_memory`: a 16-bit coefficient for
 * each of four channels, plus headroom for the blocks at its edges. */
static inline size_t hr_codec_memory(int64_t pixels)
{
    return HR_MAX((size_t)pixels * 9, (size_t)1 << 30);
}

/* Rows of pixels with interleaved channels. */
typedef struct hr_codec_rows {
    uint8_t *data; /* the first pixel */
    size_t stride; /* bytes from one row to the next */
} hr_codec_rows;

/* 8-bit pixels to encode. */
typedef struct hr_codec_picture {
    const uint8_t *data;
    size_t stride; /* 0 if the rows have no gaps */
    int32_t width, height, channels;
} hr_codec_picture;

typedef struct hr_codec {
    uint32_t struct_size;
    const char *name; /* for messages: "JPEG" */
    /* Returns whether `encoded` starts with this format's signature. */
    bool (*recognise)(hr_bytes encoded);
    /* Called for every sample, so it should decode nothing. */
    hr_status (*read_header)(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                             hr_error *err);
    /* Decodes the region into memory from `worker`, which the caller may modify. A codec may decode
     * more and point into it. The pixels equal that region of a full decode. */
    hr_status (*decode)(hr_bytes encoded, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err);
    /* Optional: makes metadata, in memory from `worker`, with which regions of this image decode
     * faster, to the same pixels. `note` is empty if no metadata would help. */
    hr_status (*annotate)(hr_bytes encoded, hr_bytes *note, hr_worker *worker, hr_error *err);
    /* Optional: encodes into memory from `worker`. Lossy formats take a quality from 1 to 100. */
    hr_status (*encode)(const hr_codec_picture *picture, int32_t quality, hr_bytes *encoded,
                        hr_worker *worker, hr_error *err);
} hr_codec;

#endif
