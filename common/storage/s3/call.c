#include "common/storage/s3/call.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/remote/retry.h"
#include "common/storage/s3/credentials.h"
#include "common/storage/s3/endpoint.h"
#include "common/storage/s3/refusal.h"

enum {
    CORRECTIONS_MAX = 3 /* of the region or the credentials, in one attempt */
};

static struct {
    pthread_mutex_t lock;
    struct profile profile;              /* read once; constant as soon as it has a name */
    struct string_list buckets, regions; /* those that are not in the profile's region */
} shared = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The caller holds the lock. */
static char **known_region(const char *bucket)
{
    for (size_t i = 0; i < shared.buckets.count; i++)
        if (strcmp(shared.buckets.items[i], bucket) == 0)
            return &shared.regions.items[i];
    return NULL;
}

static enum status find_region(const char *bucket, char *region, struct error *err)
{
    pthread_mutex_lock(&shared.lock);
    const char *usual = NULL;
    enum status st = shared.profile.name ? STATUS_OK : profile_load(&shared.profile, err);
    if (st == STATUS_OK)
        st = endpoint_region(&shared.profile, &usual, err);
    else
        profile_free(&shared.profile);
    char **known = known_region(bucket);
    if (st == STATUS_OK)
        (void)snprintf(region, ENDPOINT_REGION_BYTES, "%s", known ? *known : usual);
    pthread_mutex_unlock(&shared.lock);
    return st;
}

/* Takes only a region's name from a redirect, so that it cannot lead credentials elsewhere. */
static bool learn_region(const struct call *call, const char *tried)
{
    const char *region = http_reply_header(&call->reply, "x-amz-bucket-region");
    if (!region)
        region = xml_text(&call->xml, "Region");
    if (!endpoint_is_region(region) || strcmp(region, tried) == 0)
        return false;
    pthread_mutex_lock(&shared.lock);
    char **known = known_region(call->url->authority);
    if (known) {
        free(*known);
        *known = alloc_string(region);
    } else {
        string_list_add(&shared.buckets, call->url->authority);
        string_list_add(&shared.regions, region);
    }
    pthread_mutex_unlock(&shared.lock);
    return true;
}

/* The server checks the body against both digests. Object Lock insists on the MD5. */
static void add_digests(struct span body, struct string_list *headers)
{
    unsigned char digest[EVP_MAX_MD_SIZE];
    char text[2 * EVP_MAX_MD_SIZE + 1];
    unsigned size;
    ASSERT(EVP_Digest(body.data, body.size, digest, &size, EVP_sha256(), NULL));
    for (size_t i = 0; i < size; i++)
        (void)snprintf(text + 2 * i, 3, "%02x", digest[i]);
    string_list_adopt(headers, alloc_format("x-amz-content-sha256: %s", text));
    /* OpenSSL in FIPS mode has no MD5. */
    if (body.data && EVP_Digest(body.data, body.size, digest, &size, EVP_md5(), NULL)) {
        EVP_EncodeBlock((unsigned char *)text, digest, (int)size);
        string_list_adopt(headers, alloc_format("Content-MD5: %s", text));
    }
}

static enum status exchange(struct call *call, const char *bucket_url, const char *region,
                            const struct keys *keys, struct error *err)
{
    struct string_list headers = {0};
    for (size_t i = 0; i < CALL_HEADERS_MAX && call->headers[i]; i++)
        string_list_add(&headers, call->headers[i]);
    add_digests(call->body, &headers);
    if (keys->token)
        string_list_adopt(&headers, alloc_format("x-amz-security-token: %s", keys->token));

    char *key = url_encode(call->to_bucket ? "" : call->url->path, true);
    char *url = alloc_format("%s/%s%s%s", bucket_url, key, call->query ? "?" : "",
                             call->query ? call->query : "");
    char *scope = alloc_format("aws:amz:%s:s3", region);
    struct http_request request = {
        .method = call->method,
        .url = url,
        .headers = (const char *const *)headers.items,
        .sigv4 = keys->id ? scope : NULL,
        .access_key = keys->id,
        .secret_key = keys->secret,
        .ca_bundle = profile_get(&shared.profile, "AWS_CA_BUNDLE", "ca_bundle"),
        .body = call->body,
        .buffer = call->buffer,
        .buffer_size = call->buffer_size,
        .stall_seconds = call->stall_seconds,
    };
    enum status st = http_exchange(&request, &call->reply, err);
    free(scope);
    free(url);
    free(key);
    string_list_free(&headers);
    return st;
}

/* A slow request is answered 200 at once, so its failure can show only in the body. */
static enum status judge(struct call *call, const struct keys *keys, struct error *err)
{
    bool parsed = call->reply.body.size && xml_parse(bytes_span(&call->reply.body), &call->xml);
    if (http_code_status(call->reply.code) != STATUS_OK || xml_root_is(&call->xml, "Error"))
        return refusal_explain(&call->reply, &call->xml, keys, err);
    if (!call->expect || xml_root_is(&call->xml, call->expect))
        return STATUS_OK;
    bool may_be_cut = !parsed && strcmp(call->method, "POST") == 0;
    return error_set(err, may_be_cut ? STATUS_UNAVAILABLE : STATUS_IO,
                     "the reply is not a %s; is the endpoint an S3 server?", call->expect);
}

/* *again says that the region or the credentials have since been put right. */
static enum status attempt(struct call *call, bool *again, struct error *err)
{
    char region[ENDPOINT_REGION_BYTES], *bucket_url = NULL;
    struct keys keys = {0};
    call_free(call);
    enum status st = find_region(call->url->authority, region, err);
    if (st == STATUS_OK)
        st = endpoint_of_bucket(&shared.profile, call->url->authority, region, &bucket_url, err);
    if (st == STATUS_OK)
        st = credentials_get(&keys, err);
    if (st == STATUS_OK)
        st = exchange(call, bucket_url, region, &keys, err);
    if (st == STATUS_OK)
        st = judge(call, &keys, err);

    *again = st != STATUS_OK && call->reply.code && learn_region(call, region);
    struct error renewal;
    if (!*again && st == STATUS_DENIED && call->reply.code &&
        credentials_replace(&keys, again, &renewal) != STATUS_OK) {
        error_append(err, "; %s", renewal.message);
        st = err->status = renewal.status;
    }
    keys_free(&keys);
    free(bucket_url);
    return st;
}

enum status call_once(struct call *call, struct error *err)
{
    enum status st = STATUS_OK;
    bool again = true;
    for (int i = 0; again && i <= CORRECTIONS_MAX; i++)
        st = attempt(call, &again, err);
    return st == STATUS_OK ? st : error_wrap(err, "%s", call->url->text);
}

enum status call_retrying(struct call *call, struct error *err)
{
    struct retry retry = {0};
    enum status st;
    do
        st = call_once(call, err);
    while (retry_again(&retry, &st, err));
    return st;
}

void call_free(struct call *call)
{
    http_reply_free(&call->reply);
    call->reply = (struct http_reply){0};
    xml_free(&call->xml);
}

bool call_failed_with(const struct call *call, const char *code)
{
    return strcmp(xml_text(&call->xml, "Code"), code) == 0;
}
