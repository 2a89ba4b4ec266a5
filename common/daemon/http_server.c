#include "common/daemon/http_server.h"

#include <errno.h>
#include <string.h>

#include "common/base/address.h"
#include "common/base/alloc.h"
#include "common/daemon/http_library.h"
#include "common/net/listeners.h"

enum {
    CONNECTIONS_MAX = 256,
    CONNECTIONS_PER_HOST_MAX = 32,
    SILENCE_MAX_S = 10,
    REQUEST_BYTES_MAX = 32 << 10,
};

struct http_server {
    struct http_settings settings;
    struct http_library library;
    struct MHD_Daemon *daemons[LISTENERS_MAX];
    int daemon_count;
};

struct header {
    const char *name, *value;
};

static const struct header usual_headers[] = {
    {"Cache-Control", "no-store"},
    {"X-Content-Type-Options", "nosniff"},
    {"Content-Security-Policy", "default-src 'none'; script-src 'unsafe-inline'; "
                                "style-src 'unsafe-inline'; connect-src 'self'; img-src data:"},
};

/* `extra` may be NULL. */
static enum MHD_Result respond(const struct http_library *library,
                               struct MHD_Connection *connection, unsigned code, const char *type,
                               struct span body, const struct header *extra)
{
    struct MHD_Response *response = library->MHD_create_response_from_buffer(
        body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY);
    if (!response)
        return MHD_NO;
    library->MHD_add_response_header(response, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(usual_headers); i++)
        library->MHD_add_response_header(response, usual_headers[i].name, usual_headers[i].value);
    if (extra)
        library->MHD_add_response_header(response, extra->name, extra->value);
    enum MHD_Result result = library->MHD_queue_response(connection, code, response);
    library->MHD_destroy_response(response);
    return result;
}

static struct span span_of(const char *text)
{
    return (struct span){(const uint8_t *)text, strlen(text)};
}

static enum MHD_Result refuse(const struct http_server *server, struct MHD_Connection *connection,
                              unsigned code, const char *why, const struct header *extra)
{
    return respond(&server->library, connection, code, "text/plain", span_of(why), extra);
}

static enum MHD_Result serve(const struct http_server *server, struct MHD_Connection *connection,
                             const struct http_route *route)
{
    char *body = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&body, &size);
    if (!out)
        return MHD_NO;
    route->write(server->settings.context, out);
    enum MHD_Result result = fclose(out) != 0
                                 ? MHD_NO
                                 : respond(&server->library, connection, MHD_HTTP_OK, route->type,
                                           (struct span){(uint8_t *)body, size}, NULL);
    free(body);
    return result;
}

static bool has_token(const struct http_server *server, struct MHD_Connection *connection)
{
    const struct http_library *library = &server->library;
    const struct credentials *credentials = server->settings.credentials;
    const char *offered =
        library->MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");
    if (!credentials_token(credentials) ||
        (offered && credentials_admit_bearer(credentials, span_of(offered))))
        return true;
    char *password = NULL,
         *user = library->MHD_basic_auth_get_username_password(connection, &password);
    bool admitted = password && credentials_admit(credentials, span_of(password));
    library->MHD_free(user);
    library->MHD_free(password);
    return admitted;
}

static enum status check_address(const struct http_server *server,
                                 struct MHD_Connection *connection, struct error *err)
{
    const union MHD_ConnectionInfo *info =
        server->library.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    char host[ADDRESS_HOST_BYTES] = "";
    if (info)
        address_number(info->client_addr, host);
    return credentials_admit_address(server->settings.credentials, host, err);
}

static bool wants_certificate(const struct http_server *server)
{
    return server->settings.credentials && server->settings.credentials->mutual;
}

static bool has_certificate(const struct http_library *library, struct MHD_Connection *connection)
{
    const union MHD_ConnectionInfo *info =
        library->MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
    gnutls_typed_vdata_st purpose = {.type = GNUTLS_DT_KEY_PURPOSE_OID,
                                     .data = (unsigned char *)GNUTLS_KP_TLS_WWW_CLIENT};
    unsigned faults = 0;
    return info &&
           library->gnutls_certificate_verify_peers(info->tls_session, &purpose, 1, &faults) == 0 &&
           faults == 0;
}

