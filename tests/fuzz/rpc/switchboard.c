#include "tests/fuzz/rpc/switchboard.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/list.h"
#include "common/rpc/grpc_glue.h"

struct rpc_call {
    struct list link;   /* in the line, or in its client's results */
    struct list member; /* among all calls */
    struct switchboard_message message;
    const struct rpc_method *method;
    struct rpc_message request;
    bool answered;
    struct rpc_client *client; /* NULL once nobody waits */
    uint64_t tag;
};

struct rpc_client {
    struct list results;
};

struct rpc_server {
    struct list link;
    struct rpc_server_settings settings;
    struct address address;
};

struct rpc_packed {
    struct bytes wire;
};

static struct list line = {&line, &line}, calls = {&calls, &calls}, servers = {&servers, &servers};
static const char *peer = "";

static struct bytes pack(const ProtobufCMessage *message, struct bytes *pieces, size_t piece_count)
{
    grpc_byte_buffer *buffer = glue_pack(message, pieces, piece_count);
    const grpc_slice_buffer *slices = &buffer->data.raw.slice_buffer;
    struct bytes wire = {0};
    bytes_extend(&wire, 0);
    for (size_t i = 0; i < slices->count; i++)
        bytes_append(&wire, GRPC_SLICE_START_PTR(slices->slices[i]),
                     GRPC_SLICE_LENGTH(slices->slices[i]));
    grpc_byte_buffer_destroy(buffer);
    return wire;
}

static enum status unpack(const struct switchboard_message *message, bool has_attachment,
                          struct rpc_message *out, struct error *err)
{
    grpc_slice slice = grpc_slice_from_static_buffer(message->wire.data, message->wire.size);
    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(&slice, 1);
    enum status st = glue_unpack(buffer, message->type, has_attachment, out, err);
    grpc_byte_buffer_destroy(buffer);
    return st;
}

static void call_free(struct rpc_call *call)
{
    list_remove(&call->link);
    list_remove(&call->member);
    bytes_free(&call->message.wire);
    free(call);
}

static void answer(struct rpc_call *call, struct bytes wire, enum status failure)
{
    ASSERT(!call->answered);
    call->answered = true;
    rpc_message_free(&call->request);
    bytes_free(&call->message.wire);
    call->message = (struct switchboard_message){call->method->reply, wire, failure};
    list_move_last(&line, &call->link);
}

static void serve(struct rpc_call *call)
{
    struct error err;
    LIST_EACH (link, &servers) {
        const struct rpc_server_settings *at = &LIST_ITEM(link, struct rpc_server, link)->settings;
        for (size_t i = 0; i < at->route_count; i++) {
            const struct rpc_route *route = &at->routes[i];
            if (route->method != call->method)
                continue;
            if (unpack(&call->message, false, &call->request, &err) == STATUS_OK)
                route->handle(route->context ? route->context : at->context, call,
                              call->request.body);
            else
                rpc_call_fail(call, &err);
            return;
        }
    }
    answer(call, (struct bytes){0}, STATUS_UNAVAILABLE);
}

static struct rpc_call *call_at(size_t place)
{
    size_t count = 0;
    LIST_EACH (link, &line)
        count++;
    if (count == 0)
        return NULL;
    struct list *link = line.next;
    for (place %= count; place > 0; place--)
        link = link->next;
    return LIST_ITEM(link, struct rpc_call, link);
}

struct switchboard_message *switchboard_peek(size_t place)
{
    struct rpc_call *call = call_at(place);
    return call ? &call->message : NULL;
}

void switchboard_deliver(size_t place)
{
    struct rpc_call *call = call_at(place);
    if (!call)
        return;
    list_remove(&call->link);
    if (!call->answered && call->message.failure == STATUS_OK)
        serve(call);
    else if (call->client)
        list_move_last(&call->client->results, &call->link);
    else
        call_free(call);
}

void switchboard_clear(void)
{
    LIST_EACH (link, &line)
        call_free(LIST_ITEM(link, struct rpc_call, link));
    ASSERT(list_is_empty(&calls));
}

