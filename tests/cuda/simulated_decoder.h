/* Compares the JPEG kernels with the CPU's codec, for the tests and the fuzzer. */
#pragma once

#include <headrace/codec.h>

typedef enum decoder_outcome : uint8_t {
    OUTCOME_UNSUPPORTED, /* the host's parser leaves the file to the CPU */
    OUTCOME_FLAGGED,     /* a kernel has set the error flag */
    OUTCOME_EQUAL,
    OUTCOME_DIFFERENT, /* in its pixels, or because the CPU reports an error or damage */
} decoder_outcome;

/* Each buffer is an allocation of the exact size, which a sanitizer guards. */
decoder_outcome compare_simulated_decoder(hr_bytes jpeg, const hr_codec_request *request);
