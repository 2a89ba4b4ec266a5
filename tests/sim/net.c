#include "tests/sim/net.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "tests/sim/timeline.h"

enum {
    RESEND_MS = 100,
    /* A connection that is silent for so long is given up. */
    KEEPALIVE_MS = 30000,
    URGENT_KEEPALIVE_MS = 4500,
};

struct rpc_packed {
    size_t holders;
    struct bytes body, attachment;
    ProtobufCMessage *parsed; /* shared by the modelled callers */
};

struct rpc_call {
    struct list made, taken;
    size_t holders; /* its events, and its handler */
    struct node *from, *to;
    const struct rpc_method *method;
    struct rpc_packed *request, *reply;
    ProtobufCMessage *parsed_request;
    struct error *failure;
    bool is_over; /* for the caller */
    int64_t sent_ms;

    net_done *done;
    void *context;
    struct rpc_client *client;
    uint64_t tag;
};

struct rpc_client {
    struct node *node;
    struct list results;
};

struct rpc_server {
    struct node *node;
    struct address address;
};

static void *nodes;
static struct node *acting;

/* A node starts with its address. */
static int compare_addresses(const void *left, const void *right)
{
    return strcmp(left, right);
}

void net_add(struct node *node, const char *address)
{
    snprintf(node->address, sizeof node->address, "%s", address);
    list_init(&node->calls_made);
    list_init(&node->calls_taken);
    const void *added = tsearch(node, &nodes, compare_addresses);
    ASSERT(added);
}

static void leave_node(void *node)
{
    (void)node;
}

void net_clear(void)
{
    tdestroy(nodes, leave_node);
    nodes = NULL;
}

void net_act_as(struct node *node)
{
    acting = node;
}

/* Messages */

struct rpc_packed *rpc_packed_create(const ProtobufCMessage *reply)
{
    struct rpc_packed *packed = ALLOC(struct rpc_packed);
    size_t size = protobuf_c_message_get_packed_size(reply);
    packed->holders = 1;
    packed->body = (struct bytes){.data = alloc_bytes(size), .size = size, .capacity = size};
    protobuf_c_message_pack(reply, packed->body.data);
    return packed;
}

void rpc_packed_destroy(struct rpc_packed *packed)
{
    if (!packed || --packed->holders > 0)
        return;
    if (packed->parsed)
        protobuf_c_message_free_unpacked(packed->parsed, NULL);
    bytes_free(&packed->body);
    bytes_free(&packed->attachment);
    free(packed);
}

static ProtobufCMessage *parse(const struct rpc_packed *packed,
                               const ProtobufCMessageDescriptor *type)
{
    ProtobufCMessage *message =
        protobuf_c_message_unpack(type, NULL, packed->body.size, packed->body.data);
    ASSERT(message);
    return message;
}

/* Calls */

static void release(struct rpc_call *call)
{
    if (--call->holders > 0)
        return;
    if (call->parsed_request)
        protobuf_c_message_free_unpacked(call->parsed_request, NULL);
    rpc_packed_destroy(call->request);
    rpc_packed_destroy(call->reply);
    free(call->failure);
    free(call);
}

static void schedule(struct rpc_call *call, int64_t delay_ms, void (*run)(void *call))
{
    call->holders++;
    timeline_after(delay_ms, run, call);
}

static void set_failure(struct rpc_call *call, enum status status, const char *message)
{
    call->failure = call->failure ? call->failure : alloc_bytes(sizeof *call->failure);
    error_format(call->failure, status, "%s", message);
}

static void drop(struct rpc_call *call)
{
    call->is_over = true;
    list_remove(&call->made);
}

static void hand_to_caller(struct rpc_call *call)
{
    drop(call);
    if (call->client) {
        call->holders++;
        list_move_last(&call->client->results, &call->made);
        call->from->on_result(call->from->context);
        return;
    }
    if (!call->failure && !call->reply->parsed)
        call->reply->parsed = parse(call->reply, call->method->reply);
    call->done(call->context, call->failure ? NULL : call->reply->parsed, call->failure);
}

static void on_deadline(void *context)
{
    struct rpc_call *call = context;
    if (!call->is_over && call->from->frozen) {
        schedule(call, RESEND_MS, on_deadline);
    } else if (!call->is_over) {
        set_failure(call, STATUS_TIMEOUT, "no answer in time");
        hand_to_caller(call);
    }
    release(call);
}

