#include "common/storage/remote/http.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/base/version.h"
#include "common/storage/remote/curl_pool.h"
#include "common/storage/remote/retry.h"

enum {
    CONNECT_TIMEOUT_MS = 10000,
    STALL_SECONDS = 20,
    POLL_MS = 100, /* between looks at retry_is_stopped */
    RECEIVE_BYTES = 256 << 10,
    HEADERS_MAX = 1000,
};

struct transfer {
    struct curl_handle handle;
    const struct http_request *request;
    struct http_reply *reply;
    struct curl_slist *headers;
    uint64_t sent;
    bool has_all_headers;
    struct error failure; /* of a callback */
    char detail[CURL_ERROR_SIZE];
};

#define SET(transfer, option, value)                                                               \
    (transfer)->handle.curl->easy_setopt((transfer)->handle.easy, CURLOPT_##option, value)

static int reply_code(const struct transfer *transfer)
{
    long code = 0;
    transfer->handle.curl->easy_getinfo(transfer->handle.easy, CURLINFO_RESPONSE_CODE, &code);
    return (int)code;
}

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    struct string_list *headers = &transfer->reply->headers;
    size_t length = size;
    while (length > 0 && strchr(" \t\r\n", line[length - 1]))
        length--;
    transfer->has_all_headers |= length == 0 && reply_code(transfer) >= 200;
    if (length >= 5 && memcmp(line, "HTTP/", 5) == 0) /* those so far were of an interim reply */
        string_list_free(headers);
    else if (length > 0)
        string_list_adopt(headers, alloc_format("%.*s", (int)length, line));
    return headers->count <= HEADERS_MAX ? one * size : 0;
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    struct http_reply *reply = transfer->reply;
    if (request->buffer && http_code_status(reply_code(transfer)) == STATUS_OK) {
        size_t taken = min_u64(size, request->buffer_size - reply->buffered);
        memcpy((char *)request->buffer + reply->buffered, data, taken);
        reply->buffered += taken;
        reply->overflowed = taken < size;
        return taken;
    }
    if (reply->body.size + size > (size_t)HTTP_BODY_MB_MAX << 20) {
        error_format(&transfer->failure, STATUS_LIMIT, "a reply of over %d MiB", HTTP_BODY_MB_MAX);
        return 0;
    }
    bytes_append(&reply->body, data, size);
    return one * size;
}

static uint64_t body_size(const struct http_request *request)
{
    return request->body_file ? request->body_file->size : request->body.size;
}

static size_t on_send(char *out, size_t one, size_t room, void *context)
{
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    const struct http_file_range *file = request->body_file;
    ssize_t size = (ssize_t)min_u64(one * room, body_size(request) - transfer->sent);
    if (size == 0)
        return 0;
    if (file)
        size = pread(file->fd, out, (size_t)size, (off_t)(file->offset + transfer->sent));
    else
        memcpy(out, request->body.data + transfer->sent, (size_t)size);
    if (size <= 0) {
        error_format_errno(&transfer->failure, size ? errno : ENODATA, "read the file to send");
        return CURL_READFUNC_ABORT;
    }
    transfer->sent += (uint64_t)size;
    return (size_t)size;
}

/* libcurl starts again when a kept connection turns out to be dead. */
static int on_rewind(void *context, curl_off_t offset, int origin)
{
    ((struct transfer *)context)->sent = (uint64_t)offset;
    return origin == SEEK_SET ? CURL_SEEKFUNC_OK : CURL_SEEKFUNC_CANTSEEK;
}

static void set_connection(struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    SET(transfer, URL, request->url);
    SET(transfer, PATH_AS_IS, 1L);
    SET(transfer, NOSIGNAL, 1L);
    SET(transfer, TCP_KEEPALIVE, 1L);
    SET(transfer, ERRORBUFFER, transfer->detail);
    SET(transfer, CONNECTTIMEOUT_MS,
        (long)(request->connect_timeout_ms ? request->connect_timeout_ms : CONNECT_TIMEOUT_MS));
    SET(transfer, TIMEOUT_MS, (long)request->timeout_ms);
    SET(transfer, LOW_SPEED_LIMIT, 1L);
    SET(transfer, LOW_SPEED_TIME,
        (long)(request->stall_seconds ? request->stall_seconds : STALL_SECONDS));
    if (request->no_proxy)
        SET(transfer, PROXY, "");
    const char *authorities = request->ca_bundle ? request->ca_bundle : getenv("SSL_CERT_FILE");
    if (authorities && *authorities) {
        SET(transfer, CAINFO, authorities);
        SET(transfer, CAPATH, NULL);
    }
}

