/* libavcodec's decoders, fed from a packet table. */
#pragma once

#include "table.h"

#include <libavcodec/avcodec.h>

/* Fails for a codec that is not supported. */
hr_status find_decoder(int32_t codec_id, const AVCodec **codec, hr_error *err);

/* Opens a decoder, or takes the one that this worker released. */
hr_status acquire_decoder(const packet_table *table, AVCodecContext **decoder, hr_worker *worker,
                          hr_error *err);
/* Frees `decoder`, which may be null, or keeps it for the worker's next video. */
void release_decoder(AVCodecContext *decoder, hr_worker *worker);

/* Sends packet number `index`, which becomes the pts of its frame. Returns FFmpeg's code. */
int send_packet(AVCodecContext *decoder, const packet_table *table, uint32_t index,
                const uint8_t *data);

/* Decodes the start of a stream if only that can complete its table: to find the frame size where
 * the container has none, and which of the frames shown before the first key frame are decodable. A
 * stream with no presentation timestamps is refused if it reorders frames. */
hr_status probe_first_frames(packet_table *table, const hr_blob *file, bool has_no_pts,
                             int64_t max_pixels, hr_worker *worker, hr_error *err);
