/* What `pack` commands share: their options, checking the source, and writing the shards. The
 * helpers forward to the service of <headrace/pack/service.h>. C only; it needs _DEFAULT_SOURCE.
 *
 *     HR_PASS(hr_pack_begin(&self->pack, call, err));
 *     HR_PASS(hr_pack_check(&self->pack, count, check_file, self, &sizes, err));
 *     HR_PASS(hr_pack_verdict(&self->pack, err));
 *     return hr_pack_write(&self->pack, &(hr_pack_records){count, bytes, add_record, self}, err);
 */
#ifndef HEADRACE_PACK_H
#define HEADRACE_PACK_H
#ifndef __cplusplus

#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE
#endif

#include <headrace/pack/files.h>

#include <stdlib.h>

enum { HR_PACK_STOP = 0, HR_PACK_SKIP = 1 };
#define HR_PACK_MAX_NOTES 20

typedef struct hr_pack {
    const char *source, *out;
    int64_t shards; /* below 1 chooses by size */
    hr_choice on_error;
    bool overwrite;
    hr_image_limits limits; /* for the packer to give to its hr_image_reader */

    hr_call *call;
    int64_t faults;
    hr_error first_fault;
    const hr_metadata *metadata; /* for the manifest; set it before hr_pack_write */
} hr_pack;

/* The first rows of the parameter table of a struct that has the member `hr_pack pack`. */
#define HR_PACK_PARAMS(owner, source_help)                                                         \
    HR_PARAM_NAMED("source", owner, pack.source, NULL, source_help,                                \
                   .flags = HR_REQUIRED | HR_POSITIONAL | HR_PATH),                                \
        HR_PARAM_NAMED("out", owner, pack.out, NULL,                                               \
                       "Start of the shards' names, such as data/train; or a directory.",          \
                       .flags = HR_REQUIRED | HR_POSITIONAL | HR_PATH),                            \
        HR_PARAM_NAMED("shards", owner, pack.shards, NULL,                                         \
                       "Number of files. By default one for each 128 MiB.", .min = 1,              \
                       .max = 99999),                                                              \
        HR_PARAM_NAMED("on_error", owner, pack.on_error, "stop",                                   \
                       "What to do about files that are damaged or do not fit.",                   \
                       .choices = "stop|skip"),                                                    \
        HR_PARAM_NAMED("overwrite", owner, pack.overwrite, "false", "Replace an earlier result."), \
        HR_IMAGE_LIMIT_PARAMS(owner, pack.limits.max_pixels, pack.limits.max_scans)

/* Makes `source` end in its real name, and `out` in the name of the shards. */
static inline hr_status hr_pack_begin(hr_pack *pack, hr_call *call, hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(call, &service, err));
    return service->begin_pack(pack, call, err);
}

/* ---- Checking: a damaged file should stop the packing and not, hours in, the training ---- */

/* Counts an invalid input, and reports the first few to the user. */
static inline void hr_pack_fault(hr_pack *pack, const hr_error *fault)
{
    const hr_pack_service *service;
    hr_error ignored;
    if (hr_pack_get_service(pack->call, &service, &ignored) == HR_OK)
        service->record_error(pack, fault);
    else
        pack->faults++;
}

/* Fails if any input was invalid, unless the user asked to skip. */
static inline hr_status hr_pack_verdict(const hr_pack *pack, hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(pack->call, &service, err));
    return service->check_error_count(pack, err);
}

#define HR_PACK_BAD (-1)

/* Checks all items in parallel, and gives their sizes; that of an invalid item is HR_PACK_BAD. As
 * that takes long, it first makes sure that the shards can be written. */
static inline hr_status hr_pack_check(hr_pack *pack, int64_t count, hr_pack_checker check,
                                      void *state, const int64_t **sizes, hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(pack->call, &service, err));
    return service->check_items(pack, count, check, state, sizes, err);
}

/* ---- Writing ---- */

typedef struct hr_pack_records {
    int64_t count, bytes;
    /* [any worker, one at a time] Adds one record. The worker's memory is reused for the next. */
    hr_status (*add)(void *state, int64_t record, hr_writer *writer, hr_worker *worker,
                     hr_error *err);
    void *state;
    /* Optional: writes files that belong beside the shards, just before those appear. */
    hr_status (*finish)(void *state, hr_error *err);
} hr_pack_records;

/* Distributes the records evenly over the shards, and reports `files` and `records`. */
static inline hr_status hr_pack_write(const hr_pack *pack, const hr_pack_records *records,
                                      hr_error *err)
{
    const hr_pack_service *service;
    HR_PASS(hr_pack_get_service(pack->call, &service, err));
    return service->write_records(pack, records, err);
}

#endif
#endif