static void set_request(struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    const char *method = request->method ? request->method : "GET";
    if (strcmp(method, "PUT") == 0 || strcmp(method, "POST") == 0) {
        SET(transfer, UPLOAD, 1L);
        SET(transfer, INFILESIZE_LARGE, (curl_off_t)body_size(request));
        SET(transfer, READFUNCTION, on_send);
        SET(transfer, READDATA, transfer);
        SET(transfer, SEEKFUNCTION, on_rewind);
        SET(transfer, SEEKDATA, transfer);
    }
    SET(transfer, NOBODY, (long)(strcmp(method, "HEAD") == 0));
    SET(transfer, CUSTOMREQUEST, method);
    SET(transfer, USERAGENT, "millrace/" MILLRACE_VERSION);
    for (const char *const *header = request->headers; header && *header; header++)
        transfer->headers = transfer->handle.curl->slist_append(transfer->headers, *header);
    SET(transfer, HTTPHEADER, transfer->headers);
    SET(transfer, BUFFERSIZE, (long)RECEIVE_BYTES);
    SET(transfer, HEADERFUNCTION, on_header);
    SET(transfer, HEADERDATA, transfer);
    SET(transfer, WRITEFUNCTION, on_body);
    SET(transfer, WRITEDATA, transfer);
}

static CURLcode perform(const struct curl_handle *handle)
{
    const struct curl_functions *curl = handle->curl;
    int running = curl->multi_add_handle(handle->multi, handle->easy) == CURLM_OK, queued;
    while (running && !retry_is_stopped() &&
           curl->multi_perform(handle->multi, &running) == CURLM_OK && running)
        curl->multi_poll(handle->multi, NULL, 0, POLL_MS, NULL);
    const CURLMsg *done = curl->multi_info_read(handle->multi, &queued);
    CURLcode result = done ? done->data.result : CURLE_ABORTED_BY_CALLBACK;
    curl->multi_remove_handle(handle->multi, handle->easy);
    return result;
}

static enum status result_status(CURLcode result)
{
    switch (result) {
    case CURLE_OPERATION_TIMEDOUT:
        return STATUS_TIMEOUT;
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_SEND_ERROR:
    case CURLE_RECV_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
        return STATUS_UNAVAILABLE;
    default:
        return retry_is_stopped() ? STATUS_STOPPED : STATUS_IO;
    }
}

/* Puts HOST[:PORT] in front of the message. */
static enum status blame_server(const char *url, struct error *err)
{
    const char *slashes = strstr(url, "://"), *host = slashes ? slashes + 3 : url;
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    host = at ? at + 1 : host;
    return error_wrap(err, "%.*s", (int)strcspn(host, "/?#"), host);
}

static enum status judge(const struct transfer *transfer, CURLcode result, struct error *err)
{
    /* libcurl takes a connection that ends among the headers for a reply with no body. */
    if (result == CURLE_OK && !transfer->has_all_headers)
        result = CURLE_PARTIAL_FILE;
    if (result == CURLE_OK || transfer->reply->overflowed)
        return STATUS_OK;
    if (transfer->failure.status != STATUS_OK)
        *err = transfer->failure;
    else
        error_format(err, result_status(result), "%s",
                     *transfer->detail ? transfer->detail
                                       : transfer->handle.curl->easy_strerror(result));
    return blame_server(transfer->request->url, err);
}

enum status http_exchange(const struct http_request *request, struct http_reply *reply,
                          struct error *err)
{
    *reply = (struct http_reply){0};
    struct transfer transfer = {.request = request, .reply = reply};
    /* libcurl's option for this has one name before 7.85, and another since. */
    bool is_http =
        !strncasecmp(request->url, "http://", 7) || !strncasecmp(request->url, "https://", 8);
    enum status st =
        is_http ? curl_pool_take(&transfer.handle, err)
                : error_set(err, STATUS_INVALID, "the server's address is not HTTP or HTTPS");
    if (st == STATUS_OK) {
        set_connection(&transfer);
        set_request(&transfer);
        st = judge(&transfer, perform(&transfer.handle), err);
        reply->code = reply_code(&transfer);
        curl_pool_give_back(transfer.handle);
        transfer.handle.curl->slist_free_all(transfer.headers);
    }
    bytes_append(&reply->body, "", 1);
    reply->body.size--;
    return st;
}

void http_reply_free(struct http_reply *reply)
{
    string_list_free(&reply->headers);
    bytes_free(&reply->body);
}

const char *http_reply_header(const struct http_reply *reply, const char *name)
{
    size_t length = strlen(name);
    for (size_t i = 0; i < reply->headers.count; i++) {
        const char *line = reply->headers.items[i];
        if (strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return NULL;
}

enum status http_code_status(int code)
{
    if (code / 100 == 2)
        return STATUS_OK;
    if (code == 401 || code == 403)
        return STATUS_DENIED;
    if (code == 404)
        return STATUS_NOT_FOUND;
    if (code == 412 || code == 416)
        return STATUS_CHANGED;
    bool passes = code == 408 || code == 429 || (code / 100 == 5 && code != 501);
    return passes ? STATUS_UNAVAILABLE : STATUS_IO;
}
