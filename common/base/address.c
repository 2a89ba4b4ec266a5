#include "common/base/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SCHEME "grpc://"
#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "._-"

static bool is_made_of(const char *text, const char *characters)
{
    return *text && text[strspn(text, characters)] == '\0';
}

/* A link-local address carries its interface: fe80::1%eth0. */
static bool is_ipv6(const char *host)
{
    char number[ADDRESS_HOST_BYTES];
    struct in6_addr unused;
    int length = (int)strcspn(host, "%");
    snprintf(number, sizeof number, "%.*s", length, host);
    return inet_pton(AF_INET6, number, &unused) == 1 &&
           (!host[length] || is_made_of(host + length + 1, NAME_CHARACTERS));
}

/* Returns what follows the host. */
static const char *split_host(const char *text, const char **host, size_t *length)
{
    const char *bracket = text[0] == '[' ? strchr(text, ']') : NULL;
    if (bracket) {
        *host = text + 1;
        *length = (size_t)(bracket - *host);
        return bracket + 1;
    }
    bool several_colons = strchr(text, ':') != strrchr(text, ':');
    *host = text;
    *length = several_colons ? strlen(text) : strcspn(text, ":");
    return text + *length;
}

static enum status parse(const char *text, struct address *address, struct error *err)
{
    const char *host;
    size_t length;
    const char *rest = split_host(text, &host, &length);
    if (length >= sizeof address->host)
        return error_set(err, STATUS_INVALID, "the host is longer than %d characters",
                         ADDRESS_HOST_BYTES - 1);
    memcpy(address->host, host, length);
    address->host[length] = '\0';

    bool is_name = host == text && host[0] != '-' && is_made_of(address->host, NAME_CHARACTERS);
    if (!(is_name || is_ipv6(address->host)) || (*rest && *rest != ':'))
        return error_set(err, STATUS_INVALID, "expected HOST, HOST:PORT or [IPv6]:PORT");
    if (!*rest)
        return STATUS_OK;

    long port = is_made_of(rest + 1, DIGITS) ? strtol(rest + 1, NULL, 10) : 0;
    if (port < 1 || port > ADDRESS_PORT_MAX)
        return error_set(err, STATUS_INVALID, "the port must be from 1 to %d", ADDRESS_PORT_MAX);
    address->port = (int)port;
    return STATUS_OK;
}

enum status address_parse(const char *text, int default_port, struct address *out,
                          struct error *err)
{
    size_t skip = strncasecmp(text, SCHEME, strlen(SCHEME)) == 0 ? strlen(SCHEME) : 0;
    struct address address = {.port = default_port};
    if (parse(text + skip, &address, err) != STATUS_OK)
        return error_wrap(err, "address '%.300s'", text);
    *out = address;
    return STATUS_OK;
}

void address_format(const struct address *address, char text[ADDRESS_TEXT_BYTES])
{
    snprintf(text, ADDRESS_TEXT_BYTES, strchr(address->host, ':') ? "[%s]:%d" : "%s:%d",
             address->host, address->port);
}

bool address_number(const struct sockaddr *address, char host[INET6_ADDRSTRLEN])
{
    if (address->sa_family == AF_INET)
        return inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, host,
                         INET6_ADDRSTRLEN);
    if (address->sa_family != AF_INET6)
        return false;
    const struct in6_addr *ipv6 = &((const struct sockaddr_in6 *)address)->sin6_addr;
    return IN6_IS_ADDR_V4MAPPED(ipv6)
               ? inet_ntop(AF_INET, &ipv6->s6_addr[12], host, INET6_ADDRSTRLEN)
               : inet_ntop(AF_INET6, ipv6, host, INET6_ADDRSTRLEN);
}

bool address_is_wildcard(const char *host)
{
    return !host || !*host || strcmp(host, "0.0.0.0") == 0 || strcmp(host, "[::]") == 0 ||
           address_same_host(host, "::");
}

bool address_is_localhost(const char *host)
{
    return address_same_host(host, "localhost") || address_same_host(host, "127.0.0.1") ||
           address_same_host(host, "::1");
}

static size_t length_without_root_dot(const char *name)
{
    size_t length = strlen(name);
    return length > 1 && name[length - 1] == '.' ? length - 1 : length;
}

bool address_same_host(const char *a, const char *b)
{
    struct in6_addr a_number, b_number;
    if (inet_pton(AF_INET6, a, &a_number) == 1 && inet_pton(AF_INET6, b, &b_number) == 1)
        return IN6_ARE_ADDR_EQUAL(&a_number, &b_number);
    size_t length = length_without_root_dot(a);
    return length == length_without_root_dot(b) && strncasecmp(a, b, length) == 0;
}
