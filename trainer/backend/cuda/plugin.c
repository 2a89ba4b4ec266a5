/* The CUDA back end: a step is one upload and the launch of one graph. */
#include "trainer/backend/cuda/plugin.h"

#include <stdio.h>
#include <string.h>

#include "common/base/alloc.h"
#include "trainer/backend/cuda/capacity.h"
#include "trainer/backend/cuda/collective.h"
#include "trainer/backend/cuda/kernels.h"
#include "trainer/backend/cuda/layout.h"
#include "trainer/backend/cuda/network.h"

/* There is a graph for each pass, and one for the update alone. */
enum {
    PROGRAM_UPDATE = PASS_COUNT,
    PROGRAM_COUNT
};

struct cuda {
    struct backend backend;
    struct gpu gpu;
    struct state state;
    struct upload *upload;
    struct network *network;
    struct collective *collective; /* NULL until joined */
    cudaGraphExec_t graphs[PROGRAM_COUNT][UPLOAD_SLOTS];
    float *staging;   /* pinned: a flat buffer in the GPU's layout */
    float *exchanged; /* gradients in the model's layout, if there are other ranks */
};

struct program {
    struct cuda *cuda;
    int which;
    struct uploaded batch;
};

static size_t buffer_bytes(const struct cuda *cuda)
{
    return cuda->backend.config.model->buffer_floats * sizeof(float);
}

static void queue_update(const struct program *program, struct range range, enum lane lane)
{
    struct cuda *cuda = program->cuda;
    float *const *buffers = cuda->state.buffers;
    const struct backend_config *config = &cuda->backend.config;
    struct update_args args = {
        .elements = (uint32_t)range.count,
        .trained = (uint32_t)(config->model->trained_floats - range.first),
        .kind = config->optimizer.kind,
        .momentum = (float)config->optimizer.momentum,
        .step = program->batch.step,
        .gradients = buffers[BUFFER_GRADIENTS] + range.first,
        .parameters = buffers[BUFFER_PARAMETERS] + range.first,
        .squares = buffers[BUFFER_SLOT_0] ? buffers[BUFFER_SLOT_0] + range.first : NULL,
        .means = buffers[BUFFER_SLOT_1] ? buffers[BUFFER_SLOT_1] + range.first : NULL,
    };
    CUDA(&cuda->gpu, launch_update(&args, cuda->gpu.streams[lane]));
}

/* Follows both lanes: one writes the range's gradients, and the other still reads its weights. */
static void queue_sum_and_update(const struct program *program, struct range range)
{
    struct cuda *cuda = program->cuda;
    gpu_follow(&cuda->gpu, LANE_UPDATE, LANE_MAIN);
    gpu_follow(&cuda->gpu, LANE_UPDATE, LANE_WEIGHTS);
    if (cuda->collective)
        collective_sum(cuda->collective, LANE_UPDATE,
                       cuda->state.buffers[BUFFER_GRADIENTS] + range.first, range.count);
    queue_update(program, range, LANE_UPDATE);
}

static void queue_program(void *context)
{
    const struct program *program = context;
    struct cuda *cuda = program->cuda;
    const struct model *model = cuda->backend.config.model;
    if (program->which == PROGRAM_UPDATE) {
        queue_update(program, (struct range){0, model->buffer_floats}, LANE_MAIN);
        return;
    }
    struct range ranges[EXCHANGE_RANGES];
    backend_exchange_ranges(model, ranges);
    struct feed feed = {program->batch, .training = program->which != PASS_EVALUATE};
    network_forward(cuda->network, &feed);
    for (int i = 0; i < EXCHANGE_RANGES && feed.training; i++) {
        network_backward(cuda->network, &feed, i);
        if (program->which == PASS_TRAIN && ranges[i].count > 0)
            queue_sum_and_update(program, ranges[i]);
    }
    gpu_follow(&cuda->gpu, LANE_MAIN, program->which == PASS_TRAIN ? LANE_UPDATE : LANE_WEIGHTS);
}

static void forget_graphs(struct cuda *cuda, int which)
{
    for (int slot = 0; slot < UPLOAD_SLOTS; slot++) {
        CUDA_RELEASE(&cuda->gpu, cudaGraphExecDestroy, cuda->graphs[which][slot]);
        cuda->graphs[which][slot] = NULL;
    }
}

