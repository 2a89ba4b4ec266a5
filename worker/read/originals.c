#include "worker/read/originals.h"

#include "common/rpc/protocol.h"
#include "common/rpc/rpc_client.h"

enum {
    TIMEOUT_MS = 5000
};

static enum status ask(void *context, const struct manifest_file *listed, uint64_t offset,
                       uint64_t size, struct original *out, struct error *err)
{
    const struct originals_source *source = context;
    Millrace__File file = protocol_file_message(listed);
    Millrace__DigestRequest request = MILLRACE__DIGEST_REQUEST__INIT;
    request.file = &file;
    request.offset = offset;
    request.size = size;
    struct rpc_message reply = {0};
    struct manifest_file now;
    enum status st = rpc_call_once(source->credentials, source->dispatcher, &protocol_digest_file,
                                   &request.base, TIMEOUT_MS, &reply, err);
    const Millrace__DigestReply *answer = (const void *)reply.body;
    if (st == STATUS_OK && (st = protocol_file(answer->file, &now, err)) == STATUS_OK)
        *out = (struct original){now.info, answer->digest};
    rpc_message_free(&reply);
    if (st == STATUS_OK || st == STATUS_CHANGED)
        return st;
    bool is_gone = st == STATUS_NOT_FOUND || st == STATUS_DENIED || st == STATUS_BAD_DATA;
    err->status = is_gone ? STATUS_CHANGED : STATUS_UNAVAILABLE;
    return error_wrap(err, "compare %s with the dispatcher's copy", listed->path);
}

struct originals originals_from(struct originals_source *source)
{
    return (struct originals){ask, source};
}
