#include "trainer/run/rig.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "trainer/recipe.h"
#include "trainer/report/progress.h"
#include "trainer/run/agreement.h"

static void log_devices(const struct rig *rig)
{
    const struct ranks *ranks = rig->ranks;
    const size_t size = sizeof rig->backend->description;
    char *all = alloc_zeroed(ranks->size, size);
    ranks_share(ranks, rig->backend->description, size, all);
    log_info("%s %zu parameters on %s", settings_score_only(rig->settings) ? "using" : "training",
             rig->settings->model.parameter_count, all);
    if (!settings_score_only(rig->settings))
        mode_announce(&rig->settings->mode, rig->settings->flags, ranks->size);
    if (rig->all_reduce)
        log_info("%u ranks on %u host%s take %" PRIu64 " examples a step", ranks->size,
                 ranks->hosts, ranks->hosts == 1 ? "" : "s",
                 (uint64_t)ranks->size * rig->settings->reading.batch_size);
    for (uint32_t rank = 1; rank < ranks->size; rank++)
        if (strcmp(all + rank * size, all + (rank - 1) * size) != 0)
            log_info("rank %u is on %s", rank, all + rank * size);
    free(all);
}

/* Equal flags can still mean different things: some choose a mode merely by being given. */
static enum status check_same_recipe(const struct rig *rig, struct error *err)
{
    json_t *first = agreement_first_ranks(rig->ranks, rig->recipe);
    char *difference = recipe_compare(first, rig->recipe, ~RECIPE_PLACE);
    json_decref(first);
    return agreement_conclude(rig->ranks, difference, err);
}

enum status rig_open_backend(struct rig *rig, struct error *err)
{
    const struct settings *settings = rig->settings;
    const struct ranks *ranks = rig->ranks;
    if (ranks->size > 1 && !rig_has_master(rig) &&
        all_reduce_create(ranks, settings->overlap, &rig->all_reduce, err) != STATUS_OK)
        return ranks_abort(ranks, err);
    struct backend_config config = {
        .model = &settings->model,
        .optimizer = rig_is_worker(rig) ? settings->mode.worker : settings->optimizer,
        .batch_max = settings->reading.batch_size,
        .threads = settings_threads(settings, ranks->cores),
        .exchange = rig->all_reduce ? all_reduce_exchange(rig->all_reduce) : NULL,
    };
    struct device_request device = settings->device;
    device.local_rank = ranks->local_rank;
    enum status st = device_open(&device, &config, &rig->backend, err);
    if (ranks_agree(ranks, st, err) != STATUS_OK)
        return error_status(err);
    log_devices(rig);
    rig->recipe = recipe_describe(settings, ranks->size, rig->backend->description);
    return check_same_recipe(rig, err);
}

enum status rig_reach_tier(struct rig *rig, const struct string_list *data, struct error *err)
{
    if (rig->service.size > 0)
        return STATUS_OK;
    const char *service = rig->settings->service;
    enum status st = STATUS_OK;
    if (!service && rig->ranks->local_rank == 0)
        st = private_tier_start((const char *const *)data->items, data->count, &rig->tier, err);
    if (ranks_agree(rig->ranks, st, err) != STATUS_OK)
        return error_status(err);
    if (rig->tier) {
        const char *token = private_tier_token(rig->tier);
        bytes_append(&rig->token, token, strlen(token) + 1);
        service = private_tier_service(rig->tier);
    }
    if (service)
        bytes_append(&rig->service, service, strlen(service) + 1);
    if (!rig->settings->service) {
        ranks_broadcast_on_host(rig->ranks, &rig->service);
        ranks_broadcast_on_host(rig->ranks, &rig->token);
    }
    return STATUS_OK;
}

/* Only a warning is heard from the other ranks, and one of them may be alone in its trouble. */
static void log_notice(void *context, const char *message)
{
    const struct ranks *ranks = context;
    progress_clear();
    if (ranks->local_rank == 0)
        log_write(ranks->rank == 0 ? LOG_LEVEL_INFO : LOG_LEVEL_WARNING, "%s", message);
}

/* The first worker speaks for a master's host, since the master reads no training data. */
static void log_workers_notice(void *context, const char *message)
{
    const struct ranks *ranks = context;
    if (ranks->rank == 1 || (ranks->rank > 1 && ranks->local_rank == 0))
        log_warning("%s", message);
}