/* The run beforehand is on an empty batch at a rate of 0, and keeps zeroed slots as they are. */
static void record_graphs(struct cuda *cuda, int which)
{
    if (!gpu_ok(&cuda->gpu))
        return;
    int first = upload_send(cuda->upload, &(struct batch){0}, 0);
    queue_program(&(struct program){cuda, which, upload_slot(cuda->upload, first)});
    gpu_wait(&cuda->gpu, LANE_MAIN);
    forget_graphs(cuda, which);
    for (int slot = 0; slot < UPLOAD_SLOTS; slot++) {
        struct program program = {cuda, which, upload_slot(cuda->upload, slot)};
        cuda->graphs[which][slot] = gpu_record(&cuda->gpu, queue_program, &program);
    }
}

static void launch(struct cuda *cuda, int which, int slot)
{
    CUDA(&cuda->gpu, cudaGraphLaunch(cuda->graphs[which][slot], cuda->gpu.streams[LANE_MAIN]));
}

static struct cuda *enter(struct backend *backend)
{
    struct cuda *cuda = (struct cuda *)backend;
    gpu_select(&cuda->gpu);
    return cuda;
}

static enum status cuda_read(struct backend *backend, enum buffer buffer, float *to,
                             struct error *err)
{
    struct cuda *cuda = enter(backend);
    gpu_copy(&cuda->gpu, cuda->staging, cuda->state.buffers[buffer], buffer_bytes(cuda),
             cudaMemcpyDeviceToHost);
    if (gpu_ok(&cuda->gpu))
        layout_from_gpu(backend->config.model, cuda->staging, to);
    return gpu_status(&cuda->gpu, err);
}

static enum status cuda_write(struct backend *backend, enum buffer buffer, const float *from,
                              struct error *err)
{
    struct cuda *cuda = enter(backend);
    layout_to_gpu(backend->config.model, from, cuda->staging);
    gpu_copy(&cuda->gpu, cuda->state.buffers[buffer], cuda->staging, buffer_bytes(cuda),
             cudaMemcpyHostToDevice);
    return gpu_status(&cuda->gpu, err);
}

/* In the model's layout, because other ranks may be on CPUs. */
static enum status exchange_through_host(struct cuda *cuda, struct error *err)
{
    const struct exchange *exchange = cuda->backend.config.exchange;
    struct range ranges[EXCHANGE_RANGES];
    backend_exchange_ranges(cuda->backend.config.model, ranges);
    enum status st = cuda_read(&cuda->backend, BUFFER_GRADIENTS, cuda->exchanged, err);
    for (int i = 0; i < EXCHANGE_RANGES && st == STATUS_OK; i++)
        if (ranges[i].count > 0)
            st = exchange->start(exchange->context, cuda->exchanged + ranges[i].first,
                                 ranges[i].count, err);
    if (st == STATUS_OK)
        st = exchange->finish(exchange->context, err);
    if (st == STATUS_OK)
        st = cuda_write(&cuda->backend, BUFFER_GRADIENTS, cuda->exchanged, err);
    return st;
}

static enum status cuda_run(struct backend *backend, enum pass pass, const struct batch *batch,
                            float rate, struct error *err)
{
    struct cuda *cuda = enter(backend);
    int slot = upload_send(cuda->upload, batch, rate);
    if (pass == PASS_TRAIN && backend->config.exchange && !cuda->collective) {
        launch(cuda, PASS_GRADIENTS, slot);
        if (exchange_through_host(cuda, err) != STATUS_OK)
            return error_status(err);
        launch(cuda, PROGRAM_UPDATE, slot);
    } else {
        launch(cuda, (int)pass, slot);
    }
    return gpu_status(&cuda->gpu, err);
}

static enum status cuda_update(struct backend *backend, float rate, struct error *err)
{
    struct cuda *cuda = enter(backend);
    launch(cuda, PROGRAM_UPDATE, upload_send(cuda->upload, &(struct batch){0}, rate));
    return gpu_status(&cuda->gpu, err);
}

static enum status cuda_read_predictions(struct backend *backend, size_t count, float *to,
                                         struct error *err)
{
    struct cuda *cuda = enter(backend);
    size_t bytes = count * model_classes(backend->config.model) * sizeof(float);
    gpu_copy(&cuda->gpu, to, cuda->state.predictions, bytes, cudaMemcpyDeviceToHost);
    return gpu_status(&cuda->gpu, err);
}

static enum status cuda_read_metrics(struct backend *backend, struct metrics *to, struct error *err)
{
    struct cuda *cuda = enter(backend);
    struct totals totals = {0};
    gpu_copy(&cuda->gpu, &totals, cuda->state.totals, sizeof totals, cudaMemcpyDeviceToHost);
    *to = (struct metrics){totals.loss, totals.correct, totals.examples};
    return gpu_status(&cuda->gpu, err);
}

static enum status cuda_write_metrics(struct backend *backend, const struct metrics *from,
                                      struct error *err)
{
    struct cuda *cuda = enter(backend);
    struct totals totals = {from->loss, from->correct, from->examples};
    gpu_copy(&cuda->gpu, cuda->state.totals, &totals, sizeof totals, cudaMemcpyHostToDevice);
    return gpu_status(&cuda->gpu, err);
}

