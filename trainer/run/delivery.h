/* delivery.h: the trained model's way to --export_dir and --output_path, and a trial's history
 * file. Zeroed, it is closed. */
#pragma once

#include "common/base/string_list.h"
#include "common/storage/stage.h"
#include "trainer/model_dir/ownership.h"
#include "trainer/report/history.h"
#include "trainer/settings/settings.h"

struct delivery {
    const struct settings *settings;
    char *export_dir; /* --export_dir, unless that is a default and another run has it */
    struct stage *export;
    struct stage *tarball; /* or NULL */
    struct ownership ownership;
    struct string_list local_files; /* the ownership's locations, or their staged copies */
};

/* Shows, before training, that the files can be delivered, and replace no other run's. Close it
 * whatever the result. */
MUST_USE enum status delivery_open(struct delivery *delivery, const struct settings *settings,
                                   struct error *err);
void delivery_close(struct delivery *delivery);

/* Writes every file locally, so that no failed upload can lose one. `model_folder` is --model_dir,
 * or where that is staged. */
MUST_USE enum status delivery_write(struct delivery *delivery, const char *model_folder,
                                    struct backend *backend, const struct history *history,
                                    const struct string_list *rank_files, struct error *err);
/* Uploads those that are for a URL. Failures are added to the outcome `so_far`. */
MUST_USE enum status delivery_send(const struct delivery *delivery, enum status so_far,
                                   struct error *err);
