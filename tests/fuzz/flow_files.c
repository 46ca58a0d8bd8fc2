/* The parsers of `pack flow`. Each either reports an error, or gives a raster that ends at the end
 * of the file, or complete pairs. */
#include "fuzz.h"

#include "flow.h"
#include "formats.h"
#include "pairs.h"

static void check_raster(hr_status (*read)(hr_bytes, raster *, hr_error *), hr_bytes file,
                         size_t value_size)
{
    raster r;
    hr_error err = {""};
    if (!accepted(read(file, &r, &err), &err))
        return;
    REQUIRE(is_valid_size(r.height, r.width) && r.data.size < file.size);
    REQUIRE(r.data.size == (size_t)r.height * (size_t)r.width * (size_t)r.channels * value_size);
    REQUIRE(r.data.data == file.data + (file.size - r.data.size));
}

static void check_pfm(hr_bytes file)
{
    raster values;
    bool is_big_endian;
    hr_error err = {""};
    if (!accepted(read_pfm(file, &values, &is_big_endian, &err), &err))
        return;
    REQUIRE(values.data.data == file.data + (file.size - values.data.size));
    float *flow = malloc(values.data.size / 3 * 2);
    convert_pfm_flow(&values, is_big_endian, flow);
    free(flow);
}

static void check_list(hr_bytes file)
{
    hr_error err = {""};
    pair_list pairs;
    if (!accepted(find_pairs(call_reading(file), "directory/list", &pairs, &err), &err))
        return;
    for (size_t i = 0; i < pairs.count; i++)
        for (int role = 0; role < FILES_IN_PAIR; role++)
            REQUIRE(strchr(pairs.items[i].paths[role], '/'));
}

static void check_split(hr_bytes file, bool named_by_number)
{
    hr_error err = {""};
    pair_files items[] = {{{"a", "b", "c"}, 1, -1}, {{"d", "e", "f"}, 2 + named_by_number, -1}};
    pair_list pairs = {items, HR_COUNT(items), named_by_number};
    if (!accepted(read_split_file(call_reading(file), "split", &pairs, &err), &err))
        return;
    for (size_t i = 0; i < pairs.count; i++)
        REQUIRE(items[i].split == TRAIN || items[i].split == VALIDATION);
}

void try_input(hr_bytes input)
{
    check_raster(read_netpbm, input, 1);
    check_raster(read_flo, input, sizeof(float));
    check_pfm(input);
    check_list(input);
    check_split(input, false);
    check_split(input, true);
}

void prepare(void)
{
    add_seed(LITERAL("P6\n# comment\n2 2\n255\nrgbrgbrgbrgb"));
    add_seed(LITERAL("P5 3 2 255\r\nabcdef"));
    add_seed(LITERAL("PIEH\2\0\0\0\2\0\0\0uuuuvvvvuuuuvvvvuuuuvvvvuuuuvvvv"));
    add_seed(LITERAL("PF\n2 2\n-1.0\nuuuuvvvv0000uuuuvvvv0000uuuuvvvv0000uuuuvvvv0000"));
    add_seed(LITERAL("# pairs\na b c\r\n/d e\tf\tg\n"));
    add_seed(LITERAL("1\r\n2.0\r\n\r\n1e0"));
}
