#include "common/net/cidr.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"

enum {
    IPV4_BITS = 32,
    IPV6_BITS = 128
};

/* IPv4 ranges are held in their mapped form, so that one comparison serves both families. */
struct range {
    struct in6_addr base;
    int bits;
};

struct cidr_list {
    struct range *ranges;
    size_t count, capacity;
};

/* Returns the width of the address as it was written, or 0 if it is none. */
static int parse_number(const char *text, size_t length, struct in6_addr *number)
{
    char copy[INET6_ADDRSTRLEN];
    if (length >= sizeof copy)
        return 0;
    snprintf(copy, sizeof copy, "%.*s", (int)length, text);
    *number = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    if (inet_pton(AF_INET, copy, &number->s6_addr[12]) == 1)
        return IPV4_BITS;
    return inet_pton(AF_INET6, copy, number) == 1 ? IPV6_BITS : 0;
}

static bool parse_range(const char *text, struct range *range)
{
    size_t length = strcspn(text, "/");
    int width = parse_number(text, length, &range->base);
    long bits = width;
    if (text[length]) {
        const char *digits = text + length + 1;
        if (!*digits || digits[strspn(digits, "0123456789")])
            return false;
        bits = strtol(digits, NULL, 10);
    }
    if (width == 0 || bits > width)
        return false;
    range->bits = IPV6_BITS - width + (int)bits;
    return true;
}

static enum status add_ranges(struct cidr_list *list, const char *text, struct error *err)
{
    size_t count_before = list->count;
    bool valid = true;
    char *copy = alloc_string(text), *rest;
    for (char *word = strtok_r(copy, ", ", &rest); word && valid;
         word = strtok_r(NULL, ", ", &rest)) {
        list->ranges =
            alloc_grow(list->ranges, &list->capacity, list->count + 1, sizeof(struct range));
        valid = parse_range(word, &list->ranges[list->count++]);
    }
    free(copy);
    if (!valid || list->count == count_before)
        return error_set(err, STATUS_INVALID,
                         "'%s' is not an address range, such as 10.0.0.0/8 or fd00::/8", text);
    return STATUS_OK;
}

enum status cidr_list_create(const struct string_list *texts, struct cidr_list **out,
                             struct error *err)
{
    struct cidr_list *list = ALLOC(struct cidr_list);
    enum status st =
        texts->count == 0 ? add_ranges(list, CIDR_LOOPBACK_AND_PRIVATE, err) : STATUS_OK;
    for (size_t i = 0; i < texts->count && st == STATUS_OK; i++)
        st = add_ranges(list, texts->items[i], err);
    if (st == STATUS_OK)
        *out = list;
    else
        cidr_list_destroy(list);
    return st;
}

void cidr_list_destroy(struct cidr_list *list)
{
    if (!list)
        return;
    free(list->ranges);
    free(list);
}

static bool range_contains(const struct range *range, const struct in6_addr *number)
{
    /* Or else ::/0, meant as all of IPv6, would let all of IPv4 in too. */
    if (IN6_IS_ADDR_V4MAPPED(number) && range->bits < IPV6_BITS - IPV4_BITS)
        return false;
    int whole = range->bits / 8, spare = range->bits % 8;
    return memcmp(range->base.s6_addr, number->s6_addr, (size_t)whole) == 0 &&
           (spare == 0 ||
            (range->base.s6_addr[whole] ^ number->s6_addr[whole]) >> (8 - spare) == 0);
}

bool cidr_list_contains(const struct cidr_list *list, const char *numeric_host)
{
    struct in6_addr number;
    if (parse_number(numeric_host, strcspn(numeric_host, "%"), &number) == 0)
        return false;
    for (size_t i = 0; i < list->count; i++)
        if (range_contains(&list->ranges[i], &number))
            return true;
    return false;
}
