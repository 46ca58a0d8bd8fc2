#include "listing.h"

#include "retry.h"
#include "string_util.h"
#include "timing.h"

#include <stdlib.h>

#define fail_malformed(err, request)                                                               \
    hr_fail(err, HR_ERR_IO, "%s: the server's listing is malformed", (request)->name)

/* `item` is nullptr for a directory. */
static hr_status report_entry(hr_errand *call, const http_request *request, const char *key,
                              const json_t *item, hr_error *err)
{
    const char *size = get_json_string(item, "size"),
               *version = get_json_string(item, "generation");
    char *size_end = "";
    hr_object entry = {.size = size ? strtoull(size, &size_end, 10) : 0};
    if (!key || !*key || !starts_with(key, request->location.key) ||
        (item && (!size || size_end == size || *size_end || entry.size > INT64_MAX)))
        return fail_malformed(err, request);
    /* Web consoles create an object whose key ends with "/" for each directory. */
    entry.exists = item && key[strlen(key) - 1] != '/';
    set_object_version(&entry, version ? version : "");
    char *url = format_string("%.*s%s", request->location.root_length, request->name, key);
    HR_NEED(entry.name = entry.url = url, err);
    hr_status status = call->listed(call, &entry, err);
    free(url);
    return status;
}

/* Replaces `*page` with its successor, or with the first page if it is nullptr. */
static hr_status fetch_next_page(hr_errand *call, http_request request, json_t **page,
                                 hr_error *err)
{
    const storage_session *session = call->session;
    json_auto_t *previous_page = *page;
    request.page_token = previous_page ? get_json_string(previous_page, "nextPageToken") : "";
    hr_status status = execute_requests(&request, 1, call, err);
    *page = status == HR_OK ? session->backend->parse_page(&request) : nullptr;
    request_end_attempt(&request);
    HR_PASS(status);
    const char *next_token = get_json_string(*page, "nextPageToken");
    if (!json_is_object(*page) || (next_token && strcmp(next_token, request.page_token) == 0))
        return fail_malformed(err, &request);
    return HR_OK;
}

hr_status list_objects(hr_errand *call, const char *prefix, bool is_recursive, hr_error *err)
{
    http_request request = {.kind = REQUEST_PAGE, .is_recursive = is_recursive};
    json_auto_t *page = nullptr;
    HR_PASS(request_set_object(call->session, &request, prefix, prefix, err));
    if (prefix[request.location.root_length - 1] != '/')
        return hr_fail(err, HR_ERR_CONFIG, "%s: only the path inside it may have wildcards",
                       prefix);
    do {
        if (is_cancelled(call))
            return fail_interrupted(err);
        HR_PASS(fetch_next_page(call, request, &page, err));
        size_t index;
        json_t *entry;
        json_array_foreach (json_object_get(page, "items"), index, entry)
            HR_PASS(report_entry(call, &request, get_json_string(entry, "name"), entry, err));
        json_array_foreach (json_object_get(page, "prefixes"), index, entry)
            HR_PASS(report_entry(call, &request, json_string_value(entry), nullptr, err));
    } while (get_json_string(page, "nextPageToken"));
    return HR_OK;
}
