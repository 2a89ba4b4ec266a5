#include "dispatcher/rpc/length_saver.h"

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "common/base/thread.h"
#include "dispatcher/rpc/length_store.h"

enum {
    SAVE_INTERVAL_MS = 10000
};

struct length_saver {
    const char *state_dir;
    struct long_poll *long_poll;
    struct background background;
    uint64_t saved_version;
    bool failing;
};

static void save(struct length_saver *saver)
{
    struct bytes snapshot = {0};
    const struct tier *tier = long_poll_lock(saver->long_poll);
    uint64_t version = tier->lengths_version;
    if (version != saver->saved_version)
        length_store_encode(tier->catalog, &snapshot);
    long_poll_unlock(saver->long_poll);
    if (snapshot.size == 0)
        return;

    struct error err;
    bool saved = length_store_save(saver->state_dir, bytes_span(&snapshot), &err) == STATUS_OK;
    if (saved)
        saver->saved_version = version;
    else if (!saver->failing)
        log_warning("%s; serving goes on", err.message);
    saver->failing = !saved;
    bytes_free(&snapshot);
}

static void *run(void *argument)
{
    struct length_saver *saver = argument;
    while (background_sleep(&saver->background, SAVE_INTERVAL_MS))
        save(saver);
    save(saver);
    return NULL;
}

struct length_saver *length_saver_start(const char *state_dir, struct long_poll *long_poll)
{
    struct error err;
    if (length_store_load(state_dir, long_poll_lock(long_poll)->catalog, &err) != STATUS_OK)
        log_warning("%s; files will be counted again as needed", err.message);
    long_poll_unlock(long_poll);

    struct length_saver *saver = ALLOC(struct length_saver);
    saver->state_dir = state_dir;
    saver->long_poll = long_poll;
    int failure = background_start(&saver->background, run, saver);
    ASSERT(failure == 0);
    return saver;
}

void length_saver_stop(struct length_saver *saver)
{
    if (!saver)
        return;
    background_stop(&saver->background);
    free(saver);
}
