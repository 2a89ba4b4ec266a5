/* upload.h: gets batches to the GPU, each in one copy, while the one before is being used. */
#pragma once

#include "trainer/backend/cuda/bodies/basics.h"
#include "trainer/backend/cuda/gpu.h"

enum {
    UPLOAD_SLOTS = 2
};

/* Where a slot's batch lies in device memory. */
struct uploaded {
    const struct cuda_step *step;
    const int32_t *labels;
    const uint64_t *keys; /* only for a model with dropout */
    const void *images;
};

struct upload;

struct upload *upload_create(struct gpu *gpu, const struct model *model, size_t batch_max);
void upload_destroy(struct upload *upload);

struct uploaded upload_slot(const struct upload *upload, int slot);

/* Returns the batch's slot, which is for what is queued on LANE_MAIN before the next call. It waits
 * only if the GPU is so far behind that both slots' copies are still to come. */
int upload_send(struct upload *upload, const struct batch *batch, float rate);
