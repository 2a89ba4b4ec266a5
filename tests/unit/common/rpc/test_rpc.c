#include <stdatomic.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/rpc/protocol.h"
#include "common/rpc/rpc_client.h"
#include "common/rpc/rpc_server.h"
#include "tests/support/unit.h"

enum {
    REQUEST_BYTES_MAX = 1000,
    PATIENCE_MS = 30000
};

static const struct credentials secret = {.token = (char *)"secret"};

static const struct rpc_method method = {.path = RPC_OWN_PATH("Dispatcher/Shutdown"),
                                         .request = &millrace__shutdown_request__descriptor,
                                         .reply = &millrace__empty__descriptor,
                                         .request_bytes_max = REQUEST_BYTES_MAX};

struct fixture {
    struct rpc_server *server;
    char address[ADDRESS_TEXT_BYTES];
    atomic_int handled;
    _Atomic enum status failure;
};

static void on_call(void *context, struct rpc_call *call, const ProtobufCMessage *request)
{
    (void)request;
    const Millrace__Empty reply = MILLRACE__EMPTY__INIT;
    struct fixture *f = context;
    struct error err;
    f->handled++;
    if (f->failure == STATUS_OK) {
        rpc_call_reply(call, &reply.base);
        return;
    }
    error_format(&err, f->failure, "Connection refused, says the handler");
    rpc_call_fail(call, &err);
}

static void set_up(struct fixture *f, const struct credentials *credentials)
{
    static const struct rpc_route route = {&method, on_call, NULL};
    const struct rpc_server_settings settings = {.host = "127.0.0.1",
                                                 .handlers = 1,
                                                 .credentials = credentials,
                                                 .routes = &route,
                                                 .route_count = 1,
                                                 .context = f};
    struct error err;
    f->handled = 0;
    f->failure = STATUS_OK;
    assert_ok(rpc_server_start(&settings, &f->server, &err), &err);
    address_format(rpc_server_address(f->server), f->address);
}

static enum status call(const struct fixture *f, const struct credentials *credentials,
                        size_t bytes, struct error *err)
{
    Millrace__ShutdownRequest request = MILLRACE__SHUTDOWN_REQUEST__INIT;
    request.reason = memset(alloc_zeroed(bytes + 1, 1), 'x', bytes);
    struct rpc_message reply = {0};
    enum status st =
        rpc_call_once(credentials, f->address, &method, &request.base, PATIENCE_MS, &reply, err);
    rpc_message_free(&reply);
    free(request.reason);
    return st;
}

UNIT_TEST(an_oversized_request_is_told_the_limit)
{
    const struct credentials *each[] = {NULL, &secret};
    for (size_t i = 0; i < COUNT_OF(each); i++) {
        struct fixture f;
        struct error err;
        set_up(&f, each[i]);
        for (size_t bytes = REQUEST_BYTES_MAX; bytes < 1 << 24; bytes *= 100) {
            assert_int_equal(call(&f, each[i], bytes, &err), STATUS_LIMIT);
            assert_contains(err.message, "bytes is over its limit of 1000");
        }
        assert_ok(call(&f, each[i], REQUEST_BYTES_MAX - 3, &err), &err);
        assert_int_equal(f.handled, 1);
        rpc_server_stop(f.server);
    }
}

UNIT_TEST(only_the_whole_token_reaches_a_handler)
{
    const char *wrong[] = {NULL, "s", "secre", "secreT", "secrets"};
    struct fixture f;
    struct error err;
    set_up(&f, &secret);
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(call(&f, &(struct credentials){.token = (char *)wrong[i]}, 1, &err),
                         STATUS_UNTRUSTED);
    /* Not STATUS_LIMIT: the request is never read. */
    assert_int_equal(call(&f, NULL, 1 << 23, &err), STATUS_UNTRUSTED);
    assert_int_equal(f.handled, 0);
    rpc_server_stop(f.server);
}

UNIT_TEST(a_servers_own_words_are_kept_and_a_closed_port_is_named)
{
    const enum status failures[] = {STATUS_UNAVAILABLE, STATUS_TIMEOUT, STATUS_LIMIT};
    struct fixture f;
    struct error err;
    set_up(&f, NULL);
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        f.failure = failures[i];
        assert_int_equal(call(&f, NULL, 1, &err), failures[i]);
        assert_string_equal(err.message, "Connection refused, says the handler");
    }
    rpc_server_stop(f.server);
    assert_int_equal(call(&f, NULL, 1, &err), STATUS_UNAVAILABLE);
    assert_string_equal(err.message, "connection refused");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_oversized_request_is_told_the_limit),
        cmocka_unit_test(only_the_whole_token_reaches_a_handler),
        cmocka_unit_test(a_servers_own_words_are_kept_and_a_closed_port_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
