#include "common/base/address.h"

#include "tests/support/unit.h"

static void check_parses(const char *text, const char *expected)
{
    struct error err;
    struct address address, again;
    char formatted[ADDRESS_TEXT_BYTES];
    assert_ok(address_parse(text, 6000, &address, &err), &err);
    address_format(&address, formatted);
    assert_string_equal(formatted, expected);

    assert_ok(address_parse(formatted, 1, &again, &err), &err);
    assert_string_equal(again.host, address.host);
    assert_int_equal(again.port, address.port);
}

UNIT_TEST(takes_every_spelling)
{
    check_parses("algo-1", "algo-1:6000");
    check_parses("data_1.example.org.:7", "data_1.example.org.:7");
    check_parses("grpc://10.0.0.5:65535", "10.0.0.5:65535");
    check_parses("::1", "[::1]:6000");
    check_parses("[::]", "[::]:6000");
    check_parses("GRPC://[fe80::1%eth0]:80", "[fe80::1%eth0]:80");
}

UNIT_TEST(refuses_what_is_no_address)
{
    const char *hosts[] = {"",       ":80",     "a b", "a\nb", "-x",          "[::1",  "[::1]80",
                           "[name]", "a:b:c:d", "a/b", "::1%", "unix:/a:b:c", "a,b:1", "grpc://"};
    const char *ports[] = {
        "a:", "a:0", "a:65536", "a:-1", "a:+1", "a:1x", "a:99999999999999999999"};
    struct error err;
    struct address address;
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        assert_fails(address_parse(hosts[i], 1, &address, &err), &err, STATUS_INVALID, "HOST:PORT");
    for (size_t i = 0; i < COUNT_OF(ports); i++)
        assert_fails(address_parse(ports[i], 1, &address, &err), &err, STATUS_INVALID,
                     "1 to 65535");
}

UNIT_TEST(limits_the_length_of_a_host)
{
    char host[ADDRESS_HOST_BYTES + 1] = {0};
    struct error err;
    struct address address;
    memset(host, 'a', ADDRESS_HOST_BYTES - 1);
    assert_ok(address_parse(host, 1, &address, &err), &err);
    host[ADDRESS_HOST_BYTES - 1] = 'a';
    assert_fails(address_parse(host, 1, &address, &err), &err, STATUS_INVALID, "longer than 255");
}

UNIT_TEST(knows_wildcards)
{
    const char *wildcards[] = {NULL, "", "0.0.0.0", "::", "[::]", "0::0"};
    for (size_t i = 0; i < COUNT_OF(wildcards); i++)
        assert_true(address_is_wildcard(wildcards[i]));
    assert_false(address_is_wildcard("::1"));
    assert_false(address_is_wildcard("localhost"));
}

UNIT_TEST(compares_hosts_by_meaning)
{
    assert_true(address_same_host("Algo-1", "algo-1."));
    assert_true(address_same_host("fd00::1", "FD00:0::0001"));
    assert_false(address_same_host("algo-1", "algo-10"));
    assert_false(address_same_host("fd00::1", "fd00::2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(takes_every_spelling),        cmocka_unit_test(refuses_what_is_no_address),
        cmocka_unit_test(limits_the_length_of_a_host), cmocka_unit_test(knows_wildcards),
        cmocka_unit_test(compares_hosts_by_meaning),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
