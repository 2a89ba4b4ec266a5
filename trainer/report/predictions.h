/* predictions.h: --predict's output, a JSON line for each record. */
#pragma once

#include <stdbool.h>

#include "common/base/bytes.h"
#include "trainer/backend/backend.h"

/* Appends the lines of a batch's records, which `places` numbers. `outputs` is
 * [count, head.outputs]. One that is not finite is an error. */
MUST_USE enum status predictions_format(struct bytes *lines, struct head head,
                                        const struct batch *batch, const uint64_t *places,
                                        const float *outputs, struct error *err);

struct predictions_file;

/* "-" is standard output. A file gets its folders at once, and its name when it is committed.
 * One that holds anything but predictions is refused. A URL is staged, as in stage_open. */
MUST_USE enum status predictions_create(const char *path, const char *staging_dir,
                                        struct predictions_file **out, struct error *err);
bool predictions_use_standard_output(const struct predictions_file *file);
MUST_USE enum status predictions_write(struct predictions_file *file, struct span lines,
                                       struct error *err);
MUST_USE enum status predictions_commit(struct predictions_file *file, struct error *err);
void predictions_destroy(struct predictions_file *file);
