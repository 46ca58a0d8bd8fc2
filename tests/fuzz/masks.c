/* Encoded polygons and run lengths. A region of an accepted mask equals that part of the whole. */
#include "fuzz.h"

#include "mask_raster.h"

static const uint8_t *rasterize_region(hr_bytes mask, hr_extent size, hr_rect region)
{
    uint8_t *pixels =
        guarded_worker.alloc(&guarded_worker, (size_t)((region.height + 1) * region.width));
    rasterize_mask(mask, size, region, pixels);
    return pixels;
}

void try_input(hr_bytes input)
{
    const hr_extent size = {1, 6, 7};
    hr_rect region = {(int64_t)take_number(&input, 1) % size.width};
    region.y = (int64_t)take_number(&input, 1) % size.height;
    region.width = 1 + (int64_t)take_number(&input, 1) % (size.width - region.x);
    region.height = 1 + (int64_t)take_number(&input, 1) % (size.height - region.y);
    hr_error err = {""};
    if (!accepted(validate_mask(input, size, &err), &err))
        return;
    const uint8_t *whole = rasterize_region(input, size, (hr_rect){0, 0, size.width, size.height});
    const uint8_t *part = rasterize_region(input, size, region);
    for (int64_t y = region.y; y < region.y + region.height; y++)
        for (int64_t x = region.x; x < region.x + region.width; x++, part++)
            REQUIRE(*part <= 1 && *part == whole[y * size.width + x]);
}

void prepare(void)
{
    add_seed(LITERAL("\1\1\3\3P1355d00Fd04000?>0A"));
    add_seed(LITERAL("\2\0\3\4R16734:6"));
    add_seed(LITERAL("\0\0\0\0R167:P1"));
    add_seed(LITERAL("\0\0\0\0E1message"));
}
