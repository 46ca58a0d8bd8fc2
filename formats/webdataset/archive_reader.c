#include "archive_reader.h"

#include <archive.h>
#include <archive_entry.h>

static hr_status read_input(archive_reader *reader, void *out, uint64_t size, hr_error *err)
{
    hr_status status = reader->input->read(reader->input, out, size, err);
    /* Members have no checksums, so no sample of a damaged gzip stream can be trusted. */
    return status == HR_ERR_DATA ? HR_ERR_IO : status;
}

static hr_status read_next_block(archive_reader *reader, hr_error *err)
{
    if (reader->position != reader->input->position)
        return hr_fail(err, HR_ERR_DATA, "the header before byte %" PRIu64 " has an invalid size",
                       reader->input->position);
    if (reader->restarts)
        HR_PASS(extend_restart_table(reader->restarts, err));
    return read_input(reader, reader->block, sizeof reader->block, err);
}

/* Reading one block at a time keeps libarchive from reading past a header. */
static la_ssize_t read_block(struct archive *archive, void *context, const void **block)
{
    archive_reader *reader = context;
    uint64_t start = reader->position;
    if (reader->status == HR_OK)
        reader->status = read_next_block(reader, &reader->error);
    reader->position = reader->input->position;
    *block = reader->block;
    return reader->status == HR_OK ? (la_ssize_t)(reader->position - start) : ARCHIVE_FATAL;
}

/* Skips at most the member's data, which read_next_member has consumed already. */
static la_int64_t skip_bytes(struct archive *archive, void *context, la_int64_t size)
{
    archive_reader *reader = context;
    uint64_t skipped_size = HR_MIN((uint64_t)size, reader->input->position - reader->position);
    reader->position += skipped_size;
    return (la_int64_t)skipped_size;
}

static hr_status fail_reading(const archive_reader *reader, const char *cause, hr_error *err)
{
    if (reader->status != HR_OK) {
        *err = reader->error;
        return reader->status;
    }
    hr_error_set(err, "the archive is cut or corrupt at byte %" PRIu64, reader->end_offset);
    if (*reader->last_name)
        hr_error_append(err, ", after the member \"%s\"", reader->last_name);
    hr_error_append(err, " (%s)", cause ? cause : "invalid header");
    return HR_ERR_DATA;
}

hr_status open_archive(archive_reader *reader, stream *input, restart_table *restarts,
                       hr_error *err)
{
    *reader = (archive_reader){archive_read_new(), input, restarts};
    struct archive *archive = reader->archive;
    HR_NEED(archive && archive_read_support_format_tar(archive) == ARCHIVE_OK, err);
    /* Otherwise, all after the first archive of `cat a.tar b.tar` would be lost. */
    HR_NEED(archive_read_set_options(archive, "read_concatenated_archives") == ARCHIVE_OK, err);
    if (archive_read_open2(archive, reader, nullptr, read_block, skip_bytes, nullptr) != ARCHIVE_OK)
        return fail_reading(reader, archive_error_string(archive), err);
    return HR_OK;
}

hr_status read_next_member(archive_reader *reader, tar_member *member, hr_error *err)
{
    struct archive_entry *entry;
    int result = archive_read_next_header(reader->archive, &entry);
    *member = (tar_member){};
    if (result == ARCHIVE_EOF)
        return reader->status == HR_OK && reader->position - reader->end_offset >= TAR_BLOCK_SIZE
                   ? HR_OK
                   : fail_reading(reader, "the end-of-archive marker is missing", err);
    /* The warning for a non-ASCII name in the C locale comes with the right bytes. */
    if ((result != ARCHIVE_OK && result != ARCHIVE_WARN) || !archive_entry_pathname(entry))
        return fail_reading(reader, archive_error_string(reader->archive), err);

    *member = (tar_member){.name = archive_entry_pathname(entry),
                           .is_regular_file = archive_entry_filetype(entry) == AE_IFREG &&
                                              !archive_entry_hardlink(entry),
                           .header_offset = reader->end_offset,
                           .data_offset = (uint64_t)archive_filter_bytes(reader->archive, 0),
                           .size = (uint64_t)archive_entry_size(entry)};
    if (archive_entry_sparse_count(entry) > 0)
        return hr_fail(err, HR_ERR_IO, "the member \"%s\" is sparse; run tar without --sparse",
                       member->name);
    uint64_t padded_size = member->size + -member->size % TAR_BLOCK_SIZE;
    HR_PASS(read_input(reader, nullptr, padded_size, err));
    if (member->size > padded_size || reader->input->position - member->data_offset != padded_size)
        return hr_fail(err, HR_ERR_DATA,
                       "the archive is cut at byte %" PRIu64 ", inside the member \"%s\"",
                       reader->input->position, member->name);
    reader->end_offset = member->end_offset = member->data_offset + padded_size;
    snprintf(reader->last_name, sizeof reader->last_name, "%s", member->name);
    return HR_OK;
}

void close_archive(archive_reader *reader)
{
    archive_read_free(reader->archive);
}
