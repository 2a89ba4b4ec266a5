#include "tests/sim/worker_node.h"

#include <stdio.h>

#include "common/base/alloc.h"
#include "common/base/minmax.h"
#include "common/base/unique.h"
#include "common/rpc/protocol.h"
#include "tests/sim/dispatcher_node.h"
#include "tests/sim/timeline.h"

enum {
    PORT = 6001,
    BEAT_TIMEOUT_MS = PROTOCOL_WORKER_HOLD_MS + 4000,
    RETRY_MAX_MS = 500,
    SLICE_MS = 250,
};

static void ignore(void *context, const ProtobufCMessage *reply, const struct error *failure)
{
    (void)context, (void)reply, (void)failure;
}

static void send_beat(struct worker_node *worker, Millrace__WorkerHeartbeatRequest *request,
                      net_done *done)
{
    request->port = PORT;
    request->incarnation = worker->incarnation;
    request->trouble = worker->refusal != STATUS_OK ? "it cannot read" : "";
    request->uptime_ms = timeline_now_ms() - worker->started_ms;
    net_call(&worker->node, DISPATCHER_ADDRESS, &protocol_worker_heartbeat, &request->base,
             BEAT_TIMEOUT_MS, done, worker);
}

static void beat_after(struct worker_node *worker, int64_t delay_ms);

static void on_beat_answered(void *context, const ProtobufCMessage *reply,
                             const struct error *failure)
{
    (void)failure;
    struct worker_node *worker = context;
    worker->joined = reply;
    worker->retry_ms = reply ? 0 : min_i64(worker->retry_ms * 3 / 2 + 4, RETRY_MAX_MS);
    beat_after(worker, worker->retry_ms);
}

static void beat(void *context)
{
    struct worker_node *worker = context;
    Millrace__WorkerHeartbeatRequest request = MILLRACE__WORKER_HEARTBEAT_REQUEST__INIT;
    request.hold = worker->joined;
    worker->beat_is_due = false;
    if (worker->node.frozen)
        beat_after(worker, SLICE_MS);
    else if (worker->node.alive)
        send_beat(worker, &request, on_beat_answered);
}

static void beat_after(struct worker_node *worker, int64_t delay_ms)
{
    if (!worker->beat_is_due)
        timeline_after(delay_ms, beat, worker);
    worker->beat_is_due = true;
}

static void report_length(struct worker_node *worker, Millrace__File *file, uint64_t records)
{
    Millrace__FileLength length = MILLRACE__FILE_LENGTH__INIT;
    length.file = file;
    length.records = records;
    Millrace__WorkerHeartbeatRequest request = MILLRACE__WORKER_HEARTBEAT_REQUEST__INIT;
    request.lengths = &(Millrace__FileLength *){&length};
    request.n_lengths = 1;
    send_beat(worker, &request, ignore);
}

static void answer_stalled(void *call)
{
    Millrace__FileReply file = MILLRACE__FILE_REPLY__INIT;
    file.stalled = true;
    Millrace__ReadReply reply = MILLRACE__READ_REPLY__INIT;
    reply.files = &(Millrace__FileReply *){&file};
    reply.n_files = 1;
    rpc_call_reply(call, &reply.base);
}

/* Returns the last of the records. */
static uint64_t fill_rows(const struct model_files *files, const Millrace__FileRead *request,
                          Millrace__FileReply *reply, struct bytes *data)
{
    uint64_t address[2] = {dispatcher_node_shard_of(request->file->path), 0};
    for (uint32_t row = 0; row < reply->rows; row++) {
        ASSERT(row == 0 || request->record_gaps[row] > 0);
        address[1] += request->record_gaps[row];
        ASSERT(address[1] < files->lengths[address[0]]);
        if (model_record_is_bad(files, address[1])) {
            Millrace__BadRecord *bad_record = reply->bad_records[reply->n_bad_records++];
            millrace__bad_record__init(bad_record);
            bad_record->row = row;
        } else {
            bytes_append(data, address, sizeof address);
        }
    }
    return address[1];
}

/* The caller frees its bad records. */
static Millrace__FileReply read_file(struct worker_node *worker, const Millrace__FileRead *request,
                                     struct bytes *data)
{
    uint64_t length = worker->files->lengths[dispatcher_node_shard_of(request->file->path)];
    bool in_part = timeline_random(5) == 0;
    Millrace__FileReply reply = MILLRACE__FILE_REPLY__INIT;
    int64_t asked = (int64_t)request->n_record_gaps;
    reply.rows = (uint32_t)(in_part ? timeline_random(asked + 1) : asked);
    reply.bad_records = protocol_message_list(reply.rows, sizeof(Millrace__BadRecord));

