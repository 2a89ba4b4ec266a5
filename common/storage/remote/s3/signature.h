/* signature.h: AWS Signature Version 4. libcurl can sign too, but 7.81 leaves out headers that S3
 * wants signed, and 8.14 will not sign a path that is to be sent as written. */
#pragma once

#include "common/storage/remote/http.h"
#include "common/storage/remote/s3/keys.h"

struct signer {
    const struct keys *keys; /* anonymous ones give the body's digest, but no signature */
    const char *region, *service;
    int64_t now_s;
};

/* Fills `headers` with those to send in place of the request's own. The URL is signed as written,
 * so it must be canonical: encoded by url_encode, with the query sorted by name, and with `=` after
 * every name. */
void signature_headers(const struct signer *signer, const struct http_request *request,
                       struct string_list *headers);
