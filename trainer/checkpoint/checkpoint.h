/* checkpoint.h: all that a run needs to go on, as a bundle that TensorFlow can read too.
 * docs/checkpoints.md has the format. Nothing here touches a file. Zeroed, it is empty. */
#pragma once

#include "trainer/checkpoint/bundle.h"
#include "trainer/checkpoint/run_state.h"

/* Version 1 is version 2 without models from a file. */
enum {
    CHECKPOINT_VERSION = 2
};

struct checkpoint {
    struct run_state state;
    json_t *recipe; /* see recipe.h */
    struct bundle bundle;
};

/* Takes copies, so that training can go on while the checkpoint is sealed and written. */
MUST_USE enum status checkpoint_capture(struct backend *backend, const struct run_state *state,
                                        const json_t *recipe, struct checkpoint *checkpoint,
                                        struct error *err);
/* Completes the bundle's two files. Refuses weights that are not finite. */
MUST_USE enum status checkpoint_seal(struct checkpoint *checkpoint, struct error *err);

/* Fills the rest from the bundle's two files, which messages name after `prefix`.
 * STATUS_BAD_DATA means damage, and STATUS_INVALID a sound file that this release cannot use. */
MUST_USE enum status checkpoint_decode(struct checkpoint *checkpoint, const char *prefix,
                                       struct error *err);
/* `parameters` is in the model's layout. */
MUST_USE enum status checkpoint_read_weights(const struct checkpoint *checkpoint,
                                             const struct model *model, float *parameters,
                                             struct error *err);
MUST_USE enum status checkpoint_restore_weights(const struct checkpoint *checkpoint,
                                                struct backend *backend, struct error *err);
MUST_USE enum status checkpoint_restore_optimizer(const struct checkpoint *checkpoint,
                                                  struct backend *backend, struct error *err);

void checkpoint_free(struct checkpoint *checkpoint);
