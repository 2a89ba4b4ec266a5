/* delivery.h: the trained model's way to --export_dir and --output_path. Zeroed, it is closed. */
#pragma once

#include "common/base/string_list.h"
#include "common/storage/stage.h"
#include "trainer/settings.h"

struct delivery {
    const struct settings *settings;
    struct stage *export;
    struct stage *tarball; /* or NULL */
};

/* Shows, before training, that the files can be delivered. Close it whatever the result. */
MUST_USE enum status delivery_open(struct delivery *delivery, const struct settings *settings,
                                   struct error *err);
void delivery_close(struct delivery *delivery);

/* Writes every file locally, so that no failed upload can lose one. */
MUST_USE enum status delivery_write(const struct delivery *delivery, struct backend *backend,
                                    const struct string_list *rank_files, struct error *err);
/* Uploads those that are for a URL. Failures are added to the outcome `so_far`. */
MUST_USE enum status delivery_send(const struct delivery *delivery, enum status so_far,
                                   struct error *err);
