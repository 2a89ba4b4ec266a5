/* credentials.h: the token and the TLS material of a process, read from files and checked.
 * They never change once in use, so any thread may read them. NULL stands for none, everywhere. */
#pragma once

#include <stdbool.h>

#include "common/base/bytes.h"
#include "common/base/error.h"
#include "common/base/flags.h"
#include "common/net/cidr.h"

enum {
    TOKEN_BYTES_MAX = 1024
};

/* Any may be NULL. */
struct credential_settings {
    const char *token_file, *tls_ca, *tls_cert, *tls_key, *tls_name;
    const char *token; /* in place of the file; it has no flag, since command lines are public */
    bool tls_mutual;
};

struct credentials {
    char *token; /* or NULL. It must never reach a log, a message or a command line */

    /* PEM text. TLS is on if there is a `ca`; the other two come together, or not at all. */
    char *ca, *cert, *key;
    char *ca_path, *cert_path; /* for messages */
    char *name;  /* that a daemon's certificate must bear; NULL for the host that was dialled */
    bool mutual; /* callers must have a certificate */

    struct cidr_list *callers; /* the addresses that a daemon serves; NULL for all */
};

/* Starts a section, with the flags that every program has. */
void credential_settings_declare(struct credential_settings *settings, struct flags *flags);
void credential_settings_forward(const struct flags *flags, struct string_list *argv);

/* Every failure is STATUS_INVALID, and names the flag. */
MUST_USE enum status credentials_load(const struct credential_settings *settings,
                                      struct credentials **out, struct error *err);
void credentials_destroy(struct credentials *credentials);

/* Whether `offered` is the token, or none is set. Its time tells nothing of the token's content. */
bool credentials_admit(const struct credentials *credentials, struct span offered);
/* The same for the value of an Authorization header: "Bearer TOKEN". */
bool credentials_admit_bearer(const struct credentials *credentials, struct span authorization);
/* STATUS_UNTRUSTED, naming the flag, unless a daemon serves callers at that numeric address. */
MUST_USE enum status credentials_admit_address(const struct credentials *credentials,
                                               const char *host, struct error *err);

static inline const char *credentials_token(const struct credentials *credentials)
{
    return credentials ? credentials->token : NULL;
}

static inline bool credentials_use_tls(const struct credentials *credentials)
{
    return credentials && credentials->ca;
}

/* Whether a daemon with these refuses strangers. */
static inline bool credentials_check_callers(const struct credentials *credentials)
{
    return credentials && (credentials->token || credentials->mutual);
}
