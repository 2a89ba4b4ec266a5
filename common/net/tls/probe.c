#include "common/net/tls/probe.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/base/clock.h"
#include "common/net/dial.h"
#include "common/net/tls/pem.h"

enum {
    PATIENCE_MS = 1500,
    REACH_MS = 400, /* a round trip; a host that has vanished must not hold the caller up */
    HTTP2_TYPE_AT = 3,
    HTTP2_SETTINGS = 4,
    NAMES_SHOWN = 8
};

/* A client's first words, and an empty SETTINGS frame. */
static const char http2_opening[] = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0";
static const unsigned char http2_alpn[] = "\2h2";

struct probe {
    const struct credentials *credentials;
    struct address address;
    const struct addrinfo *to;
    int64_t deadline_ms;

    /* Of the latest attempt at TLS. */
    int fd;
    SSL *tls;
    bool hung_up, asked_for_certificate;
};

static bool connect_again(struct probe *probe)
{
    int64_t left_ms = probe->deadline_ms - clock_now_ms();
    probe->fd = left_ms > 0 ? dial_within(probe->to, left_ms) : -ETIMEDOUT;
    return probe->fd >= 0;
}

/* OpenSSL writes to memory and we carry the bytes, since its own writes could raise SIGPIPE. */
static bool exchange(struct probe *probe)
{
    char bytes[4096];
    for (int size; (size = BIO_read(SSL_get_wbio(probe->tls), bytes, sizeof bytes)) > 0;)
        send(probe->fd, bytes, (size_t)size, MSG_NOSIGNAL);
    ssize_t size = read(probe->fd, bytes, sizeof bytes);
    probe->hung_up = size == 0 || (size < 0 && errno == ECONNRESET);
    return size > 0 && BIO_write(SSL_get_rbio(probe->tls), bytes, (int)size) > 0 &&
           clock_now_ms() < probe->deadline_ms;
}

static bool should_go_on(struct probe *probe, int result)
{
    if (SSL_get_error(probe->tls, result) == SSL_ERROR_WANT_READ)
        return exchange(probe);
    probe->hung_up = true; /* with an alert */
    return false;
}

/* In TLS 1.3 the client's handshake ends before the server has judged its certificate. */
static bool is_served(struct probe *probe)
{
    int result;
    while ((result = SSL_connect(probe->tls)) <= 0)
        if (!should_go_on(probe, result))
            return false;
    SSL_write(probe->tls, http2_opening, sizeof http2_opening - 1);
    for (char byte; (result = SSL_read(probe->tls, &byte, 1)) <= 0;)
        if (!should_go_on(probe, result))
            return false;
    return true;
}

static enum status check_name(const struct probe *probe, X509 *certificate, struct error *err)
{
    const char *given = probe->credentials->name, *name = given ? given : probe->address.host;
    if (X509_check_ip_asc(certificate, name, 0) == 1 ||
        X509_check_host(certificate, name, 0, 0, NULL) == 1)
        return STATUS_OK;
    struct string_list names = {0};
    pem_certificate_names(certificate, &names);
    error_format(err, STATUS_UNTRUSTED, "its certificate is not for %s, but for", name);
    for (size_t i = 0; i < names.count && i < NAMES_SHOWN; i++)
        error_append(err, "%s %s", i ? "," : "", names.items[i]);
    error_append(
        err, "%s; %s", names.count ? "" : " no host",
        given ? "check --tls_name"
              : "give --tls_name, or reach it by such a name (a worker's is its --advertise)");
    string_list_free(&names);
    return STATUS_UNTRUSTED;
}

static enum status check_certificate(const struct probe *probe, struct error *err)
{
    long verdict = SSL_get_verify_result(probe->tls);
    X509 *certificate = SSL_get0_peer_certificate(probe->tls);
    if (!credentials_use_tls(probe->credentials))
        return certificate ? error_set(err, STATUS_UNTRUSTED, "it uses TLS; give --tls_ca")
                           : STATUS_OK;
    if (verdict != X509_V_OK)
        return error_set(err, STATUS_UNTRUSTED, "its certificate is not good for --tls_ca %s: %s",
                         probe->credentials->ca_path, X509_verify_cert_error_string(verdict));
    return certificate ? check_name(probe, certificate, err) : STATUS_OK;
}

static int on_certificate_request(SSL *tls, void *argument)
{
    (void)tls;
    ((struct probe *)argument)->asked_for_certificate = true;
    return 1;
}

