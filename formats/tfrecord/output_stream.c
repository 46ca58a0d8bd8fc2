/* The content is split into blocks. Each is deflated on its own thread, with the end of the
 * previous block as its dictionary, and the results form one stream. An idle stream therefore holds
 * no thread, and a program can keep hundreds open. */
#include "output_stream.h"

#include "inflate.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <isa-l/igzip_lib.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

enum { BLOCK_SIZE = 256 << 10, SAMPLE_SIZE = 8 << 10, RESERVATION = 8 << 20 };
enum { MAX_PENDING_BLOCKS = 32, ZLIB_LEVEL = 5 };

typedef struct block {
    struct block *next;
    pthread_t thread;
    int32_t compression;
    bool last, failed;
    uint32_t checksum;
    uint64_t offset; /* in the content */
    size_t size, deflated_size;
    uint8_t window[DEFLATE_WINDOW_SIZE], data[BLOCK_SIZE], deflated[BLOCK_SIZE + BLOCK_SIZE / 64];
} block;

struct output_stream {
    int descriptor;
    int32_t compression;
    pid_t process;
    block *oldest, *current; /* the ends of a list, in which all but the last have a thread */
    int64_t pending, max_pending;
    uint32_t checksum; /* of the blocks that were written */
};

static bool write_all(int descriptor, const void *data, size_t size)
{
    for (const uint8_t *at = data, *end = at + size; at < end;) {
        ssize_t written = write(descriptor, at, (size_t)(end - at));
        if (written < 0 && errno != EINTR)
            return false;
        at += HR_MAX(written, 0);
    }
    return true;
}

/* ---- One block ---- */

/* Deflates the first `size` bytes; returns false if they shrink to half or less. */
static bool deflate_with_isal(block *b, size_t size)
{
    uint8_t tables[ISAL_DEF_LVL3_SMALL]; /* short deflate blocks make many restart points */
    struct isal_zstream z;
    isal_deflate_init(&z);
    z.level = 3; /* levels 1 and 2 miss repeated noise, and their output can depend on addresses */
    z.level_buf = tables;
    z.level_buf_size = sizeof tables;
    z.flush = SYNC_FLUSH;
    z.end_of_stream = b->last;
    z.next_in = b->data;
    z.avail_in = (uint32_t)size;
    z.next_out = b->deflated;
    z.avail_out = sizeof b->deflated;
    if (b->offset > 0)
        isal_deflate_set_dict(&z, b->window, DEFLATE_WINDOW_SIZE);
    bool is_complete = isal_deflate(&z) == COMP_OK && z.avail_out > 0;
    b->deflated_size = z.total_out;
    return is_complete && b->deflated_size > size / 2;
}