static const struct http_route *find_route(const struct http_settings *settings, const char *path)
{
    for (size_t i = 0; i < settings->route_count; i++)
        if (strcmp(settings->routes[i].path, path) == 0)
            return &settings->routes[i];
    return NULL;
}

/* Answering before the request's body has been read closes the connection afterwards. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *upload, size_t *upload_size, void **state)
{
    (void)version, (void)upload, (void)upload_size, (void)state;
    const struct http_server *server = context;
    const struct http_route *route = find_route(&server->settings, path);
    if (!route)
        return refuse(server, connection, MHD_HTTP_NOT_FOUND, "no such page\n", NULL);
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        return refuse(server, connection, MHD_HTTP_METHOD_NOT_ALLOWED,
                      "this page can only be read\n", &(struct header){"Allow", "GET, HEAD"});
    struct error err;
    if (!route->open && check_address(server, connection, &err) != STATUS_OK)
        return refuse(server, connection, MHD_HTTP_FORBIDDEN, err.message, NULL);
    if (!route->open && wants_certificate(server) && !has_certificate(&server->library, connection))
        return refuse(server, connection, MHD_HTTP_FORBIDDEN,
                      "this page needs a certificate that the tier trusts\n", NULL);
    if (!route->open && !has_token(server, connection))
        return refuse(
            server, connection, MHD_HTTP_UNAUTHORIZED,
            "this page needs the tier's token, as a bearer token or as any user's password\n",
            &(struct header){"WWW-Authenticate", "Basic realm=\"Millrace\", charset=\"UTF-8\""});
    return serve(server, connection, route);
}

/* Takes over the socket. */
static struct MHD_Daemon *start_daemon(struct http_server *server, int socket)
{
    const struct credentials *credentials = server->settings.credentials;
    struct MHD_OptionItem options[10] = {
        {MHD_OPTION_LISTEN_SOCKET, socket, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX, NULL},
        {MHD_OPTION_PER_IP_CONNECTION_LIMIT, CONNECTIONS_PER_HOST_MAX, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_MAX_S, NULL},
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_BYTES_MAX, NULL},
    };
    struct MHD_OptionItem *next = options;
    while (next->option != MHD_OPTION_END)
        next++;
    unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC;
    if (credentials_use_tls(credentials)) {
        flags |= MHD_USE_TLS;
        *next++ = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, credentials->cert};
        *next++ = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, credentials->key};
        *next++ = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0,
                                          "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"};
    }
    if (wants_certificate(server))
        *next = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_TRUST, 0, credentials->ca};
    return server->library.MHD_start_daemon(flags, 0, NULL, NULL, on_request, server,
                                            MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}

static enum status listen_now(const struct http_settings *settings, struct listeners *listeners,
                              struct error *err)
{
    struct addrinfo *found;
    if (listeners_look_up(settings->host, settings->port, &found, err) != STATUS_OK)
        return error_status(err);
    int failure = listeners_open(listeners, found, settings->port);
    if (found)
        freeaddrinfo(found);
    if (failure == EADDRINUSE)
        return error_set(err, STATUS_IO, "the port is already in use");
    return failure ? error_from_errno(err, failure, "listen") : STATUS_OK;
}

enum status http_server_start(const struct http_settings *settings, struct http_server **out,
                              struct error *err)
{
    struct http_server *server = ALLOC(struct http_server);
    struct listeners listeners = {0};
    server->settings = *settings;
    enum status st = http_library_load(&server->library, err);
    if (st == STATUS_OK)
        st = listen_now(settings, &listeners, err);
    while (st == STATUS_OK && listeners.count > 0) {
        struct MHD_Daemon *daemon = start_daemon(server, listeners.fds[--listeners.count]);
        if (daemon)
            server->daemons[server->daemon_count++] = daemon;
        else
            st = error_set(err, STATUS_IO, "libmicrohttpd did not start%s",
                           credentials_use_tls(settings->credentials)
                               ? "; check --tls_cert and --tls_key"
                               : "");
    }
    listeners_close(&listeners);
    if (st != STATUS_OK) {
        http_server_stop(server);
        return st;
    }
    *out = server;
    return STATUS_OK;
}

void http_server_stop(struct http_server *server)
{
    if (!server)
        return;
    for (int i = 0; i < server->daemon_count; i++)
        server->library.MHD_stop_daemon(server->daemons[i]);
    free(server);
}
