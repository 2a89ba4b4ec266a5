/* The stage that shuffles through a buffer. It draws as TensorFlow does, so that a seed picks the
 * same order there and here, and a split made with take() and skip() agrees between the two. */
#include "common/base/minmax.h"
#include "worker/stages/kinds.h"

enum {
    PHILOX_ROUNDS = 10
};

struct shuffling {
    struct stage stage;
    bool seeded;
    uint64_t seeds[2], draws;
    uint32_t next_draws[2];
    struct element_queue buffer;
};

/* Number `index` of the Philox4x32 stream (Salmon and others, 2011) that the seeds name. */
static uint32_t philox(const uint64_t seeds[2], uint64_t index)
{
    uint32_t key[2] = {(uint32_t)seeds[0], (uint32_t)(seeds[0] >> 32)};
    uint32_t x[4] = {(uint32_t)(index / 4), (uint32_t)(index / 4 >> 32), (uint32_t)seeds[1],
                     (uint32_t)(seeds[1] >> 32)};
    for (int round = 0; round < PHILOX_ROUNDS; round++) {
        uint64_t first = (uint64_t)0xD2511F53 * x[0], second = (uint64_t)0xCD9E8D57 * x[2];
        x[0] = (uint32_t)(second >> 32) ^ x[1] ^ key[0];
        x[1] = (uint32_t)second;
        x[2] = (uint32_t)(first >> 32) ^ x[3] ^ key[1];
        x[3] = (uint32_t)first;
        key[0] += 0x9E3779B9;
        key[1] += 0xBB67AE85;
    }
    return x[index % 4];
}

static void seed(struct shuffling *self)
{
    struct dataset *dataset = self->stage.dataset;
    const uint64_t *seeds = dataset->as.shuffle.seeds;
    uint64_t pass = dataset->passes++;
    for (uint64_t i = 0; i < 2; i++)
        self->seeds[i] =
            dataset->as.shuffle.anew_each_time ? philox(seeds, 2 * pass + i) : seeds[i];
    for (; self->draws < 2; self->draws++)
        self->next_draws[self->draws] = philox(self->seeds, self->draws);
    self->seeded = true;
}

/* The buffer is too large to stay in the processor's caches, so draws are made two turns early: one
 * to fetch the place in the buffer, and one to fetch its element. */
static struct element **draw(struct shuffling *self)
{
    const struct element_queue *buffer = &self->buffer;
    uint32_t now = self->next_draws[0], count = (uint32_t)min_u64(buffer->count, UINT32_MAX);
    self->next_draws[0] = self->next_draws[1];
    self->next_draws[1] = philox(self->seeds, self->draws++);
    const char *soon =
        (const char *)*element_queue_at(buffer, (self->next_draws[0] + 1ULL) % count);
    __builtin_prefetch(soon);
    __builtin_prefetch(soon + offsetof(struct element, parts[0].memory));
    __builtin_prefetch(element_queue_at(buffer, self->next_draws[1] % count + 2));
    return element_queue_at(buffer, now % count);
}

static enum status next_shuffled(struct stage *stage, struct element **out, struct error *err)
{
    struct shuffling *self = (struct shuffling *)stage;
    struct element_queue *buffer = &self->buffer;
    if (!self->seeded)
        seed(self);
    while (!stage->input->ended && buffer->count < (size_t)stage->dataset->as.shuffle.buffer) {
        struct element *element;
        if (stage_next(stage->input, &element, err) != STATUS_OK)
            return error_status(err);
        if (element)
            element_queue_push(buffer, element);
    }
    if (buffer->count == 0)
        return STATUS_OK;
    struct element **chosen = draw(self);
    *out = *chosen;
    if ((*out)->count > 0)
        __builtin_prefetch((*out)->parts[0].memory);
    *chosen = *element_queue_at(buffer, 0);
    element_queue_pop(buffer);
    return STATUS_OK;
}

static void finish(struct stage *stage)
{
    element_queue_free(&((struct shuffling *)stage)->buffer);
}

const struct stage_kind shuffle_stage = {sizeof(struct shuffling), true, next_shuffled, finish};
