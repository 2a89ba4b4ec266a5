#include "trainer/settings/device.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "common/base/log.h"
#include "trainer/backend/cpu/cpu.h"
#include "trainer/backend/cuda_loader.h"
#include "trainer/backend/self_check.h"

const char *const device_names[] = {"auto", "cpu", "cuda", NULL};

/* What this rank has opened. */
struct choice {
    struct backend *backend;
    const struct cuda_plugin *cuda; /* NULL on the CPU */
};

/* What each rank tells the others, at each stage of opening. */
struct report {
    enum status status;
    char message[256];
    bool on_gpu, has_nccl;
    struct gpu_uuid uuid;
    struct nccl_id id; /* from rank 0 */
};

static void warn(const char *message)
{
    log_warning("%s", message);
}

static enum status open_checked(const struct cuda_plugin *cuda, const struct backend_config *config,
                                const struct cuda_options *options, double tolerance,
                                struct backend **out, struct error *err)
{
    if (cuda->create(config, options, out, err) != STATUS_OK)
        return error_status(err);
    enum status st = self_check(*out, tolerance, err);
    if (st == STATUS_BAD_DATA) {
        error_prefix(err, "the self-check failed: %s disagrees with the CPU", (*out)->description);
        error_append(err, "; use --device cpu, and run make gpu-check");
    }
    return st;
}

static enum status check_small_model(const struct cuda_plugin *cuda, size_t which,
                                     struct optimizer optimizer, const struct cuda_options *options,
                                     struct error *err)
{
    struct model *model = ALLOC(struct model);
    self_check_small_model(which, model);
    struct backend_config config = {model, optimizer, .batch_max = SELF_CHECK_SMALL_BATCH};
    struct backend *trial = NULL;
    enum status st = open_checked(cuda, &config, options, SELF_CHECK_SMALL_MODEL, &trial, err);
    backend_destroy(trial);
    free(model);
    return st;
}

/* Small models without TF32 are held to a tight bound. Then the user's own model, with the very
 * graphs that will train it, is held to one that allows for TF32. */
static enum status open_gpu(const struct cuda_plugin *cuda, int gpu, bool deterministic,
                            const struct backend_config *config, struct backend **out,
                            struct error *err)
{
    struct cuda_options options = {.gpu = gpu, .repeatable = true, .warn = warn};
    size_t small_models = model_is_simple(config->model) ? 1 : SELF_CHECK_SMALL_MODELS;
    for (size_t which = 0; which < small_models; which++)
        if (check_small_model(cuda, which, config->optimizer, &options, err) != STATUS_OK)
            return error_status(err);
    options.repeatable = deterministic;
    options.tf32 = !deterministic;
    return open_checked(cuda, config, &options, options.tf32 ? SELF_CHECK_TF32 : SELF_CHECK_FLOAT32,
                        out, err);
}

static enum status try_cuda(const struct device_request *request,
                            const struct backend_config *config, struct choice *choice,
                            struct error *err)
{
    const struct cuda_plugin *cuda;
    int visible;
    if (cuda_load(&cuda, err) != STATUS_OK || cuda->count_gpus(&visible, err) != STATUS_OK)
        return error_status(err);
    size_t usable = (size_t)visible;
    if (request->max_gpus > 0 && request->max_gpus < usable)
        usable = request->max_gpus;
    size_t turn = config->exchange ? config->exchange->local_rank : request->local_rank;
    int gpu = (int)(turn % usable);
    if (open_gpu(cuda, gpu, request->deterministic, config, &choice->backend, err) != STATUS_OK)
        return error_status(err);
    choice->cuda = cuda;
    if (request->device == DEVICE_AUTO)
        log_info("--device auto picked GPU %d, of %d visible: it passed the self-check", gpu,
                 visible);
    return STATUS_OK;
}

/* `auto` settles for the CPU when something is absent, but not when a GPU is there and fails. */
static enum status choose(const struct device_request *request, const struct backend_config *config,
                          struct choice *choice, struct error *err)
{
    if (request->device != DEVICE_CPU) {
        enum status st = try_cuda(request, config, choice, err);
        if (st == STATUS_OK)
            return STATUS_OK;
        if (st != STATUS_UNAVAILABLE || request->device == DEVICE_CUDA)
            return error_wrap(err, "--device %s", device_names[request->device]);
        log_info("--device auto picked the CPU: %s", err->message);
    }
    return cpu_backend_create(config, &choice->backend, err);
}

/* Fills `all`, and fails on every rank if mine->status, which *err explains, is a failure on any.
 */
static enum status confer(const struct exchange *exchange, struct report *mine, struct report *all,
                          struct error *err)
{
    if (mine->status != STATUS_OK)
        snprintf(mine->message, sizeof mine->message, "%.255s", err->message);
    if (exchange->share(exchange->context, mine, sizeof *mine, all, err) != STATUS_OK)
        return error_status(err);
    if (mine->status != STATUS_OK)
        return mine->status;
    for (uint32_t rank = 0; rank < exchange->size; rank++)
        if (all[rank].status != STATUS_OK)
            return error_set(err, all[rank].status, "rank %" PRIu32 ": %s", rank,
                             all[rank].message);
    return STATUS_OK;
}

/* NULL if NCCL can be used. Identities are compared because a scheduler may show each rank a
 * different GPU as number 0. */
static const char *obstacle_to_nccl(const struct report *all, uint32_t size)
{
    for (uint32_t rank = 0; rank < size; rank++) {
        if (!all[rank].on_gpu)
            return "some ranks have no GPU";
        if (!all[rank].has_nccl)
            return "the CUDA back end was built without NCCL";
        for (uint32_t other = 0; other < rank; other++)
            if (memcmp(&all[rank].uuid, &all[other].uuid, sizeof(struct gpu_uuid)) == 0)
                return "ranks share a GPU";
    }
    return NULL;
}

static enum status join_nccl(const struct exchange *exchange, const struct choice *choice,
                             struct report *all, struct error *err)
{
    struct report mine = {0};
    if (exchange->rank == 0)
        mine.status = choice->cuda->make_id(&mine.id, err);
    if (confer(exchange, &mine, all, err) != STATUS_OK)
        return error_status(err);
    mine.status = choice->cuda->join(choice->backend, &all[0].id, err);
    return confer(exchange, &mine, all, err);
}

/* `st` is how this rank's own opening went. */
static enum status meet_other_ranks(const struct exchange *exchange, const struct choice *choice,
                                    enum status st, struct error *err)
{
    struct report mine = {.status = st, .on_gpu = choice->cuda != NULL};
    if (choice->cuda) {
        mine.has_nccl = *choice->cuda->has_nccl;
        mine.uuid = choice->cuda->uuid(choice->backend);
    }
    struct report *all = ALLOC_ARRAY(struct report, exchange->size);
    st = confer(exchange, &mine, all, err);
    if (st == STATUS_OK && choice->cuda) {
        const char *obstacle = obstacle_to_nccl(all, exchange->size);
        if (!obstacle)
            st = join_nccl(exchange, choice, all, err);
        else if (exchange->local_rank == 0)
            log_info("gradients go through MPI, not NCCL: %s", obstacle);
    }
    free(all);
    return st;
}

enum status device_open(const struct device_request *request, const struct backend_config *config,
                        struct backend **out, struct error *err)
{
    struct choice choice = {0};
    enum status st = choose(request, config, &choice, err);
    if (config->exchange)
        st = meet_other_ranks(config->exchange, &choice, st, err);
    if (st == STATUS_OK)
        *out = choice.backend;
    else
        backend_destroy(choice.backend);
    return st;
}
