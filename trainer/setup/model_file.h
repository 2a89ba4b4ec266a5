/* model_file.h: --model and --weights, which rank 0 reads for all. Every rank makes these calls,
 * and gets the same result. */
#pragma once

#include "trainer/ranks/ranks.h"
#include "trainer/settings/settings.h"

/* Sets the architecture, if there is a --model. The settings have then to be applied. */
MUST_USE enum status model_file_read(struct settings *settings, const struct ranks *ranks,
                                     struct error *err);

/* A run that names no model takes the Keras model, and its features, from a local --model_dir that
 * has one. */
MUST_USE enum status model_file_recall(struct settings *settings, const struct ranks *ranks,
                                       struct error *err);

/* Gives a new run its weights: Keras' from a file, or else random ones. */
MUST_USE enum status model_file_start(const struct settings *settings, const struct ranks *ranks,
                                      struct backend *backend, struct error *err);
