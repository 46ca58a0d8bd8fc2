#include "color.h"

#include "kernels.h"

#include <libavutil/pixdesc.h>

/* Sets the weights of red and blue in luma. An untagged video is BT.601, as in swscale. */
static hr_status get_luma_weights(enum AVColorSpace space, double *red, double *blue, hr_error *err)
{
    switch (space) {
    case AVCOL_SPC_BT709: *red = 0.2126, *blue = 0.0722; return HR_OK;
    case AVCOL_SPC_FCC: *red = 0.30, *blue = 0.11; return HR_OK;
    case AVCOL_SPC_SMPTE240M: *red = 0.212, *blue = 0.087; return HR_OK;
    case AVCOL_SPC_BT2020_NCL: *red = 0.2627, *blue = 0.0593; return HR_OK;
    case AVCOL_SPC_RGB: /* on YUV planes, this is an encoder that left the tag at zero */
    case AVCOL_SPC_UNSPECIFIED:
    case AVCOL_SPC_RESERVED:
    case AVCOL_SPC_BT470BG:
    case AVCOL_SPC_SMPTE170M: *red = 0.299, *blue = 0.114; return HR_OK;
    default:
        return hr_fail(err, HR_ERR_DATA, "has the colour matrix %d, which is not supported",
                       (int)space);
    }
}

/* `gain` is in levels for each step of a sample. */
static int16_t to_fixed_point(double gain, int16_t scale)
{
    return (int16_t)lrint(gain * LEVEL_UNIT * 0x1p16 / scale);
}

static hr_status build_matrix(const AVFrame *frame, const AVPixFmtDescriptor *format,
                              color_matrix *matrix, hr_error *err)
{
    const int depth = format->comp[0].depth, step = 1 << (depth - 8);
    const bool is_rgb = format->flags & AV_PIX_FMT_FLAG_RGB;
    const bool is_full =
        is_rgb || frame->color_range == AVCOL_RANGE_JPEG || strstr(format->name, "yuvj");
    const double full_gain = 255.0 / ((1 << depth) - 1);
    const int16_t luma_scale = (int16_t)(1 << (15 - depth)), scale = (int16_t)(2 * luma_scale);
    *matrix = (color_matrix){
        .black = (int16_t)(is_full ? 0 : 16 * step),
        .neutral = (int16_t)(128 * step),
        .luma_scale = luma_scale,
        .chroma_scale = scale,
        .luma_gain = to_fixed_point(is_full ? full_gain : 255.0 / (219 * step), luma_scale),
        .is_rgb = is_rgb};
    if (is_rgb || format->nb_components < 3)
        return HR_OK;
    double red, blue;
    HR_PASS(get_luma_weights(frame->colorspace, &red, &blue, err));
    const double chroma_gain = is_full ? full_gain : 255.0 / (224 * step), green = 1 - red - blue;
    const double v_to_red = 2 * (1 - red) * chroma_gain, u_to_blue = 2 * (1 - blue) * chroma_gain;
    matrix->v_to_red = to_fixed_point(v_to_red, scale);
    matrix->u_to_green = to_fixed_point(-u_to_blue * blue / green, scale);
    matrix->v_to_green = to_fixed_point(-v_to_red * red / green, scale);
    matrix->u_to_blue = to_fixed_point(u_to_blue, scale);
    return HR_OK;
}

static bool is_supported_format(const AVPixFmtDescriptor *format)
{
    const int depth = format->comp[0].depth;
    return depth >= 8 && depth <= 14 && format->comp[0].step == (depth > 8 ? 2 : 1) &&
           format->log2_chroma_w <= 1;
}

hr_status convert_region(const AVFrame *frame, hr_rect region, hr_codec_rows *rows,
                         hr_worker *worker, hr_error *err)
{
    const AVPixFmtDescriptor *format = av_pix_fmt_desc_get((enum AVPixelFormat)frame->format);
    if (!is_supported_format(format))
        return hr_fail(err, HR_ERR_DATA, "has the pixel format %s, which is not supported",
                       format->name);
    plane_rows in = {.is_16_bit = format->comp[0].depth > 8,
                     .is_subsampled = format->log2_chroma_w > 0};
    color_matrix matrix;
    HR_PASS(build_matrix(frame, format, &matrix, err));

    /* A row starts at the first pixel of a chroma sample. */
    const int64_t margin = in.is_subsampled ? region.x % 2 : 0, left = region.x - margin;
    const size_t width = (size_t)(region.width + margin), stride = 3 * width;
    uint8_t *out = worker->alloc(worker, stride * (size_t)region.height + HR_CODEC_SLACK);
    HR_NEED(out, err);
    *rows = (hr_codec_rows){out + 3 * margin, stride};
    row_converter *convert_row = select_row_converter();
    for (int64_t y = region.y; y < region.y + region.height; y++, out += stride) {
        for (int c = 0; c < 3; c++) {
            /* Grey has no chroma, and a matrix that ignores it. */
            const int plane = format->comp[format->nb_components >= 3 ? c : 0].plane;
            in.planes[c] = frame->data[plane] +
                           (c ? y >> format->log2_chroma_h : y) * frame->linesize[plane] +
                           ((c ? left >> format->log2_chroma_w : left) << in.is_16_bit);
        }
        convert_row(out, &in, width, &matrix);
    }
    return HR_OK;
}