static int64_t keepalive_ms(const struct rpc_call *call)
{
    return call->method->is_urgent ? URGENT_KEEPALIVE_MS : KEEPALIVE_MS;
}

static bool is_cut(const struct rpc_call *call)
{
    return (call->from->deaf_to & call->to->groups) || (call->to->deaf_to & call->from->groups);
}

static int64_t latency_ms(const struct rpc_call *call)
{
    return 1 + timeline_random(1 + call->from->delay_ms + call->to->delay_ms);
}

static void on_return(void *context)
{
    struct rpc_call *call = context;
    bool given_up = timeline_now_ms() - call->sent_ms >= keepalive_ms(call);
    if (!call->is_over && (call->from->frozen || (is_cut(call) && !given_up))) {
        schedule(call, RESEND_MS, on_return);
    } else if (!call->is_over) {
        if (is_cut(call))
            set_failure(call, STATUS_UNAVAILABLE, "connection lost");
        hand_to_caller(call);
    }
    release(call);
}

static void break_call(struct rpc_call *call, int64_t after_ms, const char *cause)
{
    if (call->is_over)
        return;
    set_failure(call, STATUS_UNAVAILABLE, cause);
    schedule(call, after_ms, on_return);
}

static bool lose(struct rpc_call *call)
{
    if (timeline_random(100) >= call->from->loss_percent + call->to->loss_percent)
        return false;
    break_call(call, timeline_random(4) ? latency_ms(call) : keepalive_ms(call), "connection lost");
    return true;
}

static void serve(struct rpc_call *call)
{
    struct node *node = call->to;
    const struct rpc_route *route = node->server.routes;
    while (route->method != call->method)
        route++;
    call->holders++;
    list_move_last(&node->calls_taken, &call->taken);
    node->calls_served++;
    int64_t began_ns = timeline_real_ns();
    call->parsed_request = parse(call->request, call->method->request);
    route->handle(route->context ? route->context : node->server.context, call,
                  call->parsed_request);
    node->serving_ns += timeline_real_ns() - began_ns;
}

/* A request that has left may arrive although its caller has given up. */
static void on_arrival(void *context)
{
    struct rpc_call *call = context;
    bool given_up = timeline_now_ms() - call->sent_ms >= keepalive_ms(call);
    bool blocked = is_cut(call) || call->to->frozen;
    if (blocked && !given_up)
        schedule(call, RESEND_MS, on_arrival);
    else if (blocked || !call->to->alive || !call->to->server.routes)
        break_call(call, latency_ms(call), blocked ? "connection lost" : "connection refused");
    else if (!lose(call))
        serve(call);
    release(call);
}

static struct rpc_call *start_call(struct node *from, const char *address,
                                   const struct rpc_method *method, const ProtobufCMessage *request,
                                   int64_t timeout_ms)
{
    struct node *const *to = tfind(address, &nodes, compare_addresses);
    ASSERT(to);
    struct rpc_call *call = ALLOC(struct rpc_call);
    *call = (struct rpc_call){.from = from,
                              .to = *to,
                              .method = method,
                              .request = rpc_packed_create(request),
                              .sent_ms = timeline_now_ms()};
    list_init(&call->made);
    list_init(&call->taken);
    list_move_last(&from->calls_made, &call->made);
    schedule(call, latency_ms(call), on_arrival);
    schedule(call, timeout_ms, on_deadline);
    return call;
}

void net_call(struct node *from, const char *address, const struct rpc_method *method,
              const ProtobufCMessage *request, int64_t timeout_ms, net_done *done, void *context)
{
    struct rpc_call *call = start_call(from, address, method, request, timeout_ms);
    call->done = done;
    call->context = context;
}

void net_kill(struct node *node)
{
    node->alive = node->frozen = false;
    LIST_EACH (link, &node->calls_made)
        drop(LIST_ITEM(link, struct rpc_call, made));
    for (struct list *link; (link = list_take_first(&node->calls_taken));) {
        struct rpc_call *call = LIST_ITEM(link, struct rpc_call, taken);
        call->sent_ms = timeline_now_ms();
        break_call(call, latency_ms(call), "connection lost");
    }
}

/* common/rpc/rpc_server.h */

enum status rpc_server_start(const struct rpc_server_settings *settings, struct rpc_server **out,
                             struct error *err)
{
    (void)err;
    *out = ALLOC(struct rpc_server);
    (*out)->node = acting;
    acting->server = *settings;
    return STATUS_OK;
}

