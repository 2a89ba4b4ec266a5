/* shutdown_challenges.h: the connections to a shutdown port that have yet to prove the token.
 * None can hold the port up: each has a few seconds, and the oldest makes way for a new one. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct shutdown_challenges;

/* Takes over the connection. It is not called for a peer that was silent and stayed. */
typedef void shutdown_challenge_answered(void *context, int connection, const char *host,
                                         bool rightly);

/* Borrows the token. */
struct shutdown_challenges *shutdown_challenges_create(uv_loop_t *loop, const char *token,
                                                       shutdown_challenge_answered *answered,
                                                       void *context);
/* Resets those that wait. The loop must run once more to free them. */
void shutdown_challenges_destroy(struct shutdown_challenges *challenges);

/* Takes over the connection. */
void shutdown_challenges_add(struct shutdown_challenges *challenges, int connection,
                             const char *host);
