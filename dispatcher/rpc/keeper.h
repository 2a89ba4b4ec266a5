/* keeper.h: the state machine behind a lock, and the heartbeats that wait for its news. Holding
 * them makes news travel at once, while a quiet tier sends little. */
#pragma once

#include "common/rpc/rpc_server.h"
#include "dispatcher/core/tier.h"

struct keeper;

/* Borrows the catalog, which the lock then guards too. `on_exit` is called, from any thread, once
 * the tier has been told to stop. */
struct keeper *keeper_create(struct catalog *catalog, void (*on_exit)(void *context),
                             void *context);
void keeper_destroy(struct keeper *keeper);

struct tier *keeper_lock(struct keeper *keeper);
/* First carries out the actions of the events since keeper_lock. */
void keeper_unlock(struct keeper *keeper);

/* With the lock. Each answers its call: at once if there is news for it, or else when there is, or
 * after a while. */
void keeper_hold_reader(struct keeper *keeper, struct rpc_call *call, const struct tier_job *job,
                        uint64_t known_version);
void keeper_hold_worker(struct keeper *keeper, struct rpc_call *call, int64_t uptime_ms);

/* Both take the lock. After closing, no call is held. */
void keeper_tick(struct keeper *keeper);
void keeper_close(struct keeper *keeper);
