#include "common/rpc/grpc_glue.h"

#include <dlfcn.h>
#include <grpc/byte_buffer_reader.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/clock.h"

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
    ALIGNMENT = 8,
    STOP_TIMEOUT_MS = 5000,
};
enum {
    ATTACHMENT_TAG = RPC_ATTACHMENT_FIELD << 3 | WIRE_BYTES
};

/* Debian builds Abseil with its debugging aid for lock order on, which gRPC's every lock then pays
 * for. The switch has only a C++ name; other builds have it off already. */
static void stop_tracking_locks(void)
{
    void (*set_mode)(int);
    *(void **)&set_mode = dlsym(
        RTLD_DEFAULT, "_ZN4absl7debian329SetMutexDeadlockDetectionModeENS0_15OnDeadlockCycleE");
    if (set_mode)
        set_mode(0);
}

static struct {
    pthread_mutex_t lock;
    size_t users;
    bool running;
    bool wants_poll, uses_poll; /* only then does stopping leave nothing for a child to share */
    bool forked; /* while running: its threads are gone, and its descriptors are the parent's */
} library = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void note_fork(void)
{
    library.forked = library.running;
}

static void configure_library(void)
{
    /* We report failures ourselves, and names should resolve as for every other program here. */
    setenv("GRPC_VERBOSITY", "NONE", 0);
    setenv("GRPC_DNS_RESOLVER", "native", 0);
    stop_tracking_locks();
    pthread_atfork(NULL, NULL, note_fork);
}

/* gRPC makes one epoll set, and keeps it even when stopped, so a forked child would steal its
 * parent's events. It has no such state with poll(2). It reads the choice when it first starts;
 * other copies of gRPC in the process, such as TensorFlow's, keep their own. */
static void start_with_poll(void)
{
    static const char name[] = "GRPC_POLL_STRATEGY";
    const char *given = getenv(name);
    char *before = given ? alloc_string(given) : NULL;
    setenv(name, "poll", 1);
    grpc_init();
    if (before)
        setenv(name, before, 1);
    else
        unsetenv(name);
    free(before);
}

static void start_library(void)
{
    library.running = true;
    if (library.wants_poll && !library.uses_poll && !grpc_is_initialized()) {
        library.uses_poll = true;
        start_with_poll();
    } else {
        grpc_init();
    }
}

void glue_allow_fork(void)
{
    pthread_mutex_lock(&library.lock);
    library.wants_poll |= !library.running;
    pthread_mutex_unlock(&library.lock);
}

void glue_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, configure_library);
    pthread_mutex_lock(&library.lock);
    library.users++;
    if (!library.running)
        start_library();
    pthread_mutex_unlock(&library.lock);
}

void glue_done(void)
{
    pthread_mutex_lock(&library.lock);
    library.users--;
    pthread_mutex_unlock(&library.lock);
}

/* Despite that function's name, one of gRPC's own threads may be the one to finish the job. */
static void stop_library(void)
{
    grpc_shutdown_blocking();
    int64_t deadline_ms = clock_now_ms() + STOP_TIMEOUT_MS;
    while ((library.running = grpc_is_initialized()) && clock_now_ms() < deadline_ms)
        usleep(1000);
    if (library.running)
        grpc_init();
}

bool glue_stop_if_unused(void)
{
    if (library.forked)
        return false;
    pthread_mutex_lock(&library.lock);
    if (library.running && library.uses_poll && library.users == 0)
        stop_library();
    bool stopped = !library.running;
    pthread_mutex_unlock(&library.lock);
    return stopped;
}

bool glue_is_forked(void)
{
    return library.forked;
}

gpr_timespec glue_deadline(int64_t timeout_ms)
{
    if (timeout_ms < 0)
        return gpr_inf_future(GPR_CLOCK_MONOTONIC);
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                        gpr_time_from_millis(timeout_ms, GPR_TIMESPAN));
}

grpc_arg glue_int_arg(const char *key, int value)
{
    return (grpc_arg){.type = GRPC_ARG_INTEGER, .key = (char *)key, .value.integer = value};
}

grpc_byte_buffer *glue_pack(const ProtobufCMessage *message, struct bytes *pieces,
                            size_t piece_count)
{
    struct bytes head = {0};
    protobuf_c_message_pack(message,
                            bytes_extend(&head, protobuf_c_message_get_packed_size(message)));
    grpc_slice *slices = ALLOC_ARRAY(grpc_slice, 1 + piece_count);
    size_t count = 1, attachment_bytes = 0;
    for (size_t i = 0; i < piece_count; i++) {
        if (pieces[i].size == 0)
            continue;
        attachment_bytes += pieces[i].size;
        slices[count++] = grpc_slice_new(pieces[i].data, pieces[i].size, free);
        pieces[i] = (struct bytes){0};
    }
    if (attachment_bytes > 0) {
        bytes_append_varint(&head, ATTACHMENT_TAG);
        bytes_append_varint(&head, attachment_bytes);
    }
    slices[0] = grpc_slice_new(head.data, head.size, free);
    grpc_byte_buffer *buffer = grpc_raw_byte_buffer_create(slices, count);
    for (size_t i = 0; i < count; i++)
        grpc_slice_unref(slices[i]);
    free(slices);
    return buffer;
}

