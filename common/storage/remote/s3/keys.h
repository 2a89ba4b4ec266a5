/* keys.h: one set of AWS credentials. Zeroed, it is anonymous. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/base/error.h"

struct keys {
    char *id, *secret;
    char *token;       /* may be NULL */
    int64_t expires_s; /* since 1970; 0 if unknown */
    /* Static, for messages: "the environment". If anonymous, why that is, or NULL. */
    const char *source;
};

/* Copies borrowed values, once it has checked that they are whole and fit for a header. */
MUST_USE enum status keys_set(struct keys *out, const char *source, const char *id,
                              const char *secret, const char *token, struct error *err);
struct keys keys_copy(const struct keys *keys);
void keys_free(struct keys *keys);
bool keys_equal(const struct keys *a, const struct keys *b);

/* Whether `text` has no control characters, nor anything beyond ASCII. */
bool keys_fit_header(const char *text);
