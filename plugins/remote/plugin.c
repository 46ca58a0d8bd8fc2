/* s3://, gs://, hf://, http:// and https://, as storage services. */
#include "backends.h"
#include "listing.h"
#include "retry.h"

#include <headrace/plugin.h>

#include <stdlib.h>

/* One connection has limited bandwidth, so a longer range is split into concurrent requests. */
constexpr uint64_t MAX_RANGE_SIZE = 2 << 20;
constexpr size_t MAX_CONCURRENT_LOOKUPS = 1024;

static hr_status open_s3(const hr_storage_options *options, void **out, hr_error *err)
{
    return session_open(&s3_backend, options, out, err);
}

static hr_status open_gs(const hr_storage_options *options, void **out, hr_error *err)
{
    return session_open(&gs_backend, options, out, err);
}

static hr_status open_hub(const hr_storage_options *options, void **out, hr_error *err)
{
    return session_open(&hub_backend, options, out, err);
}

static hr_status open_web(const hr_storage_options *options, void **out, hr_error *err)
{
    return session_open(&web_backend, options, out, err);
}

/* Executes `requests` if `status` is HR_OK, and frees them in any case. */
static hr_status execute_and_free(hr_status status, http_request *requests, size_t request_count,
                                  hr_errand *call, hr_error *err)
{
    if (status == HR_OK)
        status = execute_requests(requests, request_count, call, err);
    for (size_t i = 0; i < request_count; i++)
        request_end_attempt(&requests[i]);
    free(requests);
    return status;
}

/* Requests each object's first byte. HEAD would do, but its error responses have no body, and a
 * presigned URL allows only GET. */
static hr_status look_up_objects(hr_errand *call, hr_object *objects, size_t object_count,
                                 hr_error *err)
{
    for (size_t first = 0; first < object_count; first += MAX_CONCURRENT_LOOKUPS) {
        size_t request_count = HR_MIN(object_count - first, MAX_CONCURRENT_LOOKUPS);
        http_request *requests = calloc(request_count, sizeof *requests);
        HR_NEED(requests, err);
        hr_status status = HR_OK;
        for (size_t i = 0; status == HR_OK && i < request_count; i++) {
            hr_object *object = &objects[first + i];
            requests[i] = (http_request){REQUEST_METADATA, .metadata = object, .range.size = 1};
            status =
                request_set_object(call->session, &requests[i], object->name, object->url, err);
            /* The root of a bucket is no object. */
            requests[i].is_complete = requests[i].location.key && !*requests[i].location.key;
        }
        HR_PASS(execute_and_free(status, requests, request_count, call, err));
    }
    return HR_OK;
}

static hr_status read_ranges(hr_errand *call, const hr_object_range *ranges, size_t range_count,
                             hr_error *err)
{
    size_t request_count = 0;
    for (size_t i = 0; i < range_count; i++)
        request_count += (ranges[i].size + MAX_RANGE_SIZE - 1) / MAX_RANGE_SIZE;
    if (request_count == 0)
        return HR_OK;
    http_request *requests = calloc(request_count, sizeof *requests), *request = requests;
    HR_NEED(requests, err);
    hr_status status = HR_OK;
    for (const hr_object_range *range = ranges; range < ranges + range_count; range++)
        for (uint64_t offset = 0; status == HR_OK && offset < range->size;
             offset += MAX_RANGE_SIZE, request++) {
            const hr_object *object = range->object;
            request->kind = REQUEST_RANGE;
            request->range = (hr_object_range){object, range->offset + offset,
                                               HR_MIN(MAX_RANGE_SIZE, range->size - offset),
                                               (char *)range->out + offset};
            status = request_set_object(call->session, request, object->name, object->url, err);
        }
    return execute_and_free(status, requests, request_count, call, err);
}

static hr_status write_object(hr_errand *call, const char *url, hr_bytes content, hr_error *err)
{
    http_request request = {REQUEST_UPLOAD, .content = content};
    HR_PASS(request_set_object(call->session, &request, url, url, err));
    hr_status status = execute_requests(&request, 1, call, err);
    request_end_attempt(&request);
    return status;
}

#define STORAGE(scheme, help, open, ...)                                                           \
    &(const hr_service){sizeof(hr_service), HR_STORAGE_PREFIX scheme, help,                        \
                        &(const hr_storage){sizeof(hr_storage), open, session_close,               \
                                            look_up_objects, read_ranges, __VA_ARGS__}}

HR_PLUGIN(.name = "remote", .version = HR_VERSION,
          .services =
              HR_LIST(hr_service,
                      STORAGE("s3", "Amazon S3 and compatible stores.", open_s3, list_objects,
                              write_object),
                      STORAGE("gs", "Google Cloud Storage.", open_gs, list_objects, write_object),
                      STORAGE("hf", "Datasets on the Hugging Face Hub.", open_hub, list_objects),
                      STORAGE("http", "A web server.", open_web, nullptr),
                      STORAGE("https", "A web server, over TLS.", open_web, nullptr)));