void rpc_server_stop(struct rpc_server *server)
{
    server->node->server = (struct rpc_server_settings){0};
    free(server);
}

const struct address *rpc_server_address(const struct rpc_server *server)
{
    return &server->address;
}

/* What a process answers after it was killed goes nowhere. */
static void answer(struct rpc_call *call, struct rpc_packed *reply, const struct error *failure)
{
    bool goes_out = !list_is_empty(&call->taken) && !call->is_over;
    list_remove(&call->taken);
    call->reply = reply;
    call->sent_ms = timeline_now_ms();
    if (goes_out && !lose(call)) {
        call->to->bytes_sent += reply ? reply->body.size + reply->attachment.size : 0;
        if (failure)
            set_failure(call, failure->status, failure->message);
        schedule(call, latency_ms(call), on_return);
    }
    release(call);
}

void rpc_call_reply(struct rpc_call *call, const ProtobufCMessage *reply)
{
    rpc_call_reply_attached(call, reply, NULL, 0);
}

void rpc_call_reply_attached(struct rpc_call *call, const ProtobufCMessage *reply,
                             struct bytes *pieces, size_t piece_count)
{
    struct rpc_packed *packed = rpc_packed_create(reply);
    for (size_t i = 0; i < piece_count; i++) {
        bytes_append(&packed->attachment, pieces[i].data, pieces[i].size);
        bytes_free(&pieces[i]);
    }
    answer(call, packed, NULL);
}

void rpc_call_reply_packed(struct rpc_call *call, const struct rpc_packed *packed)
{
    struct rpc_packed *shared = (struct rpc_packed *)packed;
    shared->holders++;
    answer(call, shared, NULL);
}

void rpc_call_fail(struct rpc_call *call, const struct error *err)
{
    answer(call, NULL, err);
}

void rpc_call_peer(const struct rpc_call *call, char host[ADDRESS_HOST_BYTES])
{
    snprintf(host, ADDRESS_HOST_BYTES, "%.*s", (int)strcspn(call->from->address, ":"),
             call->from->address);
}

void rpc_call_audit(struct rpc_call *call, const char *data)
{
    (void)call, (void)data;
}

/* common/rpc/rpc_client.h */

struct rpc_client *rpc_client_create(const struct credentials *credentials)
{
    (void)credentials;
    struct rpc_client *client = ALLOC(struct rpc_client);
    client->node = acting;
    list_init(&client->results);
    return client;
}

void rpc_client_start(struct rpc_client *client, const char *address,
                      const struct rpc_method *method, const ProtobufCMessage *request,
                      int64_t timeout_ms, uint64_t tag)
{
    struct rpc_call *call = start_call(client->node, address, method, request, timeout_ms);
    call->client = client;
    call->tag = tag;
}

/* Never waits, since time stands still within an event. */
bool rpc_client_wait(struct rpc_client *client, int64_t timeout_ms, struct rpc_result *result)
{
    (void)timeout_ms;
    struct list *link = list_take_first(&client->results);
    if (!link)
        return false;
    struct rpc_call *call = LIST_ITEM(link, struct rpc_call, made);
    result->tag = call->tag;
    result->reply = (struct rpc_message){0};
    result->error.status = STATUS_OK;
    if (call->failure) {
        result->error = *call->failure;
    } else {
        const struct bytes *attachment = &call->reply->attachment;
        result->reply.body = parse(call->reply, call->method->reply);
        result->reply.storage = alloc_copy(attachment->data, attachment->size);
        result->reply.attachment = (struct span){result->reply.storage, attachment->size};
    }
    release(call);
    return true;
}

/* An answer that was nearly there sometimes wins the race. */
void rpc_client_hang_up(struct rpc_client *client, const char *address)
{
    LIST_EACH (link, &client->node->calls_made) {
        struct rpc_call *call = LIST_ITEM(link, struct rpc_call, made);
        if (strcmp(call->to->address, address) == 0 && timeline_random(4) > 0)
            break_call(call, 0, "cancelled");
    }
}

void rpc_client_destroy(struct rpc_client *client)
{
    LIST_EACH (link, &client->node->calls_made)
        drop(LIST_ITEM(link, struct rpc_call, made));
    for (struct rpc_result result; rpc_client_wait(client, 0, &result);)
        rpc_message_free(&result.reply);
    free(client);
}
