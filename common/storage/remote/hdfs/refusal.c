#include "common/storage/remote/hdfs/refusal.h"

#include <jansson.h>
#include <string.h>

#include "common/base/alloc.h"

enum {
    CAUSE_BYTES_MAX = 600
};

/* A data node wraps the name node's exception, so its name may be only in the message. */
static const struct {
    const char *sign;
    enum status status;
    const char *meaning;
} causes[] = {
    {"AccessControlException", STATUS_DENIED, "access denied"},
    {"AuthorizationException", STATUS_DENIED, "access denied"},
    {"FileNotFoundException", STATUS_NOT_FOUND, "no such file or folder"},
    {"InvalidToken", STATUS_DENIED, "the delegation token has expired or is not valid"},
    {"SecurityException", STATUS_DENIED, "access denied"},
    {"QuotaExceededException", STATUS_IO, "over quota"},
    {"SafeModeException", STATUS_UNAVAILABLE, "HDFS is in safe mode"},
    {"is in safe mode", STATUS_UNAVAILABLE, "HDFS is in safe mode"},
    {"Permission denied: user=", STATUS_DENIED, "access denied"},
    {"RetriableException", STATUS_UNAVAILABLE, "HDFS is not ready"},
    {"in startup mode", STATUS_UNAVAILABLE, "HDFS is not ready"},
    {"BlockMissingException", STATUS_UNAVAILABLE, "no data node has the block"},
    {"Failed to find datanode", STATUS_UNAVAILABLE, "no data node is available"},
    {"No active nodes contain", STATUS_UNAVAILABLE, "no data node has the block"},
    {"ConnectException", STATUS_UNAVAILABLE, "a node of the cluster is down"},
    {"TimeoutException", STATUS_UNAVAILABLE, "a node of the cluster is not answering"},
    {"IllegalArgumentException", STATUS_INVALID, "the request was refused"},
    {"UnsupportedOperationException", STATUS_INVALID, "the request was refused"},
};

static void blot_out(char *text, const char *token)
{
    size_t size = strlen(token);
    for (char *at = text; size > 0 && (at = strstr(at, token)); at++) {
        *at = '*';
        memmove(at + 1, at + size, strlen(at + size) + 1);
    }
}

static enum hdfs_refusal explain_exception(char *cause, int code, const char *token,
                                           struct error *err)
{
    if (token)
        blot_out(cause, token);
    char *trace = strstr(cause, "\n\tat ");
    if (trace)
        *trace = '\0';
    for (char *at = cause; (at = strchr(at, '\n'));)
        *at = ' ';
    if (strstr(cause, "StandbyException") || strstr(cause, "ObserverRetryOnActiveException")) {
        error_format(err, STATUS_UNAVAILABLE, "the name node is on standby");
        return HDFS_REFUSAL_STANDBY;
    }
    enum status status = code >= 500 ? http_code_status(code) : STATUS_IO;
    const char *meaning = "HDFS failed";
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        if (strstr(cause, causes[i].sign)) {
            status = causes[i].status;
            meaning = causes[i].meaning;
            break;
        }
    }
    error_format(err, status, "%s (%.*s)", meaning, CAUSE_BYTES_MAX, cause);
    return HDFS_REFUSAL_OF_REQUEST;
}

/* Such a page is never quoted: it may repeat the request, token and all. */
static enum hdfs_refusal explain_page(const struct http_reply *reply, bool has_token,
                                      struct error *err)
{
    const char *challenge = http_reply_header(reply, "WWW-Authenticate");
    enum status status = http_code_status(reply->code);
    if (status == STATUS_DENIED && has_token) {
        error_format(err, status, "access denied (HTTP %d): the delegation token may have expired",
                     reply->code);
    } else if (status == STATUS_DENIED && challenge && strcasestr(challenge, "Negotiate")) {
        error_format(err, status,
                     "the cluster asks for Kerberos, which is not supported: put a delegation "
                     "token in a file, and name that in " WEBHDFS_TOKEN_FILE);
    } else if (status == STATUS_DENIED || status == STATUS_UNAVAILABLE) {
        error_format(err, status, "%s (HTTP %d)",
                     status == STATUS_DENIED ? "access denied" : "the server failed", reply->code);
    } else {
        bool is_rpc = strstr((const char *)reply->body.data, "Hadoop IPC port");
        error_format(err, STATUS_IO, "%s (HTTP %d)",
                     is_rpc ? "this is the name node's RPC port, not its HTTP port"
                            : "the reply is not WebHDFS's",
                     reply->code);
        return HDFS_REFUSAL_NOT_WEBHDFS;
    }
    return HDFS_REFUSAL_OF_REQUEST;
}

enum hdfs_refusal hdfs_refusal_explain(const struct http_reply *reply, const char *token,
                                       struct error *err)
{
    json_t *root = json_loadb((const char *)reply->body.data, reply->body.size, 0, NULL);
    const json_t *exception = json_object_get(root, "RemoteException");
    const char *name = json_string_value(json_object_get(exception, "exception"));
    const char *message = json_string_value(json_object_get(exception, "message"));
    char *cause = name ? alloc_format("%s: %s", name, message ? message : "no message") : NULL;
    enum hdfs_refusal refusal = cause ? explain_exception(cause, reply->code, token, err)
                                      : explain_page(reply, token != NULL, err);
    free(cause);
    json_decref(root);
    return refusal;
}
