#include "common/daemon/shutdown_port.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "tests/support/unit.h"

struct fixture {
    uv_loop_t loop;
    struct shutdown_settings settings;
    struct cidr_list *allowed;
    struct shutdown_port *port;
    struct sockaddr_in address;
    int reservation; /* bound but not listening: it keeps the number ours, and shares it */
    int requests;
    char reason[128];
};

static void on_request(void *context, const char *reason)
{
    struct fixture *f = context;
    f->requests++;
    snprintf(f->reason, sizeof f->reason, "%s", reason);
}

static void set_up(struct fixture *f, const char *allow)
{
    const int yes = 1;
    socklen_t size = sizeof f->address;
    *f = (struct fixture){.reservation = socket(AF_INET, SOCK_STREAM, 0)};
    uv_ip4_addr("127.0.0.1", 0, &f->address);
    setsockopt(f->reservation, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    assert_int_equal(bind(f->reservation, (struct sockaddr *)&f->address, size), 0);
    getsockname(f->reservation, (struct sockaddr *)&f->address, &size);
    f->settings = (struct shutdown_settings){.port = ntohs(f->address.sin_port), .linger_s = 0.3};

    struct error err;
    if (allow)
        string_list_add(&f->settings.allow, allow);
    assert_ok(cidr_list_create(&f->settings.allow, &f->allowed, &err), &err);
    uv_loop_init(&f->loop);
}

static void open_port(struct fixture *f, const char *host)
{
    struct error err;
    assert_ok(shutdown_port_open(&f->loop, host, &f->settings,
                                 (struct shutdown_guard){.allowed = f->allowed}, on_request, f,
                                 &f->port, &err),
              &err);
}

static void tear_down(struct fixture *f)
{
    shutdown_port_close(f->port);
    assert_null(f->port);
    uv_run(&f->loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&f->loop), 0);
    cidr_list_destroy(f->allowed);
    string_list_free(&f->settings.allow);
    close(f->reservation);
}

static int dial(const struct fixture *f)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&f->address, sizeof f->address), 0);
    return fd;
}

/* Returns 0 for an ordinary close, or the errno that ended the connection. */
static int knock(struct fixture *f)
{
    char byte;
    int fd = dial(f);
    uv_run(&f->loop, UV_RUN_ONCE);
    int ending = read(fd, &byte, 1) == 0 ? 0 : errno;
    close(fd);
    return ending;
}

UNIT_TEST(the_first_connection_is_reported_once)
{
    const char *hosts[] = {NULL, "0.0.0.0", "127.0.0.1", "localhost"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        struct fixture f;
        set_up(&f, NULL);
        open_port(&f, hosts[i]);
        assert_int_equal(knock(&f), 0);
        assert_int_equal(knock(&f), 0);
        assert_int_equal(f.requests, 1);
        assert_contains(f.reason, "a connection from 127.0.0.1 to port ");
        tear_down(&f);
    }
}

UNIT_TEST(a_peer_that_has_already_reset_still_counts)
{
    struct fixture f;
    set_up(&f, NULL);
    open_port(&f, "127.0.0.1");
    const struct linger reset = {.l_onoff = 1};
    int fd = dial(&f);
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    close(fd);
    uv_run(&f.loop, UV_RUN_ONCE);
    assert_contains(f.reason, "127.0.0.1");
    tear_down(&f);
}

UNIT_TEST(a_peer_outside_the_ranges_is_reset)
{
    struct fixture f;
    set_up(&f, "10.0.0.0/8");
    open_port(&f, "127.0.0.1");
    assert_int_equal(knock(&f), ECONNRESET);
    assert_int_equal(f.requests, 0);
    tear_down(&f);
}

UNIT_TEST(lingers_and_then_lets_the_loop_end)
{
    struct fixture f;
    set_up(&f, NULL);
    open_port(&f, "127.0.0.1");
    int64_t start_ms = clock_now_ms();
    shutdown_port_linger(f.port);
    uv_run(&f.loop, UV_RUN_DEFAULT);
    assert_true(clock_now_ms() - start_ms >= 190);
    assert_null(f.port);
    tear_down(&f);
}

UNIT_TEST(accepts_silently_while_lingering_and_can_be_closed_early)
{
    struct fixture f;
    set_up(&f, NULL);
    f.settings.linger_s = 3600;
    open_port(&f, "127.0.0.1");
    shutdown_port_linger(f.port);
    assert_int_equal(knock(&f), 0);
    assert_int_equal(f.requests, 0);
    tear_down(&f);
}

UNIT_TEST(port_zero_is_no_port)
{
    struct fixture f;
    set_up(&f, NULL);
    f.settings.port = 0;
    open_port(&f, NULL);
    assert_null(f.port);
    shutdown_port_linger(f.port);
    tear_down(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_connection_is_reported_once),
        cmocka_unit_test(a_peer_that_has_already_reset_still_counts),
        cmocka_unit_test(a_peer_outside_the_ranges_is_reset),
        cmocka_unit_test(lingers_and_then_lets_the_loop_end),
        cmocka_unit_test(accepts_silently_while_lingering_and_can_be_closed_early),
        cmocka_unit_test(port_zero_is_no_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