/* Sets *turned_away if the server asked for our certificate, and then hung up. */
static enum status try_tls(struct probe *probe, SSL_CTX *context, bool *turned_away,
                           struct error *err)
{
    *turned_away = probe->asked_for_certificate = false;
    if (!connect_again(probe))
        return STATUS_OK;
    probe->tls = SSL_new(context);
    SSL_set_bio(probe->tls, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    *turned_away = !is_served(probe) && probe->hung_up && probe->asked_for_certificate;
    enum status st = check_certificate(probe, err);
    SSL_free(probe->tls);
    ERR_clear_error();
    close(probe->fd);
    return st;
}

static enum status explain_refusal(const struct credentials *credentials, struct error *err)
{
    if (!credentials_use_tls(credentials) || !credentials->cert)
        return error_set(err, STATUS_UNTRUSTED,
                         "it requires a certificate; give --tls_cert and --tls_key");
    return error_set(err, STATUS_UNTRUSTED,
                     "it refused --tls_cert %s, which must be signed by its --tls_ca, be in date "
                     "and allow clientAuth",
                     credentials->cert_path);
}

static enum status probe_tls(struct probe *probe, struct error *err)
{
    const struct credentials *credentials = probe->credentials;
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL_CTX_set_alpn_protos(context, http2_alpn, sizeof http2_alpn - 1);
    SSL_CTX_set_cert_cb(context, on_certificate_request, probe);
    enum status st = STATUS_OK;
    if (credentials_use_tls(credentials)) {
        pem_trust(context, credentials->ca);
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        if (credentials->cert)
            st = pem_present(context, credentials->cert, credentials->key, err);
    }
    /* Twice, since a server that is killed hangs up too. */
    bool turned_away = true;
    for (int i = 0; i < 2 && st == STATUS_OK && turned_away; i++)
        st = try_tls(probe, context, &turned_away, err);
    SSL_CTX_free(context);
    return st == STATUS_OK && turned_away ? explain_refusal(credentials, err) : st;
}

static enum status probe_connected(struct probe *probe, struct error *err)
{
    char answer[128] = "";
    dial_limit(probe->fd, probe->deadline_ms - clock_now_ms());
    send(probe->fd, http2_opening, sizeof http2_opening - 1, MSG_NOSIGNAL);
    ssize_t size = read(probe->fd, answer, sizeof answer - 1);
    close(probe->fd);
    if (strncmp(answer, PROBE_SERVER_FULL, strlen(PROBE_SERVER_FULL)) == 0)
        return error_set(err, STATUS_UNAVAILABLE,
                         "it is at its limit of %ld connections; see its --max_connections",
                         strtol(answer + strlen(PROBE_SERVER_FULL), NULL, 10));
    if (size <= HTTP2_TYPE_AT || answer[0] != 0 || answer[HTTP2_TYPE_AT] != HTTP2_SETTINGS)
        return probe_tls(probe, err);
    if (credentials_use_tls(probe->credentials))
        return error_set(err, STATUS_UNTRUSTED,
                         "it does not use TLS; give it --tls_cert, or leave out --tls_ca here");
    return STATUS_OK;
}

static const char *why_unreached(int failure)
{
    return failure == ECONNREFUSED   ? "connection refused"
           : failure == EHOSTUNREACH ? "no route to host"
           : failure == ENETUNREACH  ? "network is unreachable"
           : failure == ETIMEDOUT    ? "no answer in time"
                                     : strerror(failure);
}

enum status probe_server(const struct credentials *credentials, const char *address,
                         struct error *err)
{
    struct probe probe = {.credentials = credentials};
    struct addrinfo *found;
    if (address_parse(address, 0, &probe.address, err) != STATUS_OK ||
        dial_look_up(probe.address.host, probe.address.port, &found, err) != STATUS_OK)
        return error_set(err, STATUS_UNAVAILABLE, "the name does not resolve");
    probe.deadline_ms = clock_now_ms() + REACH_MS;
    probe.to = found;
    while (!connect_again(&probe) && probe.to->ai_next)
        probe.to = probe.to->ai_next;
    probe.deadline_ms += PATIENCE_MS - REACH_MS;
    enum status st = probe.fd >= 0
                         ? probe_connected(&probe, err)
                         : error_set(err, STATUS_UNAVAILABLE, "%s", why_unreached(-probe.fd));
    freeaddrinfo(found);
    return st;
}