static void cuda_destroy(struct backend *backend)
{
    struct cuda *cuda = (struct cuda *)backend;
    struct gpu *gpu = &cuda->gpu;
    bool failure_was_reported = !gpu_ok(gpu);
    gpu_select(gpu);
    gpu_wait(gpu, LANE_MAIN);
    for (int which = 0; which < PROGRAM_COUNT; which++)
        forget_graphs(cuda, which);
    collective_leave(cuda->collective);
    network_destroy(cuda->network);
    upload_destroy(cuda->upload);
    gpu_close(gpu);
    if (!gpu_ok(gpu) && !failure_was_reported && gpu->options.warn)
        gpu->options.warn(gpu->failure.message);
    free(cuda->exchanged);
    free(cuda);
}

static void set_up(struct cuda *cuda)
{
    const struct backend_config *config = &cuda->backend.config;
    struct gpu *gpu = &cuda->gpu;
    struct state *state = &cuda->state;
    for (enum buffer buffer = 0; backend_has_buffer(config, buffer); buffer++)
        state->buffers[buffer] = gpu_alloc(gpu, buffer_bytes(cuda));
    state->predictions =
        gpu_alloc(gpu, config->batch_max * model_classes(config->model) * sizeof(float));
    state->totals = gpu_alloc(gpu, sizeof(struct totals));
    cuda->staging = gpu_alloc_pinned(gpu, buffer_bytes(cuda));
    if (config->exchange)
        cuda->exchanged = ALLOC_ARRAY(float, config->model->buffer_floats);
    cuda->upload = upload_create(gpu, config->model, config->batch_max);
    cuda->network = network_create(gpu, config, state);
    for (int which = 0; which < PROGRAM_COUNT; which++)
        record_graphs(cuda, which);
}

static void describe(struct cuda *cuda)
{
    const struct cuda_options *options = &cuda->gpu.options;
    snprintf(cuda->backend.description, sizeof cuda->backend.description, "GPU %d (%.64s, %s%s%s)",
             options->gpu, cuda->gpu.properties.name, options->tf32 ? "TF32" : "float32",
             options->repeatable ? ", deterministic" : "", cuda->collective ? ", NCCL" : "");
}

static enum status cuda_create(const struct backend_config *config,
                               const struct cuda_options *options, struct backend **out,
                               struct error *err)
{
    static const struct backend_ops ops = {
        .destroy = cuda_destroy,
        .run = cuda_run,
        .update = cuda_update,
        .read = cuda_read,
        .write = cuda_write,
        .read_predictions = cuda_read_predictions,
        .read_metrics = cuda_read_metrics,
        .write_metrics = cuda_write_metrics,
    };
    struct cuda *cuda = ALLOC(struct cuda);
    struct gpu *gpu = &cuda->gpu;
    cuda->backend = (struct backend){.ops = &ops, .config = *config};
    gpu_open(gpu, options);
    if (gpu_ok(gpu) && capacity_check(config, gpu->free_bytes, &gpu->failure) == STATUS_OK)
        set_up(cuda);
    if (gpu_status(gpu, err) != STATUS_OK) {
        if (err->status == STATUS_LIMIT)
            capacity_advise(config, gpu->free_bytes, err);
        cuda_destroy(&cuda->backend);
        return error_status(err);
    }
    describe(cuda);
    *out = &cuda->backend;
    return STATUS_OK;
}

static struct gpu_uuid cuda_uuid(const struct backend *backend)
{
    struct gpu_uuid uuid;
    memcpy(uuid.bytes, ((const struct cuda *)backend)->gpu.properties.uuid.bytes, sizeof uuid);
    return uuid;
}

static enum status cuda_join(struct backend *backend, const struct nccl_id *id, struct error *err)
{
    struct cuda *cuda = enter(backend);
    const struct exchange *exchange = backend->config.exchange;
    ASSERT(exchange && !cuda->collective && backend->updates == 0);
    cuda->collective = collective_join(&cuda->gpu, id, exchange->rank, exchange->size);
    record_graphs(cuda, PASS_TRAIN);
    describe(cuda);
    return gpu_status(&cuda->gpu, err);
}

const struct cuda_plugin millrace_cuda_plugin = {
    .abi = CUDA_PLUGIN_ABI,
    .divert_log = log_divert,
    .count_gpus = gpu_count,
    .create = cuda_create,
    .uuid = cuda_uuid,
    .has_nccl = &collective_is_built,
    .make_id = collective_make_id,
    .join = cuda_join,
};
