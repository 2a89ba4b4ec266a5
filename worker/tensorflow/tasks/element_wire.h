/* element_wire.h: an element as TensorFlow's GetElementResponse. */
#pragma once

#include "common/rpc/rpc_server.h"
#include "worker/tensorflow/stages/element.h"

/* The reply shares the memory of large tensors, and has *bytes in all. */
MUST_USE enum status element_wire_pack(struct element *element, struct rpc_packed **out,
                                       size_t *bytes, struct error *err);
