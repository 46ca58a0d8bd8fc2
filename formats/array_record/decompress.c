#include "decompress.h"

#include <dlfcn.h>
#include <pthread.h>
#include <zstd.h>

static void free_zstd_context(void *state)
{
    ZSTD_freeDCtx(*(ZSTD_DCtx **)state);
}

/* Brotli and Snappy are rare, so the system's libraries are loaded when a file needs one. */
static int (*decompress_brotli)(size_t input_size, const uint8_t *input, size_t *size, void *out);
static int (*decompress_snappy)(const uint8_t *input, size_t input_size, void *out, size_t *size);

static void load_function(void *function, const char *library_name, const char *name)
{
    void *library = dlopen(library_name, RTLD_NOW | RTLD_LOCAL);
    void *address = library ? dlsym(library, name) : nullptr;
    memcpy(function, (const void *)&address, sizeof address);
}

static void load_rare_codecs(void)
{
    load_function((void *)&decompress_brotli, "libbrotlidec.so.1", "BrotliDecoderDecompress");
    load_function((void *)&decompress_snappy, "libsnappy.so.1", "snappy_uncompress");
}

hr_status decompress_buffer(uint8_t codec, hr_bytes input, void *out, size_t size,
                            hr_worker *worker, hr_error *err)
{
    static const hr_local zstd_local = {sizeof(ZSTD_DCtx *), free_zstd_context};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t actual_size = size;
    bool is_valid = true;
    if (codec == 'z') {
        ZSTD_DCtx **context = (ZSTD_DCtx **)worker->local(worker, &zstd_local);
        HR_NEED(context && (*context || (*context = ZSTD_createDCtx())), err);
        actual_size = ZSTD_decompressDCtx(*context, out, size, input.data, input.size);
    } else if (codec == 'b' || codec == 's') {
        pthread_once(&once, load_rare_codecs);
        if (codec == 'b' ? !decompress_brotli : !decompress_snappy)
            return hr_fail(err, HR_ERR_IO, "reading its chunks needs the library %s; install it",
                           codec == 'b' ? "libbrotlidec.so.1" : "libsnappy.so.1");
        is_valid = codec == 'b' ? decompress_brotli(input.size, input.data, &actual_size, out) == 1
                                : decompress_snappy(input.data, input.size, out, &actual_size) == 0;
    } else {
        return hr_fail(err, HR_ERR_DATA, "has the unknown codec 0x%02x", codec);
    }
    return is_valid && actual_size == size
               ? HR_OK
               : hr_fail(err, HR_ERR_DATA, "does not decompress to its %zu bytes", size);
}
