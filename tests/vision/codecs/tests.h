#pragma once

#include "../../support/support.h"
#include "support.h"

TCase *jpeg_tests(void);
TCase *entropy_tests(void);
TCase *metadata_tests(void);
TCase *png_tests(void);

static inline hr_codec_rows decode_or_abort(const hr_codec *codec, hr_bytes file,
                                            hr_codec_request request)
{
    hr_codec_rows rows;
    hr_error err;
    ck_assert_msg(codec->decode(file, &request, &rows, &test_worker, &err) == HR_OK, "%s",
                  err.message);
    return rows;
}

static inline void assert_rejected(const hr_codec *codec, hr_bytes file, hr_codec_request request,
                                   const char *cause)
{
    hr_codec_header header;
    hr_codec_rows rows;
    hr_error err;
    hr_status status = codec->read_header(file, &header, &test_worker, &err);
    if (status == HR_OK)
        status = codec->decode(file, &request, &rows, &test_worker, &err);
    ck_assert_msg(status == HR_ERR_DATA, "status %d for %zu bytes", status, file.size);
    ck_assert_msg(strstr(err.message, cause), "\"%s\" lacks \"%s\"", err.message, cause);
}

static inline void assert_region_matches(const hr_codec *codec, hr_bytes file, hr_codec_rows full,
                                         hr_codec_request region)
{
    size_t mark = release_to(SIZE_MAX);
    full.data += (size_t)region.y * full.stride +
                 (size_t)region.x * (size_t)region.channels * hr_dtype_size(region.dtype);
    ck_assert_msg(are_pixels_equal(decode_or_abort(codec, file, region), full, &region),
                  "%d x %d at (%d, %d)", region.width, region.height, region.x, region.y);
    release_to(mark);
}

/* Fails each of the worker's allocations in turn. */
static inline void assert_handles_allocation_failures(const hr_codec *codec, hr_bytes file,
                                                      hr_codec_request request)
{
    hr_codec_rows expected = decode_or_abort(codec, file, request), rows;
    for (int failing = 1; allocations_until_failure == 0; failing++) {
        hr_error err;
        allocations_until_failure = failing;
        hr_status status = codec->decode(file, &request, &rows, &test_worker, &err);
        ck_assert_msg(status == HR_OK ? are_pixels_equal(rows, expected, &request)
                                      : status == HR_ERR_MEMORY,
                      "allocation %d", failing);
    }
    allocations_until_failure = 0;
}
