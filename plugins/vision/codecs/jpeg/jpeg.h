/* The parts of the JPEG codec. */
#pragma once

#include "../common.h"

/* The implementation that decodes a baseline image's Huffman codes: libjpeg's, or a build of the
 * custom one. */
typedef enum entropy_decoder { LIBRARY_DECODER, PORTABLE_DECODER, AVX2_DECODER } entropy_decoder;

/* Every decoder up to the result works with the linked library and this processor. */
entropy_decoder get_best_entropy_decoder(void);

hr_status read_jpeg_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                           hr_error *err);
/* Decodes with `*decoder` if it supports the image, and sets it to the decoder that gave the
 * result. */
hr_status decode_jpeg_with(entropy_decoder *decoder, hr_bytes encoded,
                           const hr_codec_request *request, hr_codec_rows *rows, hr_worker *worker,
                           hr_error *err);
hr_status annotate_jpeg_with(entropy_decoder decoder, hr_bytes encoded, hr_bytes *metadata,
                             hr_worker *worker, hr_error *err);
hr_status encode_jpeg(const hr_codec_picture *image, int32_t quality, hr_bytes *encoded,
                      hr_worker *worker, hr_error *err);
