#include "common/storage/remote/s3/exchange.h"

#include <time.h>

#include "common/storage/remote/s3/signature.h"

enum status exchange_signed(const struct profile *profile, const struct keys *keys,
                            const char *region, const char *service, struct http_request request,
                            struct http_reply *reply, struct error *err)
{
    struct string_list headers = {0};
    signature_headers(&(struct signer){keys, region, service, time(NULL)}, &request, &headers);
    request.headers = (const char *const *)headers.items;
    request.ca_bundle = profile_get(profile, "AWS_CA_BUNDLE", "ca_bundle");
    enum status st = http_exchange(&request, reply, err);
    string_list_free(&headers);
    return st;
}
