/* The first frame of a GIF, through giflib. */
#include "common.h"

#include <gif_lib.h>

typedef struct gif_reader {
    hr_bytes input; /* the unread bytes */
    GifFileType *file;
    int transparent_index; /* or NO_TRANSPARENT_COLOR */
} gif_reader;

static bool recognise(hr_bytes encoded)
{
    return has_signature(encoded, 0, "GIF87a") || has_signature(encoded, 0, "GIF89a");
}

static int read_bytes(GifFileType *file, GifByteType *out, int size)
{
    return (int)take_input(&((gif_reader *)file->UserData)->input, out, (size_t)size);
}

static hr_status fail_reading(int code, hr_error *err)
{
    const char *cause = GifErrorString(code);
    HR_NEED(code != D_GIF_ERR_NOT_ENOUGH_MEM, err);
    return hr_fail(err, HR_ERR_DATA, "the GIF is corrupt or cut short: %s",
                   cause ? cause : "it has no valid frame");
}

static bool read_extension(gif_reader *reader)
{
    int code;
    GifByteType *block;
    GraphicsControlBlock control;
    if (DGifGetExtension(reader->file, &code, &block) != GIF_OK)
        return false;
    if (code == GRAPHICS_EXT_FUNC_CODE && block &&
        DGifExtensionToGCB(block[0], block + 1, &control) == GIF_OK)
        reader->transparent_index = control.TransparentColor;
    while (block)
        if (DGifGetExtensionNext(reader->file, &block) != GIF_OK)
            return false;
    return true;
}

/* Reads up to the first frame's pixels. Close the file after a failure too. */
static hr_status open_first_frame(gif_reader *reader, hr_bytes encoded, hr_codec_header *header,
                                  hr_error *err)
{
    int code;
    *reader = (gif_reader){encoded, nullptr, NO_TRANSPARENT_COLOR};
    GifFileType *file = reader->file = DGifOpen(reader, read_bytes, &code);
    if (!file)
        return fail_reading(code, err);
    for (GifRecordType type = UNDEFINED_RECORD_TYPE; type != IMAGE_DESC_RECORD_TYPE;)
        if (DGifGetRecordType(file, &type) != GIF_OK || type == TERMINATE_RECORD_TYPE ||
            (type == EXTENSION_RECORD_TYPE && !read_extension(reader)))
            return fail_reading(file->Error, err);
    const GifImageDesc *frame = &file->Image;
    if (DGifGetImageDesc(file) != GIF_OK || frame->Width < 1 || frame->Height < 1)
        return fail_reading(file->Error, err);
    *header = (hr_codec_header){.width = HR_MAX(file->SWidth, frame->Left + frame->Width),
                                .height = HR_MAX(file->SHeight, frame->Top + frame->Height),
                                .channels = reader->transparent_index < 0 ? 3 : 4,
                                .depth = 8,
                                .orientation = 1,
                                .indexed = true};
    return HR_OK;
}

static hr_status read_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                             hr_error *err)
{
    gif_reader reader;
    hr_status status = open_first_frame(&reader, encoded, header, err);
    DGifCloseFile(reader.file, nullptr);
    return status;
}

static hr_status read_indices(const gif_reader *reader, const hr_codec_rows *rows, hr_error *err)
{
    static const struct {
        int first_row, row_step;
    } passes[] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0, 1}};
    const GifImageDesc *frame = &reader->file->Image;
    for (int pass = frame->Interlace ? 0 : 4; pass < (frame->Interlace ? 4 : 5); pass++)
        for (int y = passes[pass].first_row; y < frame->Height; y += passes[pass].row_step) {
            uint8_t *row = rows->data + (size_t)(frame->Top + y) * rows->stride + frame->Left;
            if (DGifGetLine(reader->file, row, frame->Width) != GIF_OK)
                return fail_reading(reader->file->Error, err);
        }
    return HR_OK;
}

static hr_status decode_frame(gif_reader *reader, hr_bytes encoded, const hr_codec_request *request,
                              hr_codec_rows *rows, hr_worker *worker, hr_error *err)
{
    hr_codec_header header = {};
    HR_PASS(open_first_frame(reader, encoded, &header, err));
    HR_PASS(check_request(request, (uint32_t)header.width, (uint32_t)header.height, err));
    HR_PASS(allocate_image(rows, &header, 1, request, worker, err));
    memset(rows->data, HR_MAX(0, reader->transparent_index), rows->stride * (size_t)header.height);
    HR_PASS(read_indices(reader, rows, err));

    const GifFileType *file = reader->file;
    const ColorMapObject *map = file->Image.ColorMap ? file->Image.ColorMap : file->SColorMap;
    rgba_palette palette = {};
    for (int i = 0; i < 256; i++) {
        if (!map)
            memset(palette.colors[i], i, 3);
        else if (i < map->ColorCount)
            memcpy(palette.colors[i], &map->Colors[i], 3);
        palette.colors[i][3] = i == reader->transparent_index ? 0 : 0xff;
    }
    return extract_indexed_region(rows, &palette, request, worker, err);
}

static hr_status decode(hr_bytes encoded, const hr_codec_request *request, hr_codec_rows *rows,
                        hr_worker *worker, hr_error *err)
{
    gif_reader reader;
    hr_status status = decode_frame(&reader, encoded, request, rows, worker, err);
    DGifCloseFile(reader.file, nullptr);
    return status;
}

DEFINE_DECODER(gif, "GIF", "Decodes the first frame of GIF images, with giflib.");
