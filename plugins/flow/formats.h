/* Parsers for the file formats of flow datasets. A raster points into the file's content. */
#ifndef FLOW_FORMATS_H
#define FLOW_FORMATS_H

#include <headrace/types.h>

/* Contiguous rows. */
typedef struct {
    hr_bytes data;
    int32_t height, width, channels;
} raster;

/* Whether the first bytes are those of any Netpbm format. */
bool is_netpbm(hr_bytes file);
/* Binary PPM or PGM, of 8 bits. */
[[nodiscard]] hr_status read_netpbm(hr_bytes file, raster *pixels, hr_error *err);
/* Middlebury's .flo: pairs of float32. */
[[nodiscard]] hr_status read_flo(hr_bytes file, raster *flow, hr_error *err);

/* Whether the first bytes are those of a PFM file, of one or three channels. */
bool is_pfm(hr_bytes file);
/* Parses a 3-channel PFM file. `values` points into `file`, with the bottom row first. */
[[nodiscard]] hr_status read_pfm(hr_bytes file, raster *values, bool *is_big_endian, hr_error *err);
/* Writes the first two channels of `values` to `flow`, with the top row first. */
void convert_pfm_flow(const raster *values, bool is_big_endian, float *flow);
/* Converts one row of KITTI's pixels, (64 u + 32768, 64 v + 32768, valid), to `flow`. */
void convert_kitti_row(const uint16_t *pixels, int32_t width, float *flow);

[[nodiscard]] hr_status check_size_limits(int64_t height, int64_t width, hr_error *err);

#endif
