/* The built-in codecs. */
#pragma once

#include <headrace/codec.h>
#include <headrace/plugin.h>

extern const hr_codec jpeg_codec, png_codec, webp_codec, bmp_codec, gif_codec, ppm_codec,
    tiff_codec, avif_codec;
extern const hr_service jpeg_service, png_service, webp_service, bmp_service, gif_service,
    ppm_service, tiff_service, avif_service;

/* The plugin's `details`: the library versions, and the entropy decoder for baseline JPEG. */
const char *get_codec_details(void);
