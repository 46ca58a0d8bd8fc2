/* Skips the upsampling and colour conversion of rows that the caller will not read. */
#include "entropy.h"
#include "library_modules.h"

/* Replaces libjpeg's post_process_data, which processes one group of rows at each call. */
static void finish_rows(j_decompress_ptr info, JSAMPIMAGE planes, JDIMENSION *group,
                        JDIMENSION group_count, JSAMPARRAY out, JDIMENSION *row,
                        JDIMENSION row_count)
{
    const hr_codec_request *request = ((decompressor *)info)->sparse_request;
    JDIMENSION y = info->output_scanline + *row, height = (JDIMENSION)info->max_v_samp_factor;
    if (y % height == 0 && *row + height <= row_count &&
        !memchr(request->rows_read + (y - (JDIMENSION)request->y), true, height)) {
        ++*group;
        *row += height;
    } else {
        ((row_group_module *)info->upsample)
            ->process(info, planes, group, group_count, out, row, row_count);
    }
}

void skip_unread_rows(decompressor *jpeg, const hr_codec_request *request)
{
    jpeg->sparse_request = request;
    ((row_group_module *)jpeg->info.post)->process = finish_rows;
}
