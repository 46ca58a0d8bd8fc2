/* Cache entries: offsets, restart points, counts and notes. Damage must cost only time. An entry
 * whose checksum was then made right may give an error or other records, but no crash or hang.
 *
 * An input chooses an entry and whether to do that, and lists changes, placed from its end. */
#include "frames.h"

#include <headrace/plugin.h>

#include <glob.h>
#include <zlib.h>

enum { ENTRIES = 6, TRAILER = 32, RECORDS = 14 };

static struct entry {
    char *path;
    uint8_t content[1 << 13];
    size_t size;
} entries[ENTRIES];

static hr_config *configs[2];
static uint64_t right[HR_COUNT(configs)];

static hr_status bind(void *self, hr_binder *binder, hr_error *err)
{
    return binder->input(binder, "text", HR_BYTES, 0, self, err);
}

static hr_status annotate(const void *self, hr_sample *sample, hr_bytes *note, hr_error *err)
{
    const hr_bytes *text = sample->values[*(const hr_slot *)self].data;
    *note = (hr_bytes){text->data, 8};
    return HR_OK;
}

static hr_status check_note(const void *self, hr_sample *sample, hr_error *err)
{
    hr_bytes found = sample->note(sample), due;
    annotate(self, sample, &due, err);
    REQUIRE(found.size == 0 || same_bytes(found, due));
    return HR_OK;
}

static const hr_stage noted = {
    sizeof noted,    "noted",      "Checks its notes.",   HR_STAGE_DECODE,
    sizeof(hr_slot), .bind = bind, .process = check_note, .annotate = annotate};
static const hr_plugin plugin = {sizeof plugin, HR_ABI_MAJOR, HR_ABI_MINOR,
                                 "fuzz",        "1",          HR_LIST(hr_stage, &noted)};

static hr_status digest_run(const hr_config *config, uint64_t *digest, hr_error *err)
{
    hr_loader *loader;
    HR_PASS(hr_loader_open(config, &loader, err));
    hr_batch *batch;
    hr_status status = hr_loader_next(loader, &batch, err);
    hr_loader_close(loader);
    HR_PASS(status);
    *digest = 0;
    for (int64_t row = 0; row < batch->rows; row++)
        *digest = *digest * 31 + ((const uint64_t *)hr_batch_array(batch, "id")->data)[row];
    hr_batch_release(batch);
    return HR_OK;
}

/* A trailer is an identity, the sizes of the data section and of the table, and the table's
 * checksum. */
static void mend(uint8_t *content, size_t size)
{
    uint64_t trailer[4];
    memcpy(trailer, content + size - TRAILER, TRAILER);
    trailer[1] = HR_MIN(trailer[1], size - TRAILER);
    trailer[2] = size - TRAILER - trailer[1];
    trailer[3] = crc32c_of(content + trailer[1], trailer[2]);
    memcpy(content + size - TRAILER, trailer, TRAILER);
}

void try_input(hr_bytes input)
{
    static struct entry changed;
    uint64_t choice = take_number(&input, 1);
    changed = entries[choice / 2 % ENTRIES];
    while (input.size > 0) {
        size_t at = changed.size - 1 - take_number(&input, 2) % changed.size;
        uint8_t bits = (uint8_t)take_number(&input, 1);
        changed.content[at] ^= bits;
        if (bits == 0 && changed.size > TRAILER)
            memmove(changed.content + at, changed.content + at + 1, --changed.size - at);
    }
    bool mended = choice % 2;
    if (mended)
        mend(changed.content, changed.size);

    for (size_t i = 0; i < HR_COUNT(configs); i++) {
        for (size_t k = 0; k < ENTRIES; k++) {
            const struct entry *entry = entries[k].path == changed.path ? &changed : &entries[k];
            write_test_file(entry->path, (hr_bytes){entry->content, entry->size});
        }
        hr_error err;
        uint64_t digest;
        hr_status status = digest_run(configs[i], &digest, &err);
        if (mended) {
            accepted(status, &err);
        } else {
            REQUIRE_OK(status, err);
            REQUIRE(digest == right[i]);
        }
    }
}

static void keep_entries(void)
{
    glob_t found;
    size_t with_bulk = 0;
    REQUIRE(glob("cache/*.*", 0, NULL, &found) == 0 && found.gl_pathc == ENTRIES);
    for (size_t i = 0; i < ENTRIES; i++) {
        struct entry *entry = &entries[i];
        FILE *file = fopen(entry->path = strdup(found.gl_pathv[i]), "rbe");
        REQUIRE(file);
        entry->size = fread(entry->content, 1, sizeof entry->content, file);
        REQUIRE(feof(file) && fclose(file) == 0);
        /* If the layout has changed, mending would only ever give entries that are passed over. */
        struct entry copy = *entry;
        mend(copy.content, copy.size);
        REQUIRE(memcmp(copy.content, entry->content, copy.size) == 0);
        with_bulk += take_number(&(hr_bytes){copy.content + copy.size - TRAILER + 8, 8}, 8) > 0;
    }
    REQUIRE(with_bulk == 3); /* both files' notes, and the windows of restart points */
    globfree(&found);
}

/* Restart points lie between blocks, and a writer would make few blocks of so little. */
static void deflate_in_blocks(const char *from, const char *to)
{
    uint8_t block[1 << 14];
    FILE *in = fopen(from, "rbe");
    gzFile out = gzopen(to, "wbe");
    REQUIRE(in && out);
    for (size_t size; (size = fread(block, 1, sizeof block, in)) > 0;)
        REQUIRE(gzwrite(out, block, (unsigned)size) > 0 && gzflush(out, Z_SYNC_FLUSH) == Z_OK);
    REQUIRE(fclose(in) == 0 && gzclose(out) == Z_OK);
}

void prepare(void)
{
    hr_error err;
    char *json;
    write_numbered("data-0", HR_PLAIN, RECORDS, 8);
    write_numbered("large", HR_PLAIN, RECORDS, 17000);
    deflate_in_blocks("large", "data-1");
    for (size_t i = 0; i < HR_COUNT(configs); i++) {
        configs[i] =
            config_of("{files: data-*, index: cache, mode: train, batch_size: 12, prefetch: 1, "
                      "features: {id: int64, text: bytes, list: {type: int64, shape: -1}}, "
                      "stages: [noted, {unbatch: {field: list}}]}");
        REQUIRE_OK(hr_config_set(configs[i], "shuffle", i ? "blocks" : "full", &err), err);
        REQUIRE_OK(hr_config_add_plugin(configs[i], &plugin, &err), err);
        REQUIRE_OK(hr_index(configs[i], &json, &err), err);
        hr_free(json);
        REQUIRE_OK(digest_run(configs[i], &right[i], &err), err);
    }
    keep_entries();
    for (int choice = 0; choice < 2 * ENTRIES; choice++)
        for (int offset = TRAILER; offset < TRAILER + 64; offset += 24)
            add_seed((hr_bytes){(uint8_t[]){(uint8_t)choice, (uint8_t)offset, 0, 0x81}, 4});
}
