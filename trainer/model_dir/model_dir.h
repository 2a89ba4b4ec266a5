/* model_dir.h: --model_dir as a whole: who may write there, and what a run begins by clearing. */
#pragma once

#include "common/base/error.h"
#include "common/base/string_list.h"
#include "trainer/ranks/ranks.h"

#define RANK_FILE_PATTERN "local-rank-+([0-9])-rank-+([0-9])"

/* Makes and tests a local folder, and keeps other trainers out until *lock is closed. */
MUST_USE enum status model_dir_claim(const char *folder, int *lock, struct error *err);

/* For a run that starts anew: refuses a folder with files that it would overwrite. */
MUST_USE enum status model_dir_check_unused(const char *folder, struct error *err);

/* Removes what a killed run left half written, and an earlier run's rank files. `fresh` also
 * removes its checkpoints, history and curves. Files of the user's stay. */
MUST_USE enum status model_dir_tidy(const char *folder, bool fresh, struct error *err);

/* Every rank calls it. Rank 0 writes every rank's file, and adds their paths to its `paths`. A rank
 * on another host also writes its own there, unless its `folder` is remote, and only warns if it
 * cannot. */
MUST_USE enum status model_dir_write_rank_files(const char *folder, const struct ranks *ranks,
                                                struct string_list *paths, struct error *err);
