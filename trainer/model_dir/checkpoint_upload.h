/* checkpoint_upload.h: copies a local folder's checkpoints to a URL, in the order that store.h
 * relies on: the data, the index, and only then the removal of older ones. Calls block. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "common/base/error.h"

struct checkpoint_upload {
    const char *folder, *url;
    size_t keep;    /* 0 for all */
    bool unsettled; /* one may have arrived since the last settling */
    bool warned;
};

/* The newest local checkpoint that the URL lacks and would keep. *prefix stays NULL if there is
 * none; the caller frees it. */
MUST_USE enum status checkpoint_upload_choose(const struct checkpoint_upload *upload, char **prefix,
                                              struct error *err);

/* One that has been removed since it was chosen is passed over. */
MUST_USE enum status checkpoint_upload_send(struct checkpoint_upload *upload, const char *prefix,
                                            struct error *err);

/* Marks the URL's newest, and prunes. A failure to prune loses nothing, so it only warns. */
MUST_USE enum status checkpoint_upload_settle(struct checkpoint_upload *upload, struct error *err);
