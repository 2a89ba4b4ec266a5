/* The stages that batch and unbatch. Batching takes over the maps before it, and runs each once for
 * a whole batch. Whenever that fails, it runs them an element at a time, as written. */
#include "common/base/alloc.h"
#include "worker/tensorflow/stages/kinds.h"

enum {
    MAPS_MAX = 64,
    /* After so many batches that worked only an element at a time, it stops trying. */
    MISSES_MAX = 3,
};

struct batching {
    struct stage stage;
    const struct dataset *maps[MAPS_MAX]; /* the last first */
    size_t map_count;
    int misses;
    struct element_queue unmapped, mapped;
    struct error failure; /* too large for a stack that is thousands of stages deep */
};

struct unbatching {
    struct stage stage;
    struct element *batch;
    size_t given;
};

/* Replaces *slot, which is held, with the same but for the maps that it notes. A map gives one
 * element for each, so it may as well follow a shuffle or a repeat, unless the pipeline goes on
 * after errors: then it matters where they land. */
// NOLINTNEXTLINE(misc-no-recursion): to DATASET_SIZE_MAX
static enum status take_over_maps(struct batching *self, struct dataset **slot, struct error *err)
{
    struct dataset *dataset = *slot;
    bool is_map = dataset->kind == DATASET_MAP && self->map_count < MAPS_MAX;
    bool only_orders = dataset->kind == DATASET_SHUFFLE || dataset->kind == DATASET_REPEAT;
    if (!is_map && (!only_orders || self->stage.is_forgiven))
        return STATUS_OK;
    if (is_map)
        self->maps[self->map_count++] = dataset;
    struct dataset *input = dataset_hold(dataset->inputs[0]);
    enum status st = take_over_maps(self, &input, err);
    if (st == STATUS_OK && (is_map || input != dataset->inputs[0])) {
        if (is_map)
            *slot = dataset_hold(input);
        else
            st = dataset_create_over(dataset, &input, slot, err);
        if (st == STATUS_OK)
            dataset_release(dataset);
    }
    dataset_release(input);
    return st;
}

/* What is left once the maps are taken out lasts with the dataset, as its shuffles' seeds must. A
 * forgiven stage leaves those where they are. */
static enum status open_input(struct batching *self, struct error *err)
{
    struct dataset *dataset = self->stage.dataset, *rest = dataset_hold(dataset->inputs[0]);
    self->map_count = 0;
    enum status st = take_over_maps(self, &rest, err);
    bool remembers = !self->stage.is_forgiven;
    if (st == STATUS_OK && remembers && !dataset->remembered.memory)
        dataset->remembered = dataset_wrap(dataset_hold(rest));
    if (st == STATUS_OK)
        st = stage_open_input(&self->stage, remembers ? dataset_in(&dataset->remembered) : rest,
                              err);
    dataset_release(rest);
    return st;
}

static enum status stack(const struct element_queue *elements, struct element **out,
                         struct error *err)
{
    size_t parts = (*element_queue_at(elements, 0))->count;
    const struct tensor **rows = alloc_resize(NULL, elements->count, sizeof(struct tensor *));
    struct element *batch = element_create(parts);
    batch->records = element_queue_records(elements);
    enum status st = STATUS_OK;
    for (size_t i = 0; i < elements->count && st == STATUS_OK; i++)
        if ((*element_queue_at(elements, i))->count != parts)
            st = error_set(err, STATUS_INVALID, "the elements have different numbers of parts");
    for (size_t part = 0; part < parts && st == STATUS_OK; part++) {
        for (size_t i = 0; i < elements->count; i++)
            rows[i] = &(*element_queue_at(elements, i))->parts[part];
        st = tensor_stack(rows, elements->count, &batch->parts[part], err);
    }
    free(rows);
    if (st == STATUS_OK) {
        *out = batch;
        return STATUS_OK;
    }
    element_destroy(batch);
    return error_wrap(err, "batch");
}

static enum status apply_maps(struct batching *self, size_t rows, struct element **element,
                              struct error *err)
{
    enum status st = STATUS_OK;
    for (size_t i = self->map_count; i-- > 0 && st == STATUS_OK;)
        st = stage_apply(self->stage.pipeline, self->maps[i], rows, element, err);
    return st;
}

