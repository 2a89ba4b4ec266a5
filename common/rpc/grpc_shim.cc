#include "common/rpc/grpc_shim.h"

#include <absl/synchronization/mutex.h>

struct grpc_byte_buffer;

/* The interface under gRPC's ExternalConnectionAcceptor, whose header is not installed. The C API's
 * own grpc_server_add_channel_from_fd has no TLS and no time limit for the handshake. */
struct TcpServerFdHandler {
    virtual ~TcpServerFdHandler() = default;
    virtual void Handle(int listener, int fd, grpc_byte_buffer *already_read) = 0;
};

void grpc_shim_stop_tracking_locks(void)
{
    absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

void grpc_shim_serve(void *handler, int listener, int fd)
{
    static_cast<TcpServerFdHandler *>(handler)->Handle(listener, fd, nullptr);
}