    uint64_t last = fill_rows(worker->files, request, &reply, data);
    uint64_t reach = reply.rows > 0 ? last + 1 : min_u64(request->count_to, length + 1);
    if (in_part && reply.rows == 0)
        reach = (uint64_t)timeline_random((int64_t)reach + 1);
    reply.counted = min_u64(reach, length);
    reply.ended = reach > length;
    if (reply.ended && worker->joined)
        report_length(worker, request->file, length);
    return reply;
}

static bool refuses(const struct worker_node *worker, const Millrace__FileRead *read)
{
    return worker->refusal != STATUS_OK &&
           (worker->refused_shard < 0 ||
            worker->refused_shard == dispatcher_node_shard_of(read->file->path));
}

static void refuse(struct worker_node *worker, struct rpc_call *call)
{
    Millrace__ReadReply reply = MILLRACE__READ_REPLY__INIT;
    reply.io_error = "its disk failed";
    worker->has_refused = true;
    if (worker->refusal == STATUS_IO)
        rpc_call_reply(call, &reply.base);
    else
        rpc_call_fail(call, &(struct error){worker->refusal, "it cannot read"});
}

static void on_read(void *context, struct rpc_call *call, const ProtobufCMessage *body)
{
    struct worker_node *worker = context;
    const Millrace__ReadRequest *request = (const void *)body;
    if (worker->stuck) {
        timeline_after(SLICE_MS, answer_stalled, call);
        return;
    }
    if (request->program.len == 0 && timeline_random(50) == 0) { /* as after a restart */
        Millrace__ReadReply asking = MILLRACE__READ_REPLY__INIT;
        asking.needs_program = true;
        rpc_call_reply(call, &asking.base);
        return;
    }
    int64_t asked = 0;
    while ((size_t)asked < request->n_reads && !refuses(worker, request->reads[asked]))
        asked++;
    if (asked == 0) {
        refuse(worker, call);
        return;
    }
    Millrace__Column column = MILLRACE__COLUMN__INIT, *columns = &column;
    column.dtype = DTYPE_INT64;
    column.row_bytes = 2 * sizeof(int64_t);
    Millrace__ReadReply reply = MILLRACE__READ_REPLY__INIT;
    reply.n_files = (size_t)(timeline_random(5) ? asked : 1 + timeline_random(asked));
    reply.files = protocol_message_list(reply.n_files, sizeof(Millrace__FileReply));
    struct bytes data = {0};
    for (size_t i = 0; i < reply.n_files; i++) {
        *reply.files[i] = read_file(worker, request->reads[i], &data);
        reply.files[i]->columns = &columns;
        reply.files[i]->n_columns = 1;
    }
    rpc_call_reply_attached(call, &reply.base, &data, 1);
    for (size_t i = 0; i < reply.n_files; i++)
        free(reply.files[i]->bad_records);
    free(reply.files);
}

void worker_node_init(struct worker_node *worker, uint32_t number, const struct model_files *files)
{
    static const struct rpc_route routes[] = {{.method = &protocol_read, .handle = on_read}};
    char address[NET_ADDRESS_BYTES];
    snprintf(address, sizeof address, "10.0.%u.%u:%d", number / 256 % 256, number % 256, PORT);
    *worker = (struct worker_node){.files = files};
    worker->node.server =
        (struct rpc_server_settings){.routes = routes, .route_count = 1, .context = worker};
    net_add(&worker->node, address);
}

void worker_node_start(struct worker_node *worker)
{
    if (worker->node.alive)
        return;
    worker->node.alive = true;
    worker->incarnation = unique_id();
    worker->started_ms = timeline_now_ms();
    worker->joined = worker->stuck = false;
    worker->retry_ms = 0;
    beat_after(worker, 0);
}

void worker_node_leave(struct worker_node *worker)
{
    Millrace__WorkerHeartbeatRequest request = MILLRACE__WORKER_HEARTBEAT_REQUEST__INIT;
    request.leaving = true;
    if (worker->node.alive)
        send_beat(worker, &request, ignore);
    net_kill(&worker->node);
}
