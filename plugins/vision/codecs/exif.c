#include "common.h"

constexpr int ORIENTATION_TAG = 0x112;
constexpr int TYPE_SHORT = 3;
constexpr int ENTRY_SIZE = 12;

static uint32_t read_tiff_number(hr_bytes tiff, size_t offset, size_t size)
{
    bool big_endian = tiff.data[0] == 'M';
    uint32_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | tiff.data[offset + (big_endian ? i : size - 1 - i)];
    return number;
}

int32_t read_exif_orientation(hr_bytes tiff)
{
    if (tiff.size < 8 || (memcmp(tiff.data, "II*\0", 4) != 0 && memcmp(tiff.data, "MM\0*", 4) != 0))
        return 1;
    size_t offset = read_tiff_number(tiff, 4, 4);
    if (offset > tiff.size - 2)
        return 1;
    uint32_t entry_count = read_tiff_number(tiff, offset, 2);
    for (offset += 2; entry_count > 0 && tiff.size - offset >= ENTRY_SIZE;
         entry_count--, offset += ENTRY_SIZE) {
        if (read_tiff_number(tiff, offset, 2) != ORIENTATION_TAG)
            continue;
        uint32_t value = read_tiff_number(
            tiff, offset + 8, read_tiff_number(tiff, offset + 2, 2) == TYPE_SHORT ? 2 : 4);
        return value >= 1 && value <= 8 ? (int32_t)value : 1;
    }
    return 1;
}
