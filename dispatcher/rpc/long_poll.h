/* long_poll.h: the state machine behind a lock, and the heartbeats that wait for its news. Holding
 * them makes news travel at once, while a quiet tier sends little. */
#pragma once

#include "common/rpc/rpc_server.h"
#include "dispatcher/core/tier.h"

struct long_poll;

/* Borrows the catalog, which the lock then guards too. `on_exit` is called, from any thread, once
 * the tier has been told to stop. */
struct long_poll *long_poll_create(struct catalog *catalog, void (*on_exit)(void *context),
                                   void *context);
void long_poll_destroy(struct long_poll *long_poll);

struct tier *long_poll_lock(struct long_poll *long_poll);
/* First carries out the actions of the events since long_poll_lock. */
void long_poll_unlock(struct long_poll *long_poll);

/* With the lock. Each answers its call: at once if there is news for it, or else when there is, or
 * after a while. */
void long_poll_hold_reader(struct long_poll *long_poll, struct rpc_call *call,
                           const struct tier_job *job, uint64_t known_version);
void long_poll_hold_worker(struct long_poll *long_poll, struct rpc_call *call, int64_t uptime_ms);
/* With the lock. Workers then call again at once, and so hear of work that waits for one. */
void long_poll_release_workers(struct long_poll *long_poll);

/* Both take the lock. After closing, no call is held. */
void long_poll_tick(struct long_poll *long_poll);
void long_poll_close(struct long_poll *long_poll);
