/* ownership.h: which of the files that a run would replace outside --model_dir are its own.
 *
 * Exports bear no mark, since equal weights must give equal bytes. So --model_dir keeps a line with
 * the digest and location of each file that its runs have written, and, while they are being
 * written, a line with each one's name. Rank 0 alone uses this. Calls block. Zeroed, it is closed.
 */
#pragma once

#include <stdbool.h>

#include "common/base/error.h"
#include "common/base/string_list.h"

#define OWNERSHIP_FILE "exported.txt"

struct ownership {
    struct string_list locations; /* filled by the caller, before opening */
    char *model_dir;
    bool is_unrecorded;             /* the folder is new, or from before there was such a record */
    struct string_list digests;     /* the record's lines */
    struct string_list unlocated;   /* digests that hold for any location, and are not saved */
    struct string_list interrupted; /* locations that a killed run was writing */
};

/* Close it whatever the result. */
MUST_USE enum status ownership_open(struct ownership *ownership, const char *model_dir,
                                    struct error *err);
void ownership_close(struct ownership *ownership);

/* Counts a file with the content of `copy` as the run's own, at any of the locations. */
MUST_USE enum status ownership_adopt(struct ownership *ownership, const char *copy,
                                     struct error *err);
/* STATUS_CHANGED for a location that holds anything else than what the runs of --model_dir wrote.
 */
MUST_USE enum status ownership_check(struct ownership *ownership, struct error *err);

/* `folder` is --model_dir, or where that is staged. Call it before the first checkpoint. */
MUST_USE enum status ownership_save(const struct ownership *ownership, const char *folder,
                                    struct error *err);

/* These two go around the writing. The first checks again, for a run that has finished since.
 * `written` are local files: those locations, or their staged copies. */
MUST_USE enum status ownership_begin(struct ownership *ownership, const char *folder,
                                     struct error *err);
MUST_USE enum status ownership_end(struct ownership *ownership, const struct string_list *written,
                                   const char *folder, struct error *err);