/* As in TensorFlow, an error loses the batch so far, and the next starts after it. */
static enum status map_one_by_one(struct batching *self, struct element **out, struct error *err)
{
    enum status st = STATUS_OK;
    while (self->unmapped.count > 0 && st == STATUS_OK) {
        struct element *element = element_queue_pop(&self->unmapped);
        st = apply_maps(self, 0, &element, err);
        if (st == STATUS_OK)
            element_queue_push(&self->mapped, element);
    }
    if (st == STATUS_OK)
        st = stack(&self->mapped, out, err);
    self->misses += st == STATUS_OK;
    element_queue_clear(&self->mapped);
    return st;
}

/* Elements that make no batch may still hold an error, which comes before any other. */
static enum status drop_unmapped(struct batching *self, enum status cause, struct error *err)
{
    enum status st = STATUS_OK;
    while (self->unmapped.count > 0 && st == STATUS_OK && !stage_error_is_fatal(cause)) {
        struct element *element = element_queue_pop(&self->unmapped);
        st = apply_maps(self, 0, &element, &self->failure);
        element_destroy(element);
    }
    element_queue_clear(&self->unmapped);
    if (st == STATUS_OK)
        return cause;
    *err = self->failure;
    return st;
}

static enum status next_batch(struct stage *stage, struct element **out, struct error *err)
{
    struct batching *self = (struct batching *)stage;
    struct element_queue *unmapped = &self->unmapped;
    size_t size = (size_t)stage->dataset->as.batch.size;
    enum status st = stage->input ? STATUS_OK : open_input(self, err);
    while (st == STATUS_OK && unmapped->count < size && !stage->input->ended) {
        struct element *element;
        st = stage_next(stage->input, &element, err);
        if (element)
            element_queue_push(unmapped, element);
    }
    if (st != STATUS_OK || unmapped->count < (stage->dataset->as.batch.drops_remainder ? size : 1))
        return drop_unmapped(self, st, err);
    rng_streams_mark(&stage->pipeline->run.rng);
    if (self->misses >= MISSES_MAX || stack(unmapped, out, err) != STATUS_OK ||
        apply_maps(self, unmapped->count, out, err) != STATUS_OK) {
        rng_streams_rewind(&stage->pipeline->run.rng);
        return map_one_by_one(self, out, err);
    }
    self->misses = 0;
    element_queue_clear(unmapped);
    return STATUS_OK;
}

static void finish_batching(struct stage *stage)
{
    element_queue_free(&((struct batching *)stage)->unmapped);
    element_queue_free(&((struct batching *)stage)->mapped);
}

static bool has_rows(const struct element *batch)
{
    for (size_t i = 0; i < batch->count; i++)
        if (batch->parts[i].shape.rank == 0 ||
            batch->parts[i].shape.dims[0] != batch->parts[0].shape.dims[0])
            return false;
    return batch->count > 0;
}

static void forget_batch(struct stage *stage)
{
    struct unbatching *self = (struct unbatching *)stage;
    element_destroy(self->batch);
    self->batch = NULL;
    self->given = 0;
}

static enum status next_row(struct stage *stage, struct element **out, struct error *err)
{
    struct unbatching *self = (struct unbatching *)stage;
    while (!self->batch || self->given == (size_t)self->batch->parts[0].shape.dims[0]) {
        forget_batch(stage);
        enum status st = stage_next(stage->input, &self->batch, err);
        if (!self->batch)
            return st;
        if (!has_rows(self->batch)) {
            forget_batch(stage);
            return error_set(err, STATUS_INVALID,
                             "unbatch: the parts need the same first dimension");
        }
    }
    *out = element_create(self->batch->count);
    for (size_t i = 0; i < self->batch->count; i++)
        (*out)->parts[i] = tensor_row(&self->batch->parts[i], self->given);
    self->given++;
    return STATUS_OK;
}

const struct stage_kind batch_stage = {sizeof(struct batching), false, next_batch, finish_batching};
const struct stage_kind unbatch_stage = {sizeof(struct unbatching), true, next_row, forget_batch};
