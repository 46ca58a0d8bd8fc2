/* Per-record metadata, from `headrace index` or an earlier epoch through decode_image to a codec.
 */
#include "tests.h"

#include <glob.h>
#include <sys/stat.h>

#define CONFIG(decoding, ...)                                                                      \
    "{mode: eval, files: images, batch_size: 1, features: {image: {type: bytes}},"                 \
    " stages: [{decode_image: {" decoding "}}" __VA_ARGS__ "]}"

/* A codec that recognises every image, and decodes it to one pixel: the first byte of its metadata,
 * or 0. */
static bool recognise_any(hr_bytes encoded)
{
    return true;
}

static hr_status read_stub_header(hr_bytes encoded, hr_codec_header *header, hr_worker *worker,
                                  hr_error *err)
{
    *header = (hr_codec_header){1, 1, 1, 8, 1};
    return HR_OK;
}

static hr_status decode_metadata_byte(hr_bytes encoded, const hr_codec_request *request,
                                      hr_codec_rows *rows, hr_worker *worker, hr_error *err)
{
    HR_PASS(allocate_codec_rows(rows, 1, 1, worker, err));
    *rows->data = request->note.size ? *request->note.data : 0;
    if (request->new_note)
        *request->new_note = encoded;
    return HR_OK;
}

static hr_status annotate_last_byte(hr_bytes encoded, hr_bytes *metadata, hr_worker *worker,
                                    hr_error *err)
{
    *metadata = (hr_bytes){encoded.data + encoded.size - 1, 1};
    return HR_OK;
}

static const hr_codec stub_codec = {sizeof stub_codec,    "stub",
                                    recognise_any,        read_stub_header,
                                    decode_metadata_byte, annotate_last_byte};
static const hr_service stub_service = {sizeof stub_service, HR_CODEC_PREFIX "stub", "A stub.",
                                        &stub_codec};
static const hr_plugin stub_plugin = {sizeof stub_plugin,
                                      HR_ABI_MAJOR,
                                      HR_ABI_MINOR,
                                      "stub",
                                      "1",
                                      .services = HR_LIST(hr_service, &stub_service)};

#define STUB_CONFIG CONFIG("codecs: stub, channels: 1", "")

static void make_index(const char *config)
{
    hr_config *parsed = make_config("%s", config);
    char *report;
    hr_error err;
    ASSERT_OK(hr_index(parsed, &report, &err), err);
    parse_and_free_json(report);
    hr_config_free(parsed);
}

static void write_images(int count)
{
    hr_writer *writer = start_records("images", 0);
    for (int i = 0; i < count; i++) {
        hr_bytes file = make_jpeg(&jpeg_styles[i], 200, 180);
        ADD_EXAMPLE(writer, BYTES("image", file.data, file.size));
    }
    finish_records(writer);
}

static uint8_t load_stub_pixel(void)
{
    hr_loader *loader = open_loader(STUB_CONFIG);
    hr_batch *batch = read_next_batch(loader);
    uint8_t pixel = *(uint8_t *)get_batch_array(batch, "image", HR_UINT8, "[1, 1, 1, 1]");
    hr_batch_release(batch);
    hr_loader_close(loader);
    return pixel;
}

START_TEST(codec_receives_its_metadata_after_indexing)
{
    use_plugin(&stub_plugin);
    write_images(1);
    ck_assert_uint_eq(load_stub_pixel(), 0);
    make_index(STUB_CONFIG);
    ck_assert_uint_eq(load_stub_pixel(), 0xd9);
}

START_TEST(codec_never_receives_metadata_of_another)
{
    use_plugin(&stub_plugin);
    write_images(1);
    make_index(CONFIG("", ""));
    ck_assert_uint_eq(load_stub_pixel(), 0);
}

START_TEST(checkpoints_change_no_pixel)
{
    const char *config = CONFIG("", ", {random_crop: {size: 70}}");
    write_images(JPEG_STYLE_COUNT);
    uint64_t before = digest_run(JPEG_STYLE_COUNT, "%s", config);
    make_index(config);
    ck_assert_uint_eq(digest_run(JPEG_STYLE_COUNT, "%s", config), before);
}

constexpr int RECORD_COUNT = 20;
constexpr int RECORD_SIZE = 2000;

/* Every byte of record i is i + 1. */
static void write_stub_records(void)
{
    hr_writer *writer = start_records("images", 0);
    for (int i = 0; i < RECORD_COUNT; i++) {
        uint8_t bytes[RECORD_SIZE];
        ADD_EXAMPLE(writer, BYTES("image", memset(bytes, i + 1, sizeof bytes), sizeof bytes));
    }
    finish_records(writer);
}

static hr_loader *open_stub_loader(const char *settings)
{
    return open_loader("{mode: eval, files: images, batch_size: 1, threads: 1, prefetch: 1, %s"
                       " features: {image: {type: bytes}},"
                       " stages: [{decode_image: {codecs: stub, channels: 1}}]}",
                       settings);
}

