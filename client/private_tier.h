/* private_tier.h: a dispatcher and a worker of the caller's own, as child processes.
 * They listen on free loopback ports, have no shutdown port, and end when the caller does.
 * They have a token of their own, since the host's other users can reach loopback too. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"

struct private_tier;

/* The tier may read the `count` DATA arguments, the folders of HDF5 files among them, and
 * nothing else. */
MUST_USE enum status private_tier_start(const char *const *data, size_t count,
                                        struct private_tier **out, struct error *err);
/* The same with the daemons in `program_folder`, unless that is NULL. */
MUST_USE enum status private_tier_start_from(const char *program_folder, const char *const *data,
                                             size_t count, struct private_tier **out,
                                             struct error *err);
/* A forked child frees its copy, and leaves the daemons to its parent. */
void private_tier_stop(struct private_tier *tier);
/* STATUS_STOPPED if a daemon has ended. A forked child cannot tell, and gets STATUS_OK. */
MUST_USE enum status private_tier_check(const struct private_tier *tier, struct error *err);

/* HOST:PORT of the dispatcher. */
const char *private_tier_service(const struct private_tier *tier);
const char *private_tier_token(const struct private_tier *tier);
