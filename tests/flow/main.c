#include "tests.h"

#include <Random123/philox.h>
#include <stdlib.h>

static uint64_t generate_bits(hr_rng *rng)
{
    return philox2x64((philox2x64_ctr_t){{rng->drawn++}}, (philox2x64_key_t){{rng->key[0]}}).v[1];
}

hr_rng make_rng(uint64_t seed)
{
    return (hr_rng){generate_bits, {seed}};
}

uint8_t get_test_level(int pair, int image, int x, int y, int channel)
{
    return (uint8_t)(pair * 17 + image * 101 + x * x * 3 + y * 29 + x * y + channel * 77);
}

float get_test_flow(int pair, int x, int y, int component)
{
    return (float)pair + (component ? -0.3f * (float)y : 0.7f * (float)x);
}

void write_pair(const char *stem, int pair, int height, int width)
{
    char *file = malloc(32 + 8 * (size_t)height * (size_t)width), *end;
    for (int image = 0; image < 2; image++) {
        end = file + sprintf(file, "P6\n%d %d\n255\n", width, height);
        for (int i = 0; i < height * width * 3; i++)
            *end++ = (char)get_test_level(pair, image, i / 3 % width, i / 3 / width, i % 3);
        write_test_file(format_string("%s_img%d.ppm", stem, image + 1), file, (size_t)(end - file));
    }
    end = mempcpy(mempcpy(file, "PIEH", 4), (int32_t[]){width, height}, 8);
    for (int i = 0; i < height * width * 2; i++)
        end = mempcpy(end, &(float){get_test_flow(pair, i / 2 % width, i / 2 / width, i % 2)}, 4);
    write_test_file(format_string("%s_flow.flo", stem), file, (size_t)(end - file));
    free(file);
}

int main(void)
{
    return RUN_CASES("flow", kernel_tests(), sampling_tests(), format_tests(), pipeline_tests(),
                     pack_tests());
}
