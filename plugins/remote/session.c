#include "session.h"

#include "string_util.h"

#include <stdlib.h>

/* One thread completes some 10,000 transfers a second, which several workers can consume. */
constexpr int64_t CONNECTIONS_PER_LOOP = 512;

void session_close(void *context)
{
    storage_session *session = context;
    for (size_t i = 0; i < session->loop_count; i++)
        event_loop_close(session->loops[i]);
    json_decref(session->redirects.entries);
    json_decref(session->bucket_attributes);
    json_decref(session->rate_limit_resets);
    json_decref(session->credentials.secret);
    free(session->credentials.command);
    free(session->certificates);
    free(session->endpoint);
    free(session->default_region);
    free(session->payer);
    free(session);
}

static hr_status configure_session(storage_session *session, int64_t max_connections, hr_error *err)
{
    const char *command = GET_ENV(session->backend->command_variable),
               *certificates = GET_ENV(session->backend->certificates_variable);
    if (!certificates)
        certificates = GET_ENV("CURL_CA_BUNDLE", "SSL_CERT_FILE");
    if (command)
        HR_NEED(session->credentials.command = strdup(command), err);
    if (certificates)
        HR_NEED(session->certificates = strdup(certificates), err);
    HR_NEED(session->redirects.entries = json_object(), err);
    HR_NEED(session->bucket_attributes = json_object(), err);
    HR_NEED(session->rate_limit_resets = json_object(), err);
    HR_PASS(session->backend->configure(session, err));
    session->loop_count =
        HR_MIN((size_t)(1 + (max_connections - 1) / CONNECTIONS_PER_LOOP), MAX_EVENT_LOOPS);
    for (size_t i = 0; i < session->loop_count; i++)
        HR_PASS(event_loop_open(max_connections / (int64_t)session->loop_count, &session->loops[i],
                                err));
    return HR_OK;
}

hr_status session_open(const storage_backend *backend, const hr_storage_options *options,
                       void **out, hr_error *err)
{
    storage_session *session = malloc(sizeof *session);
    HR_NEED(session, err);
    *session = (storage_session){
        .backend = backend,
        .timeout = options->timeout,
        .credentials = {.command_variable = backend->command_variable,
                        .timeout = options->timeout,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .renewed = PTHREAD_COND_INITIALIZER},
        .redirects.lock = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    hr_status status = configure_session(session, options->connections, err);
    if (status == HR_OK)
        *out = session;
    else
        session_close(session);
    return status;
}

hr_status session_run_transfers(storage_session *session, http_transfer *transfers, hr_errand *call,
                                hr_error *err)
{
    return event_loop_run(session->loops[session->next_loop++ % session->loop_count], transfers,
                          call, err);
}

void session_set_bucket_attribute(storage_session *session, const char *bucket, const char *value)
{
    pthread_mutex_lock(&session->lock);
    json_object_set_new_nocheck(session->bucket_attributes, bucket, json_string_nocheck(value));
    pthread_mutex_unlock(&session->lock);
}

void session_get_bucket_attribute(storage_session *session, const char *bucket,
                                  const char *default_value, char *out, size_t capacity)
{
    pthread_mutex_lock(&session->lock);
    const char *value = get_json_string(session->bucket_attributes, bucket);
    snprintf(out, capacity, "%s", value ? value : default_value);
    pthread_mutex_unlock(&session->lock);
}

/* The bucket may become part of a host name, so it must not be able to select another host. */
hr_status parse_bucket_url(const char *url, object_location *location, hr_error *err)
{
    int end = 0;
    sscanf(url, "%*[^:]://%255[A-Za-z0-9._-]%n", location->bucket, &end);
    if (end == 0 || (url[end] && url[end] != '/'))
        return hr_fail(err, HR_ERR_IO, "%s: a bucket's name has only letters, digits and \"._-\"",
                       url);
    location->root_length = end + (url[end] == '/');
    location->key = url + location->root_length;
    return HR_OK;
}
