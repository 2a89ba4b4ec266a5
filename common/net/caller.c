#include "common/net/caller.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Asks the kernel for the socket that the caller has connected to our port at `our_host`. */
static bool find_user(const struct caller *caller, const char *our_host, uint32_t *uid)
{
    const uint8_t family = strchr(caller->host, ':') ? AF_INET6 : AF_INET;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {{sizeof request, SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
                 {family, IPPROTO_TCP,
                  .id = {.idiag_sport = htons((uint16_t)caller->port),
                         .idiag_dport = htons((uint16_t)caller->our_port),
                         .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } reply = {0};
    if (inet_pton(family, caller->host, request.body.id.idiag_src) != 1 ||
        inet_pton(family, our_host, request.body.id.idiag_dst) != 1)
        return false;
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return false;
    bool answered = send(fd, &request, sizeof request, 0) == sizeof request &&
                    recv(fd, &reply, sizeof reply, MSG_DONTWAIT) == sizeof reply;
    close(fd);
    *uid = reply.body.idiag_uid;
    return answered && reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
           reply.body.idiag_state == TCP_ESTABLISHED;
}

void caller_name(const struct caller *caller, char name[CALLER_NAME_BYTES])
{
    /* A process calls its own host from the address that it dials, except for the one that Debian
     * gives the host's name. */
    uint32_t uid;
    if (find_user(caller, caller->host, &uid) || find_user(caller, "127.0.1.1", &uid))
        snprintf(name, CALLER_NAME_BYTES, "%s (uid %u)", caller->host, uid);
    else
        snprintf(name, CALLER_NAME_BYTES, "%s", *caller->host ? caller->host : "a caller");
}
