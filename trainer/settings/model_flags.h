/* model_flags.h: --model, --weights and --loss, and what a Keras model implies for other flags. */
#pragma once

#include "client/image_flags.h"
#include "trainer/model/inputs.h"

struct model_flags {
    const char *file, *weights, *loss_name; /* any may be NULL */
    enum loss loss; /* set by model_flags_check: LOSS_COUNT leaves the choice to the model */

    /* From the file or from a checkpoint; NULL for --layers. */
    char *architecture;
    bool file_has_weights;
    char image_shape[AXES_TEXT_BYTES];
};

void model_flags_declare(struct model_flags *own, struct flags *flags);
void model_flags_free(struct model_flags *own);
MUST_USE enum status model_flags_check(struct model_flags *own, struct error *err);

/* Builds the architecture, and gives `image` the defaults that suit it. Call it before
 * image_flags_apply, and model_flags_fit after. */
MUST_USE enum status model_flags_build(struct model_flags *own, bool shape_is_known,
                                       struct image_flags *image, struct model *model,
                                       struct error *err);
/* Refuses flags that contradict the model, and sets the number of classes. */
MUST_USE enum status model_flags_fit(const struct flags *flags, struct image_flags *image,
                                     const struct model *model, struct error *err);

/* The file that training starts from, or NULL for random weights. */
const char *model_flags_starting_weights(const struct model_flags *own);

const char *model_flags_loss_name(enum loss loss);
