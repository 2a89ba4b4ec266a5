#include "common/daemon/access_names.h"

#include "common/base/alloc.h"
#include "common/base/spelling.h"

enum likeness {
    SAME = 0,
    NEAR = 1,   /* within a slip or two */
    STARTS = 2, /* with anything after it */
};

/* The flags, and what other programs call them. Models have tokenizers, token_dims and ssl_weights,
 * and jobs have a data_dir, so no word alone is a sign. The first that fits is taken. */
static const struct {
    const char *spelling, *flag;
    int likeness;
} names[] = {
    {"token_file", "token_file", NEAR | STARTS},
    {"tls_cert", "tls_cert", NEAR | STARTS},
    {"tls_key", "tls_key", NEAR | STARTS},
    {"tls_name", "tls_name", NEAR | STARTS},
    {"tls_mutual", "tls_mutual", NEAR | STARTS},
    {"tls_ca", "tls_ca", NEAR},
    {"data_root", "data_root", NEAR | STARTS},
    {"bind", "bind", NEAR},
    {"read_allow", "read_allow", NEAR | STARTS},
    {"shutdown_allow", "shutdown_allow", NEAR | STARTS},
    {"shutdown_port", "shutdown_port", NEAR},
    {"trust_network", "trust_network", NEAR},

    {"token", "token_file", SAME},
    {"token_path", "token_file", NEAR},
    {"auth_token", "token_file", STARTS},
    {"access_token", "token_file", STARTS},
    {"api_token", "token_file", STARTS},
    {"use_token", "token_file", SAME},
    {"require_token", "token_file", SAME},
    {"secret_file", "token_file", SAME},
    {"tls", "tls_ca", STARTS},
    {"use_tls", "tls_ca", SAME},
    {"enable_tls", "tls_ca", SAME},
    {"require_tls", "tls_ca", SAME},
    {"ssl", "tls_ca", SAME},
    {"ssl_ca", "tls_ca", STARTS},
    {"ca_cert", "tls_ca", STARTS},
    {"ca_file", "tls_ca", SAME},
    {"ssl_cert", "tls_cert", STARTS},
    {"cert", "tls_cert", SAME},
    {"cert_file", "tls_cert", SAME},
    {"ssl_key", "tls_key", STARTS},
    {"key_file", "tls_key", SAME},
    {"mtls", "tls_mutual", SAME},
    {"mutual_tls", "tls_mutual", SAME},
    {"bind_addr", "bind", STARTS},
    {"bind_host", "bind", SAME},
    {"bind_ip", "bind", SAME},
    {"bind_to", "bind", SAME},
    {"listen", "bind", SAME},
    {"listen_addr", "bind", STARTS},
    {"listen_host", "bind", SAME},
    {"allow", "read_allow", SAME},
    {"allow_read", "read_allow", SAME},
    {"allow_cidr", "read_allow", STARTS},
    {"allow_from", "read_allow", SAME},
    {"allowed_ips", "read_allow", NEAR},
    {"allowed_hosts", "read_allow", NEAR},
    {"allow_shutdown", "shutdown_allow", SAME},
};

const char *access_name_meant(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *spelling = names[i].spelling;
        if ((names[i].likeness & NEAR && spelling_is_near(name, spelling)) ||
            (spelling_starts_with(name, spelling) &&
             (names[i].likeness & STARTS || spelling_starts_with(spelling, name))))
            return names[i].flag;
    }
    return NULL;
}
