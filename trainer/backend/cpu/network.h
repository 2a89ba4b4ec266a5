/* network.h: a model as a list of ops, with layers fused and each op's way of splitting chosen. */
#pragma once

#include "trainer/backend/cpu/op.h"

struct network {
    const struct model *model;
    struct op *ops; /* in the order of their layers */
    size_t op_count;
    size_t tasks; /* the most in any phase */
    struct tensor images, logits;

    /* The tensors and partial sums, which ops only borrow. */
    float **blocks;
    size_t block_count, block_capacity;
};

void network_init(struct network *network, const struct backend_config *config);
void network_free(struct network *network);
