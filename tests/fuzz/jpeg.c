/* The custom entropy decoder must give libjpeg's pixels, or its error. The GPU's kernels must give
 * those pixels, or leave the image to the CPU.
 *
 * An input is a JPEG and then a few bytes that choose the region. */
#include "fuzz.h"

#include "support.h"

#ifdef HAS_CUDA_PLUGIN
#include "../cuda/simulated_decoder.h"
#endif

constexpr int CHOICE_SIZE = 5;
constexpr int MAX_PIXELS = 1 << 17;

void try_input(hr_bytes input)
{
    if (input.size < CHOICE_SIZE)
        return;
    hr_bytes file = copy_bytes((hr_bytes){input.data, input.size - CHOICE_SIZE});
    const uint8_t *choice = input.data + file.size;
    hr_codec_header header;
    hr_error err;
    if (jpeg_codec.recognise(file) &&
        jpeg_codec.read_header(file, &header, &test_worker, &err) == HR_OK &&
        (int64_t)header.width * header.height <= MAX_PIXELS) {
        hr_codec_request request =
            make_full_request(header.width, header.height, 1 + choice[0] % 4);
        request.flags = choice[0] & 4 ? HR_DECODE_FAST : 0;
        request.width -= request.x = header.width * choice[1] / 256;
        request.height -= request.y = header.height * choice[2] / 256;
        request.width -= request.width * choice[3] / 256;
        request.height -= request.height * choice[4] / 256;
        const char *difference = compare_entropy_decoders(file, request);
        if (difference)
            fail_at(__FILE__, __LINE__, difference);
#ifdef HAS_CUDA_PLUGIN
        if (!request.flags && compare_simulated_decoder(file, &request) == OUTCOME_DIFFERENT)
            fail_at(__FILE__, __LINE__, "the GPU's kernels differ");
#endif
    }
    release_to(0);
}

/* Each style of JPEG in three sizes. */
void prepare(void)
{
    for (int i = 0; i < 3 * JPEG_STYLE_COUNT; i++) {
        int32_t side = 20 << i % 3;
        hr_bytes jpeg = make_jpeg(&jpeg_styles[i / 3], random_int(side, 2 * side), side);
        uint8_t choice[] = {2, (uint8_t)random_int(0, 99), (uint8_t)random_int(0, 99), 50,
                            i % 2 ? 0 : 50};
        uint8_t *seed = allocate_guarded(jpeg.size + sizeof choice);
        memcpy(mempcpy(seed, jpeg.data, jpeg.size), choice, sizeof choice);
        add_seed((hr_bytes){seed, jpeg.size + sizeof choice});
    }
    release_to(0);
}
