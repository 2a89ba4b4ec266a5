#include "common/storage/remote/s3/call.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/storage/remote/retry.h"
#include "common/storage/remote/s3/credentials.h"
#include "common/storage/remote/s3/endpoint.h"
#include "common/storage/remote/s3/exchange.h"
#include "common/storage/remote/s3/options.h"
#include "common/storage/remote/s3/refusal.h"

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

static void remember_region(const char *bucket, const char *region)
{
    pthread_mutex_lock(&shared.lock);
    char **known = known_region(bucket);
    if (known) {
        free(*known);
        *known = alloc_string(region);
    } else {
        string_list_add(&shared.buckets, bucket);
        string_list_add(&shared.regions, region);
    }
    pthread_mutex_unlock(&shared.lock);
}

/* Object Lock insists on it. OpenSSL in FIPS mode has none. */
static void add_md5(struct span body, struct string_list *headers)
{
    unsigned char digest[EVP_MAX_MD_SIZE], text[2 * EVP_MAX_MD_SIZE];
    unsigned size;
    if (body.data && EVP_Digest(body.data, body.size, digest, &size, EVP_md5(), NULL)) {
        EVP_EncodeBlock(text, digest, (int)size);
        string_list_adopt(headers, alloc_format("Content-MD5: %s", (char *)text));
    }
}

/* Where one attempt goes, and as whom. */
struct route {
    char region[ENDPOINT_REGION_BYTES];
    char *bucket_url;
    struct keys keys;
};

static enum status find_route(const char *bucket, struct route *route, struct error *err)
{
    enum status st = find_region(bucket, route->region, err);
    if (st == STATUS_OK)
        st = endpoint_of_bucket(&shared.profile, bucket, route->region, &route->bucket_url, err);
    return st == STATUS_OK ? credentials_get(&route->keys, err) : st;
}

static enum status exchange(struct call *call, const struct route *route, struct error *err)
{
    struct string_list headers = {0};
    for (size_t i = 0; i < CALL_HEADERS_MAX && call->headers[i]; i++)
        string_list_add(&headers, call->headers[i]);
    add_md5(call->body, &headers);
    enum status st = options_headers(&shared.profile, call->creates_object, &headers, err);

    char *key = url_encode(call->to_bucket ? "" : call->url->path, true);
    char *url = alloc_format("%s/%s%s%s", route->bucket_url, key, call->query ? "?" : "",
                             call->query ? call->query : "");
    struct http_request request = {
        .method = call->method,
        .url = url,
        .headers = (const char *const *)headers.items,
        .body = call->body,
        .buffer = call->buffer,
        .buffer_size = call->buffer_size,
        .stall_seconds = call->stall_seconds,
    };
    if (st == STATUS_OK)
        st = exchange_signed(&shared.profile, &route->keys, route->region, "s3", request,
                             &call->reply, err);
    free(url);
    free(key);
    string_list_free(&headers);
    return st;
}

static const char *region_in(const struct call *call)
{
    const char *region = http_reply_header(&call->reply, "x-amz-bucket-region");
    return region ? region : xml_text(&call->xml, "Region");
}

/* The 400 is what S3 answers to or from an opt-in region. That of a HEAD has no body. */
static bool is_misdirected(const struct call *call)
{
    return call->reply.code / 100 == 3 ||
           call_failed_with(call, "IllegalLocationConstraintException") ||
           (call->reply.code == 400 && strcmp(call->method, "HEAD") == 0);
}

/* Takes only a region's name from a redirect, so that it cannot lead credentials elsewhere. Where
 * the refusal has none, HeadBucket gives it, even as it refuses too. If that gets no answer, *st
 * becomes its failure, which may pass. */
static bool learn_region(const struct call *call, const struct route *route, enum status *st,
                         struct error *err)
{
    struct call head = {.method = "HEAD", .url = call->url, .to_bucket = true};
    const char *region = region_in(call);
    if (!*region && is_misdirected(call)) {
        struct error failure;
        if (exchange(&head, route, &failure) != STATUS_OK) {
            error_append(err, "; ask for the bucket's region: %s", failure.message);
            *st = err->status = failure.status;
        } else if (http_code_status(head.reply.code) == STATUS_UNAVAILABLE) {
            *st = err->status = STATUS_UNAVAILABLE;
        }
        region = region_in(&head);
    }
    bool is_news = endpoint_is_region(region) && strcmp(region, route->region) != 0;
    if (is_news)
        remember_region(call->url->authority, region);
    call_free(&head);
    return is_news;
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

struct corrections {
    bool again;   /* the region or the credentials have since been put right */
    bool renewed; /* STS gives other keys each time, so a denial earns new ones only once */
};

static enum status attempt(struct call *call, struct corrections *done, struct error *err)
{
    struct route route = {0};
    call_free(call);
    enum status st = find_route(call->url->authority, &route, err);
    if (st == STATUS_OK)
        st = exchange(call, &route, err);
    if (st == STATUS_OK)
        st = judge(call, &route.keys, err);

    done->again = st != STATUS_OK && call->reply.code && learn_region(call, &route, &st, err);
    if (!done->again && !done->renewed && st == STATUS_DENIED && call->reply.code) {
        struct error renewal;
        done->renewed = true;
        if (credentials_replace(&route.keys, &done->again, &renewal) != STATUS_OK) {
            error_append(err, "; %s", renewal.message);
            st = err->status = renewal.status;
        }
    }
    keys_free(&route.keys);
    free(route.bucket_url);
    return st;
}

enum status call_once(struct call *call, struct error *err)
{
    enum status st = STATUS_OK;
    struct corrections done = {.again = true};
    for (int i = 0; done.again && i <= CORRECTIONS_MAX; i++)
        st = attempt(call, &done, err);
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