/* Copies the slices together so that the message ends on an 8-byte boundary. An attachment that
 * is a whole number of words then starts on one. */
static bool flatten(grpc_byte_buffer *buffer, void **storage, struct span *flat)
{
    grpc_byte_buffer_reader reader;
    if (!buffer || !grpc_byte_buffer_reader_init(&reader, buffer))
        return false;
    size_t size = grpc_byte_buffer_length(reader.buffer_out);
    size_t lead = (ALIGNMENT - size % ALIGNMENT) % ALIGNMENT;
    uint8_t *at = (uint8_t *)(*storage = alloc_bytes(lead + size)) + lead;
    *flat = (struct span){at, size};
    for (grpc_slice *slice; grpc_byte_buffer_reader_peek(&reader, &slice);)
        at = mempcpy(at, GRPC_SLICE_START_PTR(*slice), GRPC_SLICE_LENGTH(*slice));
    grpc_byte_buffer_reader_destroy(&reader);
    return true;
}

/* Cuts a final attachment off `body`. Anything malformed is left for protobuf-c to refuse. */
static struct span cut_attachment(struct span *body)
{
    struct span rest = *body;
    uint64_t tag, size;
    for (size_t field_at = 0; span_take_varint(&rest, &tag); field_at = body->size - rest.size) {
        unsigned wire = tag & 7;
        if (wire == WIRE_FIXED32 || wire == WIRE_FIXED64)
            size = wire == WIRE_FIXED32 ? 4 : 8;
        else if (!span_take_varint(&rest, &size))
            break;
        if (wire == WIRE_VARINT)
            continue;
        if (tag == ATTACHMENT_TAG && size == rest.size && size % ALIGNMENT == 0) {
            body->size = field_at;
            return rest;
        }
        if (size > rest.size)
            break;
        rest = (struct span){rest.data + size, rest.size - size};
    }
    return (struct span){body->data, 0};
}

enum status glue_unpack(grpc_byte_buffer *buffer, const ProtobufCMessageDescriptor *type,
                        bool has_attachment, struct rpc_message *out, struct error *err)
{
    struct rpc_message message = {0};
    struct span body;
    if (flatten(buffer, &message.storage, &body)) {
        if (has_attachment)
            message.attachment = cut_attachment(&body);
        message.body = protobuf_c_message_unpack(type, NULL, body.size, body.data);
    }
    if (!message.body) {
        rpc_message_free(&message);
        return error_set(err, STATUS_INVALID, "the message is not a valid %s", type->name);
    }
    if (!has_attachment) {
        free(message.storage);
        message.storage = NULL;
    }
    *out = message;
    return STATUS_OK;
}

void rpc_message_free(struct rpc_message *message)
{
    if (message->body)
        protobuf_c_message_free_unpacked(message->body, NULL);
    free(message->storage);
    *message = (struct rpc_message){0};
}

/* Read from either side, taking the first match. */
static const struct {
    enum status status;
    grpc_status_code code;
} codes[] = {
    {STATUS_OK, GRPC_STATUS_OK},
    {STATUS_INVALID, GRPC_STATUS_INVALID_ARGUMENT},
    {STATUS_INVALID, GRPC_STATUS_UNIMPLEMENTED},
    {STATUS_UNSUPPORTED, GRPC_STATUS_UNIMPLEMENTED},
    {STATUS_NOT_FOUND, GRPC_STATUS_NOT_FOUND},
    {STATUS_DENIED, GRPC_STATUS_PERMISSION_DENIED},
    {STATUS_UNTRUSTED, GRPC_STATUS_UNAUTHENTICATED},
    {STATUS_BAD_DATA, GRPC_STATUS_DATA_LOSS},
    {STATUS_IO, GRPC_STATUS_DATA_LOSS},
    {STATUS_CHANGED, GRPC_STATUS_FAILED_PRECONDITION},
    {STATUS_LIMIT, GRPC_STATUS_RESOURCE_EXHAUSTED},
    {STATUS_TIMEOUT, GRPC_STATUS_DEADLINE_EXCEEDED},
    {STATUS_STOPPED, GRPC_STATUS_ABORTED},
};

grpc_status_code glue_code_of(enum status status)
{
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].status == status)
            return codes[i].code;
    return GRPC_STATUS_UNAVAILABLE;
}

enum status glue_status_of(grpc_status_code code)
{
    for (size_t i = 0; i < COUNT_OF(codes); i++)
        if (codes[i].code == code)
            return codes[i].status;
    return STATUS_UNAVAILABLE;
}
