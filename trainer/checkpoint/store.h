/* store.h: the checkpoints in a folder, local or remote. Calls block.
 *
 * A checkpoint exists once its index does. That is written last and removed first, so a crash
 * leaves whole checkpoints and stray data files, never a part of one. */
#pragma once

#include "common/base/string_list.h"
#include "trainer/checkpoint/checkpoint.h"

/* FOLDER/weights-0002 after two epochs, and FOLDER/weights-0002-step-002000 within the third.
 * The caller frees it. */
char *store_prefix(const char *folder, const struct run_state *state);

/* Takes either of a checkpoint's files as its prefix too. The caller frees it. */
char *store_trim_prefix(const char *path);

/* Adds the prefixes of the folder's checkpoints, newest first. */
MUST_USE enum status store_list(const char *folder, struct string_list *prefixes,
                                struct error *err);
/* Orders two such prefixes, of any folders: negative if `a` is the newer. */
int store_compare(const char *a, const char *b);

/* Whatever the result, the caller releases *checkpoint, which starts empty. */
MUST_USE enum status store_load(const char *prefix, struct checkpoint *checkpoint,
                                struct error *err);

/* Loads the newest sound checkpoint, with a warning for each damaged one that it passes over and
 * adds to `damaged`. *prefix stays NULL if the folder has none at all; the caller frees it. */
MUST_USE enum status store_load_newest(const char *folder, char **prefix,
                                       struct checkpoint *checkpoint, struct string_list *damaged,
                                       struct error *err);

/* Renames a damaged checkpoint's files, so that it is neither lost nor counted. */
MUST_USE enum status store_set_aside(const char *prefix, struct error *err);

/* Names that checkpoint in the file by which TensorFlow finds a folder's newest. */
MUST_USE enum status store_mark_newest(const char *folder, const char *prefix, struct error *err);

/* Writes a sealed checkpoint, then removes all but the newest `keep`, unless that is 0. */
MUST_USE enum status store_save(const char *folder, const struct checkpoint *checkpoint,
                                size_t keep, struct error *err);

/* Removes all but the newest `keep`, and stray data files. */
MUST_USE enum status store_prune(const char *folder, size_t keep, struct error *err);
MUST_USE enum status store_clear(const char *folder, struct error *err);
