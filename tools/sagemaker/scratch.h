/* scratch.h: a private folder for the files that we hand to other programs. Its path has no spaces,
 * since the launcher splits its flags at them. Calls block. */
#pragma once

#include "common/base/error.h"

struct scratch_folder {
    char path[32]; /* empty until it is made */
};

MUST_USE enum status scratch_folder_make(struct scratch_folder *folder, struct error *err);
/* Adds to the file, which only its owner can read. */
MUST_USE enum status scratch_folder_write(const struct scratch_folder *folder, const char *name,
                                          struct error *err, const char *format, ...)
    PRINTF_LIKE(4, 5);
void scratch_folder_remove(const struct scratch_folder *folder);