void switchboard_set_peer(const char *host)
{
    peer = host;
}

/* common/rpc/rpc_server.h */

enum status rpc_server_start(const struct rpc_server_settings *settings, struct rpc_server **out,
                             struct error *err)
{
    (void)err;
    *out = ALLOC(struct rpc_server);
    (*out)->settings = *settings;
    list_init(&(*out)->link);
    list_move_last(&servers, &(*out)->link);
    return STATUS_OK;
}

void rpc_server_stop(struct rpc_server *server)
{
    list_remove(&server->link);
    free(server);
}

const struct address *rpc_server_address(const struct rpc_server *server)
{
    return &server->address;
}

void rpc_call_reply(struct rpc_call *call, const ProtobufCMessage *reply)
{
    rpc_call_reply_attached(call, reply, NULL, 0);
}

void rpc_call_reply_attached(struct rpc_call *call, const ProtobufCMessage *reply,
                             struct bytes *pieces, size_t piece_count)
{
    answer(call, pack(reply, pieces, piece_count), STATUS_OK);
}

void rpc_call_fail(struct rpc_call *call, const struct error *err)
{
    ASSERT(err->message[0]);
    answer(call, (struct bytes){0}, error_status(err));
}

struct rpc_packed *rpc_packed_create(const ProtobufCMessage *reply)
{
    return alloc_copy(&(struct rpc_packed){pack(reply, NULL, 0)}, sizeof(struct rpc_packed));
}

void rpc_packed_destroy(struct rpc_packed *packed)
{
    if (packed)
        bytes_free(&packed->wire);
    free(packed);
}

void rpc_call_reply_packed(struct rpc_call *call, const struct rpc_packed *packed)
{
    size_t size = packed->wire.size;
    answer(call, (struct bytes){alloc_copy(packed->wire.data, size), size, size}, STATUS_OK);
}

void rpc_call_peer(const struct rpc_call *call, char host[ADDRESS_HOST_BYTES])
{
    (void)call;
    snprintf(host, ADDRESS_HOST_BYTES, "%s", peer);
}

struct caller rpc_call_caller(const struct rpc_call *call)
{
    (void)call;
    return (struct caller){0};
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
    list_init(&client->results);
    return client;
}

void rpc_client_destroy(struct rpc_client *client)
{
    if (!client)
        return;
    LIST_EACH (link, &client->results)
        call_free(LIST_ITEM(link, struct rpc_call, link));
    LIST_EACH (link, &calls) {
        struct rpc_call *call = LIST_ITEM(link, struct rpc_call, member);
        call->client = call->client == client ? NULL : call->client;
    }
    free(client);
}

void rpc_client_start(struct rpc_client *client, const char *address,
                      const struct rpc_method *method, const ProtobufCMessage *request,
                      int64_t timeout_ms, uint64_t tag)
{
    (void)address, (void)timeout_ms;
    struct rpc_call *call = ALLOC(struct rpc_call);
    *call = (struct rpc_call){.message = {method->request, pack(request, NULL, 0), STATUS_OK},
                              .method = method,
                              .client = client,
                              .tag = tag};
    list_init(&call->link);
    list_init(&call->member);
    list_move_last(&line, &call->link);
    list_move_last(&calls, &call->member);
}

/* Never waits. */
bool rpc_client_wait(struct rpc_client *client, int64_t timeout_ms, struct rpc_result *result)
{
    (void)timeout_ms;
    if (list_is_empty(&client->results))
        return false;
    struct rpc_call *call = LIST_ITEM(client->results.next, struct rpc_call, link);
    enum status failure = call->message.failure;
    result->tag = call->tag;
    result->reply = (struct rpc_message){0};
    result->error.status =
        failure == STATUS_OK
            ? unpack(&call->message, call->method->reply_has_attachment, &result->reply,
                     &result->error)
            : error_set(&result->error, glue_status_of(glue_code_of(failure)), "it failed");
    call_free(call);
    return true;
}

/* As if each answer had been nearly there. */
void rpc_client_hang_up(struct rpc_client *client, const char *address)
{
    (void)client, (void)address;
}