/* Returns how many records of the next epoch got metadata, which must be their own. */
static int count_metadata_hits(hr_loader *loader)
{
    int hit_count = 0;
    for (int i = 0; i < RECORD_COUNT; i++) {
        hr_batch *batch = read_next_batch(loader);
        uint8_t pixel = *(uint8_t *)get_batch_array(batch, "image", HR_UINT8, "[1, 1, 1, 1]");
        ck_assert(pixel == 0 || pixel == i + 1);
        hit_count += pixel != 0;
        hr_batch_release(batch);
    }
    return hit_count;
}

/* Returns nullptr if there is none. */
static const char *find_cache_file(void)
{
    glob_t found = {};
    glob(".cache/running/*", 0, nullptr, &found);
    ck_assert_uint_le(found.gl_pathc, 1);
    const char *path = found.gl_pathc ? format_string("%s", found.gl_pathv[0]) : nullptr;
    globfree(&found);
    return path;
}

START_TEST(loaders_share_first_epoch_metadata_until_the_last_closes)
{
    use_plugin(&stub_plugin);
    write_stub_records();
    write_test_text(".cache/running/of-a-killed-process.running1", "");
    hr_loader *first = open_stub_loader(""), *second = open_stub_loader("");
    ck_assert_int_eq(count_metadata_hits(first), 0);
    ck_assert_int_eq(count_metadata_hits(first), RECORD_COUNT);
    /* A loader opens the file when it first has metadata to store. */
    ck_assert_int_eq(count_metadata_hits(second), RECORD_COUNT - 1);
    hr_loader_close(first);
    ck_assert_ptr_nonnull(find_cache_file());
    ck_assert_int_eq(count_metadata_hits(second), RECORD_COUNT);
    hr_loader_close(second);
    ck_assert_ptr_null(find_cache_file());
}

START_TEST(metadata_cache_stays_within_its_limit)
{
    use_plugin(&stub_plugin);
    write_stub_records();
    hr_loader *loader = open_stub_loader("max_metadata_bytes: 21000,");
    ck_assert_int_eq(count_metadata_hits(loader), 0);
    ck_assert_int_eq(count_metadata_hits(loader), 21000 / RECORD_SIZE);
    struct stat info;
    ck_assert_int_eq(stat(find_cache_file(), &info), 0);
    ck_assert_int_le(info.st_size, 21000);
    hr_loader_close(loader);
}

START_TEST(disabled_or_unwritable_metadata_cache_only_misses)
{
    static const char *const settings[] = {"max_metadata_bytes: 0,", "index: '',",
                                           "index: images/cache,"};
    use_plugin(&stub_plugin);
    write_stub_records();
    for (size_t i = 0; i < HR_COUNT(settings); i++) {
        hr_loader *loader = open_stub_loader(settings[i]);
        ck_assert_int_eq(count_metadata_hits(loader) + count_metadata_hits(loader), 0);
        ck_assert_ptr_null(find_cache_file());
        hr_loader_close(loader);
    }
}

START_TEST(damaged_cached_metadata_is_replaced)
{
    use_plugin(&stub_plugin);
    write_stub_records();
    hr_loader *loader = open_stub_loader("max_metadata_bytes: 100000,");
    count_metadata_hits(loader);
    size_t size;
    uint8_t *bytes = read_test_file(find_cache_file(), &size);
    memcpy(bytes + 10 * sizeof(uint64_t), bytes, sizeof(uint64_t)); /* record 10 gets 0's data */
    bytes[size - 1] ^= 1;
    FILE *file = fopen(find_cache_file(), "r+e");
    ck_assert(file && fwrite(bytes, size, 1, file) == 1 && fclose(file) == 0);
    ck_assert_int_eq(count_metadata_hits(loader), RECORD_COUNT - 2);
    ck_assert_int_eq(count_metadata_hits(loader), RECORD_COUNT);
    hr_loader_close(loader);
}

START_TEST(first_epoch_checkpoints_change_no_pixel)
{
    const char *config = "{mode: train, files: images, batch_size: 1, max_metadata_bytes: %d,"
                         " features: {image: {type: bytes}},"
                         " stages: [decode_image, {random_crop: {size: 70}}]}";
    write_images(JPEG_STYLE_COUNT);
    hr_loader *cached = open_loader(config, 1 << 20), *uncached = open_loader(config, 0);
    ck_assert_uint_eq(digest_batches(cached, 3 * JPEG_STYLE_COUNT),
                      digest_batches(uncached, 3 * JPEG_STYLE_COUNT));
    ck_assert_ptr_nonnull(find_cache_file());
    hr_loader_close(cached);
    hr_loader_close(uncached);
}

TCase *metadata_tests(void)
{
    return CASE("metadata", codec_receives_its_metadata_after_indexing,
                codec_never_receives_metadata_of_another, checkpoints_change_no_pixel,
                loaders_share_first_epoch_metadata_until_the_last_closes,
                metadata_cache_stays_within_its_limit,
                disabled_or_unwritable_metadata_cache_only_misses,
                damaged_cached_metadata_is_replaced, first_epoch_checkpoints_change_no_pixel);
}
