#include "common/daemon/tier_control.h"

#include "common/rpc/protocol.h"
#include "common/rpc/rpc_client.h"

enum status tier_control_shutdown(const struct credentials *credentials, const char *dispatcher,
                                  const char *reason, int64_t timeout_ms, struct error *err)
{
    Millrace__ShutdownRequest request = MILLRACE__SHUTDOWN_REQUEST__INIT;
    request.reason = (char *)reason;
    struct rpc_message reply;
    if (rpc_call_once(credentials, dispatcher, &protocol_shutdown, &request.base, timeout_ms,
                      &reply, err) != STATUS_OK)
        return error_wrap(err, "shut down the dispatcher at %s", dispatcher);
    rpc_message_free(&reply);
    return STATUS_OK;
}