static bool deflate_with_zlib(block *b, int level)
{
    z_stream z = {.next_in = b->data,
                  .avail_in = (uInt)b->size,
                  .next_out = b->deflated,
                  .avail_out = sizeof b->deflated};
    if (deflateInit2(&z, level, Z_DEFLATED, -MAX_WBITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    if (b->offset > 0)
        deflateSetDictionary(&z, b->window, DEFLATE_WINDOW_SIZE);
    deflate(&z, b->last ? Z_FINISH : Z_SYNC_FLUSH);
    deflateEnd(&z);
    b->deflated_size = z.total_out;
    return true;
}

/* ISA-L is five times as fast as zlib, and nearly as good unless the data has many repeats. */
static void *deflate_block(void *argument)
{
    block *b = argument;
    b->checksum = b->compression == HR_GZIP ? crc32_gzip_refl(0, b->data, b->size)
                                            : isal_adler32(1, b->data, b->size);
    bool done = deflate_with_isal(b, HR_MIN(b->size, SAMPLE_SIZE)) && deflate_with_isal(b, b->size);
    if (!done)
        b->failed = !deflate_with_zlib(b, ZLIB_LEVEL);
    else if (b->deflated_size > b->size - b->size / 50) /* a stored block is much faster to read */
        b->failed = !deflate_with_zlib(b, Z_NO_COMPRESSION);
    return nullptr;
}

static block *allocate_block(int32_t compression, uint64_t offset)
{
    block *b = malloc(sizeof *b);
    if (b) {
        memset(b, 0, offsetof(block, window));
        b->compression = compression;
        b->offset = offset;
    }
    return b;
}

/* ---- A compressed file ---- */

static bool write_header(const output_stream *s)
{
    static const uint8_t gzip[] = {0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3}, zlib[] = {0x78, 0x5e};
    return s->compression == HR_GZIP ? write_all(s->descriptor, gzip, sizeof gzip)
                                     : write_all(s->descriptor, zlib, sizeof zlib);
}

static bool write_trailer(const output_stream *s, uint64_t size)
{
    uint32_t gzip[] = {s->checksum, (uint32_t)size}, zlib = __builtin_bswap32(s->checksum);
    return s->compression == HR_GZIP ? write_all(s->descriptor, gzip, sizeof gzip)
                                     : write_all(s->descriptor, &zlib, sizeof zlib);
}

static bool write_deflated(output_stream *s, const block *b)
{
    if (b->failed) {
        errno = ENOMEM;
        return false;
    }
    bool first = b->offset == 0;
    __typeof__(crc32_combine) *join = s->compression == HR_GZIP ? crc32_combine : adler32_combine;
    s->checksum = first ? b->checksum : (uint32_t)join(s->checksum, b->checksum, (long)b->size);
    return (!first || write_header(s)) && write_all(s->descriptor, b->deflated, b->deflated_size) &&
           (!b->last || write_trailer(s, b->offset + b->size));
}

/* Writes the oldest blocks that are ready, and waits for them while more than `max_pending` are
 * left. */
static bool write_pending(output_stream *s, int64_t max_pending)
{
    bool written = true;
    while (written && s->pending > 0) {
        block *b = s->oldest;
        if ((s->pending > max_pending ? pthread_join : pthread_tryjoin_np)(b->thread, nullptr) != 0)
            break;
        s->oldest = b->next;
        s->pending--;
        written = write_deflated(s, b);
        free(b);
    }
    return written;
}

/* The thread blocks asynchronous signals, which belong to the program's own threads. */
static bool start_block_thread(block *b)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int error = pthread_create(&b->thread, nullptr, deflate_block, b);
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    errno = error;
    return error == 0;
}

static bool start_deflating_block(output_stream *s)
{
    block *full = s->current;
    if (!(full->next = allocate_block(s->compression, full->offset + BLOCK_SIZE)) ||
        !start_block_thread(full))
        return false;
    s->current = full->next;
    s->pending++;
    memcpy(s->current->window, full->data + BLOCK_SIZE - DEFLATE_WINDOW_SIZE, DEFLATE_WINDOW_SIZE);
    return write_pending(s, s->max_pending);
}

static bool finish_deflated(output_stream *s)
{
    s->current->last = true;
    deflate_block(s->current);
    return write_pending(s, 0) && write_deflated(s, s->current);
}

/* ---- An uncompressed file. Writing full blocks to preallocated space is fastest. ---- */

static bool write_uncompressed_block(output_stream *s)
{
    block *b = s->current;
    if (b->offset > 0 && b->offset % RESERVATION == 0) /* only a hint, so it may fail */
        fallocate(s->descriptor, FALLOC_FL_KEEP_SIZE, (off_t)b->offset, RESERVATION);
    b->offset += BLOCK_SIZE;
    b->size = 0;
    return write_all(s->descriptor, b->data, BLOCK_SIZE);
}

static bool finish_uncompressed(const output_stream *s)
{
    const block *b = s->current;
    bool reserved = b->offset > RESERVATION;
    return write_all(s->descriptor, b->data, b->size) &&
           (!reserved || ftruncate(s->descriptor, (off_t)(b->offset + b->size)) == 0);
}

/* ---- Both ---- */

output_stream *output_stream_open(int descriptor, int32_t compression)
{
    output_stream *s = malloc(sizeof *s);
    block *first = s ? allocate_block(compression, 0) : nullptr;
    if (!first) {
        close(descriptor);
        free(s);
        return nullptr;
    }
    *s = (output_stream){descriptor, compression, getpid(), first, first};
    cpu_set_t cpus;
    bool knows_cpus = sched_getaffinity(0, sizeof cpus, &cpus) == 0;
    s->max_pending =
        knows_cpus ? HR_MIN(2 * CPU_COUNT(&cpus), MAX_PENDING_BLOCKS) : MAX_PENDING_BLOCKS;
    return s;
}

bool output_stream_write(output_stream *s, const void *data, size_t size)
{
    if (size > 0 && size <= BLOCK_SIZE - s->current->size) { /* inlined, for a constant size */
        memcpy(s->current->data + s->current->size, data, size);
        s->current->size += size;
        return true;
    }
    for (size_t done = 0, chunk_size; done < size; done += chunk_size) {
        if (s->current->size == BLOCK_SIZE &&
            !(s->compression == HR_PLAIN ? write_uncompressed_block(s) : start_deflating_block(s)))
            return false;
        block *b = s->current;
        chunk_size = HR_MIN(size - done, BLOCK_SIZE - b->size);
        memcpy(b->data + b->size, (const uint8_t *)data + done, chunk_size);
        b->size += chunk_size;
    }
    return true;
}

bool output_stream_finish(output_stream *s, bool is_durable)
{
    if (!(s->compression == HR_PLAIN ? finish_uncompressed(s) : finish_deflated(s)) ||
        (is_durable && fsync(s->descriptor) != 0))
        return false;
    int descriptor = s->descriptor;
    s->descriptor = -1;
    return close(descriptor) == 0;
}

void output_stream_free(output_stream *s)
{
    if (!s)
        return;
    for (block *b = s->oldest, *next; b; b = next) {
        next = b->next;
        if (s->pending-- > 0 && s->process == getpid()) /* a forked child has none of the threads */
            pthread_join(b->thread, nullptr);
        free(b);
    }
    if (s->descriptor >= 0)
        close(s->descriptor);
    free(s);
}
