/* self_check.h: one small step on a back end and on the CPU, before any real work is trusted to it.
 * A disagreement is STATUS_BAD_DATA, and names the tensor. */
#pragma once

#include "trainer/backend/backend.h"

/* Shares of a tensor's norm. A wrong layout or a stale buffer is off by about 1. In a large model
 * rounding flips a few ReLUs and maxima in every batch, and TF32's rounding flips more. */
#define SELF_CHECK_SMALL_MODEL 1e-4
#define SELF_CHECK_FLOAT32 0.02
#define SELF_CHECK_TF32 0.2

enum {
    SELF_CHECK_SMALL_MODELS = 2,
    SELF_CHECK_SMALL_BATCH = 4, /* more than is used, so that the batch is a short one */
};

/* The first is a chain such as --layers gives. The second has every other kind of layer. */
void self_check_small_model(size_t which, struct model *model);

/* Takes a new back end, and leaves it as new if it passes. It involves no other rank: with an
 * exchange, the update is left out. */
MUST_USE enum status self_check(struct backend *tested, double tolerance, struct error *err);
