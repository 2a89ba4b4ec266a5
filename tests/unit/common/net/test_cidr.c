#include "common/net/cidr.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "common/base/random.h"
#include "tests/support/unit.h"

/* NULL gives the default list. */
static enum status create(const char *text, struct cidr_list **out, struct error *err)
{
    struct string_list texts = {0};
    if (text)
        string_list_add(&texts, text);
    enum status st = cidr_list_create(&texts, out, err);
    string_list_free(&texts);
    return st;
}

static bool contains(const char *ranges, const char *host)
{
    struct error err;
    struct cidr_list *list;
    assert_ok(create(ranges, &list, &err), &err);
    bool found = cidr_list_contains(list, host);
    cidr_list_destroy(list);
    return found;
}

UNIT_TEST(the_default_is_loopback_and_private)
{
    const char *inside[] = {"127.0.0.1",   "10.255.0.1", "172.16.0.0", "172.31.255.255",
                            "192.168.1.1", "::1",        "fd12::7",    "::ffff:10.0.0.5"};
    const char *outside[] = {"172.15.255.255",   "172.32.0.0", "192.0.2.1",
                             "2001:db8::1",      "::",         "a00::1",
                             "::ffff:192.0.2.1", "localhost",  ""};
    for (size_t i = 0; i < COUNT_OF(inside); i++)
        assert_true(contains(NULL, inside[i]));
    for (size_t i = 0; i < COUNT_OF(outside); i++)
        assert_false(contains(NULL, outside[i]));
}

UNIT_TEST(given_ranges_replace_the_default)
{
    assert_true(contains("192.0.2.7", "192.0.2.7"));
    assert_false(contains("192.0.2.7", "192.0.2.6"));
    assert_false(contains("192.0.2.7", "127.0.0.1"));
    assert_true(contains("192.0.2.0/24, fe80::/10", "fe80::1%eth0"));
}

UNIT_TEST(the_families_stay_apart)
{
    assert_true(contains("0.0.0.0/0", "192.0.2.1"));
    assert_false(contains("0.0.0.0/0", "2001:db8::1"));
    assert_true(contains("::/0", "2001:db8::1"));
    assert_false(contains("::/0", "192.0.2.1"));
}

UNIT_TEST(only_the_leading_bits_count)
{
    struct random random = {1};
    for (int trial = 0; trial < 2000; trial++) {
        uint32_t base = (uint32_t)random_next(&random);
        int bits = (int)random_below(&random, 33), flipped = (int)random_below(&random, 32);
        uint32_t numbers[] = {htonl(base), htonl(base ^ (0x80000000U >> flipped))};
        char host[INET_ADDRSTRLEN], range[32];
        snprintf(range, sizeof range, "%s/%d", inet_ntop(AF_INET, &numbers[0], host, sizeof host),
                 bits);
        inet_ntop(AF_INET, &numbers[1], host, sizeof host);
        assert_int_equal(contains(range, host), flipped >= bits);
    }
}

UNIT_TEST(a_bad_range_is_named)
{
    const char *bad[] = {"10.0.0.0/33", "::/129",  "10.0.0.0/", "10.0.0.0/-1",
                         "10/8",        "private", ",",         "::1,nonsense"};
    struct error err;
    struct cidr_list *list;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_fails(create(bad[i], &list, &err), &err, STATUS_INVALID, bad[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_is_loopback_and_private),
        cmocka_unit_test(given_ranges_replace_the_default),
        cmocka_unit_test(the_families_stay_apart),
        cmocka_unit_test(only_the_leading_bits_count),
        cmocka_unit_test(a_bad_range_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
