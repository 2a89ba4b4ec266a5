#include "common/daemon/shutdown_challenges.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "common/base/alloc.h"
#include "common/base/list.h"
#include "common/daemon/shutdown_port.h"
#include "common/net/dial.h"
#include "common/net/token_proof.h"

enum {
    WAITING_MAX = 32,
    PATIENCE_MS = 5000
};

struct shutdown_challenges {
    uv_loop_t *loop;
    const char *token;
    shutdown_challenge_answered *answered;
    void *context;
    struct list waiting; /* oldest first */
    int count;
};

struct challenge {
    struct list link;
    struct shutdown_challenges *owner;
    uv_poll_t poll;
    uv_timer_t timer;
    int open_handles, connection;
    char host[INET6_ADDRSTRLEN];
    char text[TOKEN_PROOF_BYTES], answer[2 * TOKEN_PROOF_BYTES];
    size_t answer_size;
};

struct shutdown_challenges *shutdown_challenges_create(uv_loop_t *loop, const char *token,
                                                       shutdown_challenge_answered *answered,
                                                       void *context)
{
    struct shutdown_challenges *challenges = ALLOC(struct shutdown_challenges);
    *challenges = (struct shutdown_challenges){
        .loop = loop, .token = token, .answered = answered, .context = context};
    list_init(&challenges->waiting);
    return challenges;
}

static void on_closed(uv_handle_t *handle)
{
    struct challenge *challenge = handle->data;
    if (--challenge->open_handles == 0)
        free(challenge);
}

/* Leaves the connection open. The challenge lasts until the loop runs again. */
static void retire(struct challenge *challenge)
{
    list_remove(&challenge->link);
    challenge->owner->count--;
    uv_close((uv_handle_t *)&challenge->poll, on_closed);
    uv_close((uv_handle_t *)&challenge->timer, on_closed);
}

static void drop(struct challenge *challenge)
{
    retire(challenge);
    dial_reset(challenge->connection);
}

void shutdown_challenges_destroy(struct shutdown_challenges *challenges)
{
    if (!challenges)
        return;
    LIST_EACH (link, &challenges->waiting)
        drop(LIST_ITEM(link, struct challenge, link));
    free(challenges);
}

static void on_timeout(uv_timer_t *timer)
{
    drop(timer->data);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct challenge *challenge = poll->data;
    const struct shutdown_challenges *owner = challenge->owner;
    char *answer = challenge->answer;
    size_t room = sizeof challenge->answer - 1 - challenge->answer_size;
    ssize_t size = read(challenge->connection, answer + challenge->answer_size, room);
    if (size < 0 && errno == EAGAIN && status == 0)
        return;
    challenge->answer_size += size > 0 ? (size_t)size : 0;
    if (size > 0 && (size_t)size < room && !strchr(answer, '\n'))
        return;
    answer[strcspn(answer, "\r\n")] = '\0';
    retire(challenge);
    owner->answered(owner->context, challenge->connection, challenge->host,
                    token_proof_holds(owner->token, SHUTDOWN_PURPOSE, challenge->text, answer));
}

void shutdown_challenges_add(struct shutdown_challenges *challenges, int connection,
                             const char *host)
{
    if (challenges->count == WAITING_MAX)
        drop(LIST_ITEM(challenges->waiting.next, struct challenge, link));
    struct challenge *challenge = ALLOC(struct challenge);
    *challenge =
        (struct challenge){.owner = challenges, .open_handles = 2, .connection = connection};
    snprintf(challenge->host, sizeof challenge->host, "%s", host);
    list_init(&challenge->link);
    list_move_last(&challenges->waiting, &challenge->link);
    challenges->count++;

    token_proof_challenge(challenge->text);
    dial_write_line(connection, SHUTDOWN_CHALLENGE "%s", challenge->text);
    int failure = uv_poll_init(challenges->loop, &challenge->poll, connection);
    ASSERT(failure == 0);
    uv_timer_init(challenges->loop, &challenge->timer);
    challenge->poll.data = challenge->timer.data = challenge;
    uv_poll_start(&challenge->poll, UV_READABLE, on_readable);
    uv_timer_start(&challenge->timer, on_timeout, PATIENCE_MS, 0);
}
