/* The container `webdataset`: tar files, in which adjacent members with one key form a sample. */
#include "compressed.h"
#include "fields.h"
#include "index.h"
#include "table.h"

#include <headrace/plugin.h>

static bool has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && strcmp(text + length - suffix_length, suffix) == 0;
}

static bool has_tar_magic(hr_bytes header)
{
    constexpr size_t magic_offset = 257;
    return header.size >= TAR_BLOCK_SIZE && memcmp(header.data + magic_offset, "ustar", 5) == 0;
}

static int32_t probe_format(const char *uri, hr_bytes first_bytes)
{
    uint8_t header[TAR_BLOCK_SIZE];
    hr_bytes inflated = inflate_first_block(first_bytes, header);
    if (has_tar_magic(first_bytes) || has_tar_magic(inflated))
        return 90;
    /* An empty archive and the V7 format have no magic number. */
    if (inflated.size > 0)
        return has_suffix(uri, ".tar.gz") || has_suffix(uri, ".tgz") ? 30 : 0;
    if (first_bytes.size >= TAR_BLOCK_SIZE && has_suffix(uri, ".tar"))
        return 10;
    /* build_index names the compression. Other compressed files may lie among a directory's images.
     */
    bool has_archive_name =
        strstr(uri, ".tar.") || has_suffix(uri, ".txz") || has_suffix(uri, ".tbz2");
    return has_archive_name && find_unsupported_compression(first_bytes) ? 5 : 0;
}

static hr_byte_range locate_record(const hr_shard *shard, int64_t record)
{
    if (shard->compression != HR_PLAIN)
        return locate_compressed_sample(shard, record);
    const sample_descriptor *sample = get_descriptor(shard, record);
    return (hr_byte_range){sample->offset, sample->size};
}

static const hr_container webdataset_container = {
    .struct_size = sizeof(hr_container),
    .name = "webdataset",
    .help = "Tar files, uncompressed or with gzip, in which adjacent members with one name and "
            "different extensions form a "
            "record.",
    .index_suffix = "tar1",
    .probe_format = probe_format,
    .build_index = build_tar_index,
    .validate_index = validate_tar_index,
    .locate_record = locate_record,
    .list_entries = list_sample_entries,
    .decode_records = inflate_samples,
    .parse_record = parse_sample,
};

HR_PLUGIN(.name = "webdataset", .version = HR_VERSION,
          .containers = HR_LIST(hr_container, &webdataset_container));
