#include "common/storage/remote/s3/keys.h"

#include <string.h>

#include "common/base/alloc.h"

static char *copy(const char *text)
{
    return text && *text ? alloc_string(text) : NULL;
}

static bool same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool keys_fit_header(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

enum status keys_set(struct keys *out, const char *source, const char *id, const char *secret,
                     const char *token, struct error *err)
{
    if (!id || !*id || !secret || !*secret)
        return error_set(err, STATUS_DENIED, "the credentials from %s lack the %s", source,
                         id && *id ? "secret access key" : "access key ID");
    if (!keys_fit_header(id) || !keys_fit_header(secret) || (token && !keys_fit_header(token)))
        return error_set(err, STATUS_DENIED,
                         "the credentials from %s hold a line break or other stray character",
                         source);
    *out = (struct keys){copy(id), copy(secret), copy(token), 0, source};
    return STATUS_OK;
}

struct keys keys_copy(const struct keys *keys)
{
    return (struct keys){copy(keys->id), copy(keys->secret), copy(keys->token), keys->expires_s,
                         keys->source};
}

void keys_free(struct keys *keys)
{
    free(keys->id);
    free(keys->secret);
    free(keys->token);
    *keys = (struct keys){0};
}

bool keys_equal(const struct keys *a, const struct keys *b)
{
    return same(a->id, b->id) && same(a->secret, b->secret) && same(a->token, b->token);
}
