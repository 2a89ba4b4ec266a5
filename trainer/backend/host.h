/* host.h: what the back ends that work in host memory have in common. */
#pragma once

#include "trainer/backend/backend.h"

/* The first member of such a back end's own struct. */
struct host {
    struct backend backend;
    float *buffers[BUFFER_COUNT];
    float *predictions;
    struct metrics metrics;
};

/* Refuses a model and batch that plainly cannot fit in this machine's memory. */
MUST_USE enum status host_check_memory(const struct backend_config *config, struct error *err);

void host_init(struct host *host, const struct backend_ops *ops,
               const struct backend_config *config);
void host_free(struct host *host);

/* Zeroed floats, on huge pages if there are enough of them. Release with free(). */
float *host_alloc(size_t count);

/* Describes the update of `range` from `gradients`, which has range.count values. */
struct update host_update(const struct host *host, struct range range, const float *gradients,
                          float rate);

/* Sets one example's predictions from its logits and, if it is labelled, adds to `metrics`. */
void host_judge(struct host *host, struct head head, const struct batch *batch, size_t example,
                const float *logits, struct metrics *metrics);
/* After that, the gradient of those logits. It may overwrite them. */
void host_loss_slopes(const struct host *host, struct head head, const struct batch *batch,
                      size_t example, const float *logits, float *slopes);

/* Subtracts their gradients from the moving statistics. */
void host_update_statistics(struct host *host);

/* `which` is an EXCHANGE_ range. Both do nothing on a lone rank. */
MUST_USE enum status host_start_exchange(struct host *host, int which, struct error *err);
MUST_USE enum status host_finish_exchange(struct host *host, struct error *err);

enum status host_read(struct backend *backend, enum buffer buffer, float *to, struct error *err);
enum status host_write(struct backend *backend, enum buffer buffer, const float *from,
                       struct error *err);
enum status host_read_predictions(struct backend *backend, size_t count, float *to,
                                  struct error *err);
enum status host_read_metrics(struct backend *backend, struct metrics *to, struct error *err);
enum status host_write_metrics(struct backend *backend, const struct metrics *from,
                               struct error *err);

#define HOST_COPY_OPS                                                                              \
    .read = host_read, .write = host_write, .read_predictions = host_read_predictions,             \
    .read_metrics = host_read_metrics, .write_metrics = host_write_metrics
