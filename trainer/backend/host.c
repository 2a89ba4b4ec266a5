#include "trainer/backend/host.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "common/base/alloc.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

enum status host_check_memory(const struct backend_config *config, struct error *err)
{
    const struct model *model = config->model;
    double values = (double)shape_size(model->input);
    for (size_t i = 0; i < model->layer_count; i++)
        if (model->layers[i].kind != LAYER_FLATTEN)
            values += (double)shape_size(model->layers[i].output);
    size_t flat_buffers = BUFFER_SLOT_0 + optimizer_slots(config->optimizer.kind);
    double needed = sizeof(float) * (values * (double)config->batch_max +
                                     (double)(flat_buffers * model->buffer_floats));
    double present = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
    if (present > 0 && needed > present)
        return error_set(err, STATUS_LIMIT,
                         "the model needs about %.1f GB at a batch of %zu, and this machine has "
                         "%.1f GB; use a smaller batch or model",
                         needed * 1e-9, config->batch_max, present * 1e-9);
    return STATUS_OK;
}

/* Small pages fall on the cache's sets unevenly, so a buffer that should just fit in L2 does not.
 */
float *host_alloc(size_t count)
{
    size_t bytes = count * sizeof(float);
    size_t rounded = (bytes + HUGE_PAGE_BYTES - 1) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    float *floats = bytes >= HUGE_PAGE_BYTES / 2 ? aligned_alloc(HUGE_PAGE_BYTES, rounded) : NULL;
    if (!floats)
        return alloc_aligned(count, sizeof(float));
    (void)madvise(floats, rounded, MADV_HUGEPAGE);
    return memset(floats, 0, bytes);
}

void host_init(struct host *host, const struct backend_ops *ops,
               const struct backend_config *config)
{
    *host = (struct host){.backend = {.ops = ops, .config = *config}};
    for (enum buffer buffer = 0; backend_has_buffer(config, buffer); buffer++)
        host->buffers[buffer] = host_alloc(config->model->buffer_floats);
    host->predictions = host_alloc(config->batch_max * model_classes(config->model));
}

void host_free(struct host *host)
{
    for (enum buffer buffer = 0; buffer < BUFFER_COUNT; buffer++)
        free(host->buffers[buffer]);
    free(host->predictions);
}

struct update host_update(const struct host *host, struct range range, const float *gradients,
                          float rate)
{
    float *squares = host->buffers[BUFFER_SLOT_0], *means = host->buffers[BUFFER_SLOT_1];
    return (struct update){
        .kind = host->backend.config.optimizer.kind,
        .rate = rate,
        .momentum = (float)host->backend.config.optimizer.momentum,
        .count = range.count,
        .gradients = gradients,
        .parameters = host->buffers[BUFFER_PARAMETERS] + range.first,
        .squares = squares ? squares + range.first : NULL,
        .means = means ? means + range.first : NULL,
    };
}

void host_judge(struct host *host, struct head head, const struct batch *batch, size_t example,
                const float *logits, struct metrics *metrics)
{
    float *predictions = host->predictions + example * head.outputs;
    head_predict(head, logits, predictions);
    if (!batch_is_labelled(batch))
        return;
    struct verdict verdict =
        head_judge(head, logits, predictions, batch_truth(batch, head.outputs, example));
    metrics->loss += verdict.loss;
    metrics->correct += verdict.correct;
    metrics->examples++;
}

void host_loss_slopes(const struct host *host, struct head head, const struct batch *batch,
                      size_t example, const float *logits, float *slopes)
{
    head_slopes(head, logits, host->predictions + example * head.outputs,
                batch_truth(batch, head.outputs, example), (float)batch->global_count, slopes);
}

void host_update_statistics(struct host *host)
{
    const struct model *model = host->backend.config.model;
    for (size_t at = model->trained_floats; at < model->buffer_floats; at++)
        host->buffers[BUFFER_PARAMETERS][at] -= host->buffers[BUFFER_GRADIENTS][at];
}

enum status host_start_exchange(struct host *host, int which, struct error *err)
{
    const struct exchange *exchange = host->backend.config.exchange;
    struct range ranges[EXCHANGE_RANGES];
    backend_exchange_ranges(host->backend.config.model, ranges);
    if (!exchange || ranges[which].count == 0)
        return STATUS_OK;
    float *gradients = host->buffers[BUFFER_GRADIENTS] + ranges[which].first;
    return exchange->start(exchange->context, gradients, ranges[which].count, err);
}

enum status host_finish_exchange(struct host *host, struct error *err)
{
    const struct exchange *exchange = host->backend.config.exchange;
    return exchange ? exchange->finish(exchange->context, err) : STATUS_OK;
}

static enum status copy(void *to, const void *from, size_t bytes, struct error *err)
{
    (void)err;
    memcpy(to, from, bytes);
    return STATUS_OK;
}

enum status host_read(struct backend *backend, enum buffer buffer, float *to, struct error *err)
{
    size_t bytes = backend->config.model->buffer_floats * sizeof(float);
    return copy(to, ((struct host *)backend)->buffers[buffer], bytes, err);
}

enum status host_write(struct backend *backend, enum buffer buffer, const float *from,
                       struct error *err)
{
    size_t bytes = backend->config.model->buffer_floats * sizeof(float);
    return copy(((struct host *)backend)->buffers[buffer], from, bytes, err);
}

enum status host_read_predictions(struct backend *backend, size_t count, float *to,
                                  struct error *err)
{
    size_t bytes = count * model_classes(backend->config.model) * sizeof(float);
    return copy(to, ((struct host *)backend)->predictions, bytes, err);
}

enum status host_read_metrics(struct backend *backend, struct metrics *to, struct error *err)
{
    return copy(to, &((struct host *)backend)->metrics, sizeof *to, err);
}

enum status host_write_metrics(struct backend *backend, const struct metrics *from,
                               struct error *err)
{
    return copy(&((struct host *)backend)->metrics, from, sizeof *from, err);
}
