/* export.h: a trained model in the files that other tools open: a TensorFlow SavedModel and a Keras
 * model. The same weights give the same bytes. Calls block; make them from one thread at a time. */
#pragma once

#include "common/base/string_list.h"
#include "trainer/model/model.h"

#define TARBALL_FILE "model.tar.gz"

/* What export_write puts in its folder, and then NULL. */
const char *const *export_file_names(const char *architecture);

/* Refuses a model that a format cannot hold. It needs no weights, so ask before training. */
MUST_USE enum status export_check(const struct model *model, struct error *err);

/* `parameters` is in the model's layout. `architecture` is the Keras JSON that the model was built
 * from, if any, and adds a file of weights for it. Makes the folder if need be, and leaves its
 * other files alone. No file is replaced until all are safely on the disk. */
MUST_USE enum status export_write(const char *folder, const struct model *model,
                                  const char *architecture, const float *parameters,
                                  struct error *err);

/* Writes TARBALL_FILE in `to_folder`, of `rank_files` and what export_write has put in `folder`. */
MUST_USE enum status export_pack(const char *folder, const char *architecture,
                                 const struct string_list *rank_files, const char *to_folder,
                                 struct error *err);
