#include "common/net/listeners.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "common/base/address.h"
#include "common/net/dial.h"

enum {
    BACKLOG = INT32_MAX /* the kernel cuts it to net.core.somaxconn */
};

void listeners_close(struct listeners *listeners)
{
    while (listeners->count > 0)
        close(listeners->fds[--listeners->count]);
}

/* Returns 0 or an errno. */
static int add(struct listeners *listeners, const struct sockaddr *address, socklen_t size)
{
    const int yes = 1, no = 0;
    struct sockaddr_in6 own = {0}; /* an IPv4 address has its port in the same place */
    memcpy(&own, address, size);
    if (listeners->count > 0)
        own.sin6_port = htons((uint16_t)listeners->port);
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return errno;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (address->sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &no, sizeof no);
    if (bind(fd, (struct sockaddr *)&own, size) != 0 || listen(fd, BACKLOG) != 0 ||
        getsockname(fd, (struct sockaddr *)&own, &size) != 0) {
        int failure = errno;
        close(fd);
        return failure;
    }
    listeners->fds[listeners->count++] = fd;
    listeners->port = ntohs(own.sin6_port);
    return 0;
}

static int listen_everywhere(struct listeners *listeners, int number)
{
    struct sockaddr_in6 both = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)number)};
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = both.sin6_port};
    int failure = add(listeners, (struct sockaddr *)&both, sizeof both);
    if (failure == EAFNOSUPPORT || failure == EADDRNOTAVAIL)
        failure = add(listeners, (struct sockaddr *)&ipv4, sizeof ipv4);
    return failure;
}

static bool is_repeat(const struct addrinfo *first, const struct addrinfo *entry)
{
    for (; first != entry; first = first->ai_next)
        if (first->ai_addrlen == entry->ai_addrlen &&
            memcmp(first->ai_addr, entry->ai_addr, entry->ai_addrlen) == 0)
            return true;
    return false;
}

/* Not all of a name's addresses need be this host's, but none may be taken. */
static int listen_at(struct listeners *listeners, const struct addrinfo *first)
{
    int failure = 0;
    for (const struct addrinfo *at = first; at && listeners->count < LISTENERS_MAX;
         at = at->ai_next) {
        if (!is_repeat(first, at))
            failure = add(listeners, at->ai_addr, at->ai_addrlen);
        if (failure == EADDRINUSE) {
            listeners_close(listeners);
            break;
        }
    }
    return listeners->count > 0 ? 0 : failure;
}

enum status listeners_look_up(const char *host, int port, struct addrinfo **found,
                              struct error *err)
{
    *found = NULL;
    return address_is_wildcard(host) ? STATUS_OK : dial_look_up(host, port, found, err);
}

int listeners_open(struct listeners *listeners, const struct addrinfo *found, int port)
{
    return found ? listen_at(listeners, found) : listen_everywhere(listeners, port);
}
