#include "common/storage/remote/url.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"

#define LETTERS_AND_DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

static size_t scheme_length(const char *text)
{
    size_t length = strspn(text, LETTERS_AND_DIGITS "+-");
    return strncmp(text + length, "://", 3) == 0 ? length : 0;
}

bool url_has_scheme(const char *text)
{
    return scheme_length(text) > 0;
}

/* Returns what is wrong with the path, or NULL. */
static const char *copy_names(const char *path, char *out)
{
    const char *start = out;
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") == length)
            return "a URL cannot hold the names . and ..";
        if (out > start)
            *out++ = '/';
        for (; length > 0; length--) {
            if (iscntrl((unsigned char)*path))
                return "a URL cannot hold control characters";
            *out++ = *path++;
        }
    }
    return NULL;
}

enum status url_parse(const char *text, struct url *out, struct error *err)
{
    *out = (struct url){0};
    int scheme = (int)scheme_length(text);
    if (!scheme)
        return error_set(err, STATUS_INVALID, "'%s' is not a URL", text);
    const char *authority = text + scheme + 3;
    int length = (int)strcspn(authority, "/");
    /* A secret key may hold a slash, so the URL is not shown if an @ might end one. */
    bool sound = (int)strspn(authority, LETTERS_AND_DIGITS "._-:[]") == length;
    const char *colon = memrchr(authority, ':', (size_t)length);
    if (sound && colon && authority[length - 1] != ']')
        sound = colon + 1 + strspn(colon + 1, "0123456789") == authority + length;
    if (!sound && strchr(authority, '@'))
        return error_set(err, STATUS_INVALID, "%.*s://...: a URL cannot hold a user or a password",
                         scheme, text);
    if (!sound)
        return error_set(err, STATUS_INVALID, "%s: '%.*s' is not a bucket or a host", text, length,
                         authority);
    if (strlen(text) >= PATH_MAX)
        return error_set(err, STATUS_INVALID, "%.100s...: a URL may have at most %d bytes", text,
                         PATH_MAX - 1);
    char path[PATH_MAX] = "";
    const char *flaw = copy_names(authority + length, path);
    if (flaw)
        return error_set(err, STATUS_INVALID, "%s: %s", text, flaw);

    out->scheme = alloc_format("%.*s", scheme, text);
    for (char *letter = out->scheme; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    out->authority = alloc_format("%.*s", length, authority);
    out->path = alloc_string(path);
    out->text =
        alloc_format("%s://%s%s%s", out->scheme, out->authority, *path || !length ? "/" : "", path);
    return STATUS_OK;
}

void url_free(struct url *url)
{
    free(url->text);
    free(url->scheme);
    free(url->authority);
    free(url->path);
    *url = (struct url){0};
}

char *url_encode(const char *text, bool keep_slashes)
{
    char *encoded = alloc_zeroed(strlen(text) + 1, 3), *out = encoded;
    for (; *text; text++) {
        if (strchr(LETTERS_AND_DIGITS "-._~", *text) || (keep_slashes && *text == '/'))
            *out++ = *text;
        else
            out += snprintf(out, 4, "%%%02X", (unsigned char)*text);
    }
    return encoded;
}
