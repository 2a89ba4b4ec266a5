/* url.h: the names of files in a store, as SCHEME://AUTHORITY/PATH. The path is literal, as in the
 * AWS and Hadoop tools: `%20` is three characters of a name, and `?` and `#` are not special. */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"

struct url {
    char *text;      /* the whole, in its plain form, for messages */
    char *scheme;    /* in lower case */
    char *authority; /* a bucket, or HOST[:PORT]; empty in hdfs:///PATH */
    char *path;      /* with no slash at either end; empty at the top */
};

/* Whether `text` starts with SCHEME://, known or not. */
bool url_has_scheme(const char *text);

/* Drops repeated and last slashes. Refuses the names `.` and `..`, control characters, and an
 * authority with anything but letters, digits and `._-:[]`. On failure *out is zeroed. */
MUST_USE enum status url_parse(const char *text, struct url *out, struct error *err);
void url_free(struct url *url);

/* Percent-encodes all but letters, digits, `-._~` and, if asked, `/`. The caller frees it. */
char *url_encode(const char *text, bool keep_slashes);
