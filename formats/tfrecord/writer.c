/* hr_writer: frames records, and distributes them over shards. */
#include "example_encoder.h"
#include "framing.h"
#include "manifest_writer.h"
#include "output_files.h"
#include "output_stream.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct hr_writer {
    hr_writer_options options;
    output_files files;
    example_encoder encoder;
    json_t *manifest; /* nullptr for a single file with no metadata */
    int64_t record_count;
    bool has_ended; /* by finishing, or by a failure that left a file incomplete */

    /* The current shard. */
    output_stream *stream;
    int descriptor;
    written_shard shard;
    int64_t shard_bytes;
};

/* ---- Shards ---- */

static hr_status finish_shard(hr_writer *w, hr_error *err)
{
    HR_PASS(output_files_retain_lock(&w->files, w->descriptor, err));
    int descriptor = fcntl(w->descriptor, F_DUPFD_CLOEXEC, 0); /* the stream closes its own */
    if (descriptor < 0)
        return fail_path(err, w->files.path);
    /* Data that replaces the user's must be on the disk before the old data is removed. */
    bool is_written = output_stream_finish(w->stream, w->files.replaces_output) &&
                      (!w->manifest || manifest_add_shard(w->manifest, w->shard, descriptor));
    hr_status status = is_written ? HR_OK : fail_path(err, w->files.path);
    close(descriptor);
    output_stream_free(w->stream);
    w->stream = nullptr;
    return status;
}

static hr_status start_shard(hr_writer *w, hr_error *err)
{
    if (w->stream)
        HR_PASS(finish_shard(w, err));
    HR_PASS(output_files_create_part(&w->files, &w->descriptor, err));
    HR_NEED(w->stream = output_stream_open(w->descriptor, w->options.compression), err);
    w->shard = (written_shard){};
    w->shard_bytes = 0;
    return HR_OK;
}

static bool is_shard_full(const hr_writer *w)
{
    const hr_writer_options *o = &w->options;
    int64_t started = w->files.part_count;
    if (o->shards > 0)
        return started < o->shards && w->record_count * o->shards >= started * o->records;
    return o->shard_bytes > 0 && w->shard_bytes >= o->shard_bytes;
}

/* ---- Records ---- */

static hr_status write_record(hr_writer *w, const hr_bytes *chunks, size_t count, hr_error *err)
{
    while (is_shard_full(w))
        HR_PASS(start_shard(w, err));
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        size += chunks[i].size;
    uint8_t header[FRAME_HEADER_SIZE];
    encode_frame_header(size, header);
    bool is_written = output_stream_write(w->stream, header, sizeof header);
    uint32_t crc = 0;
    for (size_t i = 0; is_written && i < count; i++) {
        crc = extend_crc32c(crc, chunks[i].data, chunks[i].size);
        is_written = output_stream_write(w->stream, chunks[i].data, chunks[i].size);
    }
    uint32_t checksum = mask_crc(crc);

    w->record_count++;
    w->shard_bytes += (int64_t)(size + FRAME_OVERHEAD);
    if (w->shard.record_count++ == 0 && w->options.compression == HR_PLAIN)
        w->shard = (written_shard){1, w->shard_bytes, checksum};
    return is_written && output_stream_write(w->stream, &checksum, sizeof checksum)
               ? HR_OK
               : fail_path(err, w->files.path);
}

static hr_status check_usable(const hr_writer *w, hr_error *err)
{
    return w->has_ended
               ? hr_fail(err, HR_ERR_USAGE, "%s: the writer has finished or failed", w->files.path)
               : HR_OK;
}

static hr_status add_record(hr_writer *w, const hr_bytes *chunks, size_t count, hr_error *err)
{
    HR_PASS(check_usable(w, err));
    hr_status status = write_record(w, chunks, count, err);
    w->has_ended = status != HR_OK;
    return status;
}

/* ---- The API ---- */

static hr_status initialize_writer(hr_writer *w, const char *path, hr_error *err)
{
    const hr_writer_options *o = &w->options;
    bool is_sharded = o->shards > 0 || o->shard_bytes > 0;
    HR_PASS(output_files_open(&w->files, path, is_sharded, o->overwrite, err));
    if (o->compression < HR_PLAIN || o->compression > HR_ZLIB || o->shards < 0 || o->records < 0)
        return hr_fail(err, HR_ERR_USAGE, "%s: a writer's option is out of range", path);
    if (is_sharded || o->metadata)
        HR_NEED(w->manifest = manifest_create(is_sharded, o->metadata), err);
    return start_shard(w, err);
}

hr_status hr_writer_open(const char *path, const hr_writer_options *options, hr_writer **writer,
                         hr_error *err)
{
    hr_writer *w = calloc(1, sizeof *w);
    HR_NEED(w, err);
    if (options)
        memcpy(&w->options, options, HR_MIN(options->struct_size, sizeof w->options));
    hr_status status = initialize_writer(w, path, err);
    if (status != HR_OK)
        hr_writer_close(w);
    *writer = status == HR_OK ? w : nullptr;
    return status;
}

hr_status hr_writer_add(hr_writer *w, hr_bytes payload, hr_error *err)
{
    return add_record(w, &payload, 1, err);
}

hr_status hr_writer_add_example(hr_writer *w, const hr_entry *entries, size_t count, hr_error *err)
{
    const hr_bytes *chunks;
    size_t chunk_count;
    HR_PASS(encode_example(&w->encoder, entries, count, &chunks, &chunk_count, err));
    return add_record(w, chunks, chunk_count, err);
}

hr_status hr_writer_finish(hr_writer *w, int64_t *files, hr_error *err)
{
    HR_PASS(check_usable(w, err));
    w->has_ended = true;
    while (w->files.part_count < w->options.shards)
        HR_PASS(start_shard(w, err));
    HR_PASS(finish_shard(w, err));
    HR_PASS(output_files_check_existing(&w->files, err));
    HR_PASS(w->manifest ? manifest_save(w->manifest, w->files.path, err)
                        : manifest_remove_file(w->files.path, err));
    if (files)
        *files = w->files.part_count;
    return output_files_publish(&w->files, err);
}

void hr_writer_close(hr_writer *w)
{
    if (!w)
        return;
    output_stream_free(w->stream);
    output_files_close(&w->files);
    json_decref(w->manifest);
    free(w->encoder.buffer);
    free(w);
}
