/* stage.h: the local folder in which files are written before they go to a URL. A local
 * destination is its own stage, so callers treat both alike. Calls block.
 *
 * The same user, URL and purpose get the same folder, so a rerun finds what was left there. */
#pragma once

#include "common/base/error.h"

struct flags;
struct stage;

void stage_declare_flag(struct flags *flags, const char **staging_dir);

/* Makes the folder. For a URL it also locks that, and shows that the store takes a file.
 * A NULL `staging_dir` means $TMPDIR, or else /var/tmp. */
MUST_USE enum status stage_open(const char *destination, const char *purpose,
                                const char *staging_dir, struct stage **out, struct error *err);
/* Removes a URL's folder if it is empty. */
void stage_close(struct stage *stage);

const char *stage_folder(const struct stage *stage);

/* Uploads the files in order, up to a NULL, and then clears the stage. After a failure they all
 * stay, and the error says where. */
MUST_USE enum status stage_send(const struct stage *stage, const char *const *names,
                                struct error *err);

/* Empties a URL's folder. */
MUST_USE enum status stage_clear(const struct stage *stage, struct error *err);
