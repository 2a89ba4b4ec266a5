#include "common/storage/remote/s3/refusal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "common/storage/remote/s3/timestamp.h"

static const struct meaning {
    const char *code;
    enum status status;
    const char *cause;
} MEANINGS[] = {
    {"NoSuchBucket", STATUS_NOT_FOUND, "no such bucket"},
    {"NoSuchKey", STATUS_NOT_FOUND, "no such object"},
    {"AccessDenied", STATUS_DENIED, "access denied"},
    {"InvalidAccessKeyId", STATUS_DENIED, "the access key is unknown or has expired"},
    {"SignatureDoesNotMatch", STATUS_DENIED, "the secret key is wrong"},
    {"ExpiredToken", STATUS_DENIED, "the credentials have expired"},
    {"TokenRefreshRequired", STATUS_DENIED, "the credentials have expired"},
    {"InvalidToken", STATUS_DENIED, "the session token is wrong"},
    {"InvalidTokenId", STATUS_DENIED, "the session token is wrong"},
    {"RequestTimeTooSkewed", STATUS_DENIED, "this host's clock is wrong"},
    {"IllegalLocationConstraintException", STATUS_IO,
     "the bucket is in another region; name that in AWS_REGION"},
    {"PermanentRedirect", STATUS_IO, "the bucket is in another region; name that in AWS_REGION"},
    {"InvalidObjectState", STATUS_IO, "the object is archived, and must be restored first"},
    {"PreconditionFailed", STATUS_CHANGED, "the object was replaced while it was in use"},
    {"SlowDown", STATUS_UNAVAILABLE, "the server is throttling requests"},
    {"InternalError", STATUS_UNAVAILABLE, "the server failed"},
    {"ServiceUnavailable", STATUS_UNAVAILABLE, "the server failed"},
    {"RequestTimeout", STATUS_UNAVAILABLE, "the request stalled"},
    {"IncompleteBody", STATUS_UNAVAILABLE, "the request was cut short"},
    {"OperationAborted", STATUS_UNAVAILABLE, "another request was in the way"},
    {"BadDigest", STATUS_UNAVAILABLE, "the data was damaged on its way"},
    {"XAmzContentSHA256Mismatch", STATUS_UNAVAILABLE, "the data was damaged on its way"},
};

static struct meaning meaning_of(int http_code, const char *code)
{
    for (size_t i = 0; i < COUNT_OF(MEANINGS); i++)
        if (strcmp(code, MEANINGS[i].code) == 0)
            return MEANINGS[i];
    enum status status = http_code_status(http_code);
    if (status == STATUS_OK)
        status = STATUS_IO;
    return (struct meaning){code, status,
                            status == STATUS_DENIED ? "access denied" : "the server refused"};
}

/* A server may quote the request back, whole or cut short. */
static bool quotes(const char *text, const char *secret)
{
    enum {
        TELLING_BYTES = 12
    };
    return secret && memmem(text, strlen(text), secret, strnlen(secret, TELLING_BYTES));
}

static void append_harmless(const char *text, const struct keys *keys, struct error *err)
{
    if (*text && !quotes(text, keys->secret) && !quotes(text, keys->token) &&
        !strstr(text, "Signature="))
        error_append(err, ", %.400s", text);
}

enum status refusal_explain(const struct http_reply *reply, const struct xml *body,
                            const struct keys *keys, struct error *err)
{
    const char *code = xml_text(body, "Code");
    struct meaning meaning = meaning_of(reply->code, code);
    error_format(err, meaning.status, "%s", meaning.cause);

    int64_t server_s = timestamp_from_http(http_reply_header(reply, "Date"));
    if (server_s && strcmp(code, "RequestTimeTooSkewed") == 0)
        error_append(err, " by %" PRId64 " s", (int64_t)llabs(time(NULL) - server_s));
    error_append(err, " (HTTP %d", reply->code);
    append_harmless(code, keys, err);
    append_harmless(xml_text(body, "Message"), keys, err);
    error_append(err, ")");
    if (meaning.status == STATUS_DENIED && keys->id)
        error_append(err, "; the credentials came from %s", keys->source);
    else if (meaning.status == STATUS_DENIED)
        error_append(err, "; the request was anonymous, as %s",
                     keys->source ? keys->source : "there are no AWS credentials in use");
    return meaning.status;
}
