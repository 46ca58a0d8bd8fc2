#include "formats.h"
#include "tests.h"

#define FILE_OF(literal) ((hr_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})
#define PIXELS "\n #456789abc"
#define VECTORS "0123456789abcdef0123456789abcdef"

START_TEST(test_headers_are_read_however_they_are_spaced)
{
    static const char *const headers[] = {
        "P6\n2 2\n255\n",         "P6 2 2 255 ",
        "P6\r\n2 2\r\n255\r\n",   "P6\r2 2\r255\r",
        "P6\n# GIMP\n2 2\n255\n", "P6#a\n\t02#b\n#c\n 2\n255#d\n"};
    for (size_t i = 0; i < HR_COUNT(headers); i++) {
        const char *file = format_string("%s" PIXELS, headers[i]);
        raster image;
        hr_error err;
        ASSERT_OK(read_netpbm((hr_bytes){(const uint8_t *)file, strlen(file)}, &image, &err), err);
        ck_assert(image.width == 2 && image.height == 2 && image.channels == 3);
        ck_assert_mem_eq(image.data.data, PIXELS, 12);
    }
}
END_TEST

START_TEST(test_bad_file_is_rejected_with_its_cause)
{
    const struct {
        hr_status (*read)(hr_bytes, raster *, hr_error *);
        hr_bytes file;
        const char *cause;
    } cases[] = {
        {read_netpbm, FILE_OF("P3\n2 2\n255\n1 2 3"), "not binary PPM"},
        {read_netpbm, FILE_OF("P6\n2 2\n65535\n" PIXELS PIXELS), "run to 65535"},
        {read_netpbm, FILE_OF("P6\n2 -2\n255\n" PIXELS), "header lacks"},
        {read_netpbm, FILE_OF("P6\n99999999999999999999 2\n255\n"), "header lacks"},
        {read_netpbm, FILE_OF("P6\n4 1\n255\n" PIXELS), "height (1) and width (4) must be"},
        {read_netpbm, FILE_OF("P6\n2 3\n255\n" PIXELS), "has 23 bytes, but a width of 2"},
        {read_netpbm, FILE_OF("P6\n2 2\n255\n\n" PIXELS), "has 24 bytes"},
        {read_flo, FILE_OF(""), "has 0 bytes"},
        {read_flo, FILE_OF("HEIP\0\0\0\2\0\0\0\2" VECTORS), "does not start with PIEH"},
        {read_flo, FILE_OF("PIEH\xfe\xff\xff\xff\xfe\xff\xff\xff" VECTORS), "height (-2)"},
        {read_flo, FILE_OF("PIEH\2\0\0\0\3\0\0\0" VECTORS), "height of 3 take 60"},
        {read_flo, FILE_OF("PIEH\2\0\0\0\2\0\0\0" VECTORS "\n"), "has 45 bytes"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        raster r;
        hr_error err;
        ck_assert_int_eq(cases[i].read(cases[i].file, &r, &err), HR_ERR_DATA);
        ASSERT_CONTAINS(err.message, cases[i].cause);
    }
}
END_TEST

START_TEST(test_invalid_pfm_is_rejected)
{
    static const char *const cases[][2] = {
        {"Pf\n2 2\n-1.0\n0123456789abcdef", "one channel (Pf)"},
        {"PF\n2 2\n0\n" VECTORS, "nonzero scale"},
        {"PF\n2 2\n-1.0", "nonzero scale"},
        {"PF\n2 2\n-1.0\n" VECTORS, "height of 2 take 60"},
    };
    for (size_t i = 0; i < HR_COUNT(cases); i++) {
        hr_bytes file = {(const uint8_t *)cases[i][0], strlen(cases[i][0])};
        hr_error err;
        ck_assert_int_eq(read_pfm(file, &(raster){}, &(bool){}, &err), HR_ERR_DATA);
        ASSERT_CONTAINS(err.message, cases[i][1]);
    }
}
END_TEST

TCase *format_tests(void)
{
    return CASE("formats", test_headers_are_read_however_they_are_spaced,
                test_bad_file_is_rejected_with_its_cause, test_invalid_pfm_is_rejected);
}