static void log_new_files(void *context, const char *message)
{
    (void)context;
    progress_clear();
    log_warning("%s; --refresh_files takes them in between epochs", message);
}

static void stay_silent(void *context, const char *message)
{
    (void)context, (void)message;
}

/* A file may have landed between two ranks' starts. Rank 0's listing is then the run's. */
static enum status follow_first_rank(const struct rig *rig, const struct image_job *job,
                                     struct millrace_options options, struct feed **feed,
                                     struct error *err)
{
    struct millrace_listing mine = feed_listing(*feed), first = mine;
    ranks_broadcast(rig->ranks, &(struct bytes){(uint8_t *)&first, sizeof first, sizeof first});
    enum status st = STATUS_OK;
    if (mine.fingerprint != first.fingerprint) {
        feed_close(*feed);
        *feed = NULL;
        options.listing = first;
        options.new_files = log_new_files;
        st = feed_open(&rig->settings->model, job, &options, feed, err);
    }
    if (st == STATUS_CHANGED)
        st = error_set(err, STATUS_BAD_DATA,
                       "its %u files differ from rank 0's %u in names, sizes or contents",
                       mine.files, first.files);
    return ranks_agree(rig->ranks, st, err);
}

static enum status open_share(const struct rig *rig, const struct image_job *job,
                              struct millrace_options options, const char *flag, struct feed **feed,
                              struct error *err)
{
    options.service = (const char *)rig->service.data;
    options.token = (const char *)rig->token.data;
    options.notice_context = (void *)rig->ranks;
    /* The first share's reader looks for new files. A master's is closed before it does. */
    bool speaks =
        options.rank == 0 && (rig->ranks->rank > 0 || options.world_size == rig->ranks->size);
    options.new_files = speaks && !rig->settings->refresh_files ? log_new_files : stay_silent;
    job = intake_adjust(rig->intake, job, &options);
    enum status st = feed_open(&rig->settings->model, job, &options, feed, err);
    if (ranks_agree(rig->ranks, st, err) == STATUS_OK &&
        follow_first_rank(rig, job, options, feed, err) == STATUS_OK)
        return STATUS_OK;
    feed_close(*feed);
    *feed = NULL;
    return err->status == STATUS_STOPPED ? STATUS_STOPPED : error_wrap(err, "%s", flag);
}

enum status rig_open_feed(const struct rig *rig, const struct image_job *job,
                          struct millrace_options options, const char *flag, struct feed **feed,
                          struct error *err)
{
    options.rank = rig->ranks->rank;
    options.world_size = rig->ranks->size;
    options.notice = log_notice;
    return open_share(rig, job, options, flag, feed, err);
}

enum status rig_open_training_feed(const struct rig *rig, const struct image_job *job,
                                   struct millrace_options options, const char *flag,
                                   struct feed **feed, struct error *err)
{
    if (!rig_has_master(rig))
        return rig_open_feed(rig, job, options, flag, feed, err);
    /* The master opens the first worker's share, only to take part in the checks. */
    options.rank = rig_is_worker(rig) ? rig->ranks->rank - 1 : 0;
    options.world_size = rig->ranks->size - 1;
    options.notice = log_workers_notice;
    enum status st = open_share(rig, job, options, flag, feed, err);
    if (!rig_is_worker(rig)) {
        feed_close(*feed);
        *feed = NULL;
    }
    return st;
}

enum status rig_spread_checkpoint(const struct rig *rig, struct checkpoint *checkpoint,
                                  struct error *err)
{
    ranks_broadcast(rig->ranks, &checkpoint->bundle.index);
    ranks_broadcast(rig->ranks, &checkpoint->bundle.data);
    enum status st = STATUS_OK;
    if (rig->ranks->rank != 0 && checkpoint->bundle.index.size > 0)
        st = checkpoint_decode(checkpoint, "rank 0's checkpoint", err);
    return ranks_agree(rig->ranks, st, err);
}

void rig_close(struct rig *rig)
{
    /* The others take leave of a private tier before it stops. */
    struct error unused;
    enum status st = ranks_agree(rig->ranks, STATUS_OK, &unused);
    ASSERT(st == STATUS_OK);
    private_tier_stop(rig->tier);
    bytes_free(&rig->service);
    bytes_free(&rig->token);
    intake_destroy(rig->intake);
    json_decref(rig->recipe);
    backend_destroy(rig->backend);
    all_reduce_destroy(rig->all_reduce);
}
