/* grpc_shim.h: the two things that gRPC and Abseil offer only in C++. */
#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/* Debian builds Abseil with its debugging aid for lock order on, which gRPC's every lock then pays
 * for. This turns it off. */
void grpc_shim_stop_tracking_locks(void);

/* Gives a server a connection, to be secured and served as one that it had accepted. `handler` is
 * what it made for an "external:" port. */
void grpc_shim_serve(void *handler, int listener, int fd);

#ifdef __cplusplus
}
#endif
